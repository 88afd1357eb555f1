"""The two heads: FAM refines the grid's anchors, and ODM detects from features aligned to them."""

import math
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rs_core.layers.conv import Conv
from rs_core.layers.norm import layer_norm
from rs_core.layers.remat import recomputed
from rs_core.ops import decode_deltas
from s2a_jax.align_conv import AlignConv
from s2a_jax.anchors import STRIDES, from_grid_anchors, grid_anchors
from s2a_jax.config import S2ANetConfig
from s2a_jax.oriented import OrientedConv, pool_orientations
from s2a_jax.smooth_angles import stretch_to_deltas

_PRIOR_LOGIT = -math.log(99)  # every class starts at a probability of 0.01


class HeadOutput(NamedTuple):
    """One head's float32 predictions for the A cells of all levels."""

    anchors: Array  # [B, A, 5]
    logits: Array  # [B, A, classes]
    deltas: Array  # [B, A, 5]


class Outputs(NamedTuple):
    """Both heads' predictions. `odm.anchors` are the refined anchors."""

    fam: HeadOutput
    odm: HeadOutput


def _deviation(channels: int) -> float:
    """The paper's 0.01 at 256 channels, and the same gain at other widths."""
    return 0.01 * math.sqrt(256 / channels)


class Branch(nn.Module):
    """Three convolutions, from [B, H, W, C] to float32 [B, H * W, outputs]."""

    channels: int
    outputs: int
    start: float = 0.0
    norm: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        init = nn.initializers.normal(_deviation(self.channels))
        for i in range(2):
            x = Conv(self.channels, kernel_init=init, name=f"conv{i}")(x)
            # Over one cell's channels, so that nothing hangs on the rest of the tile or the batch.
            x = nn.relu(layer_norm(x, f"norm{i}") if self.norm else x)
        if self.norm:  # its input is no longer small
            init = nn.initializers.normal(0.01 if self.start else 0.002)
        bias = nn.initializers.constant(self.start)
        x = Conv(self.outputs, kernel_init=init, bias_init=bias, name="out")(x)
        return x.reshape(len(x), -1, self.outputs).astype(jnp.float32)


class Heads(nn.Module):
    """Takes P3..P7 to `Outputs`. Under jit, a branch whose output goes unused costs nothing."""

    config: S2ANetConfig
    num_classes: int

    @nn.compact
    def __call__(self, levels: list[Array]) -> Outputs:
        channels = self.config.channels
        branch = partial(Branch, channels, norm=self.config.head_norm)
        fam_cls = branch(self.num_classes, _PRIOR_LOGIT, name="fam_cls")
        fam_reg = branch(5, name="fam_reg")
        oriented = OrientedConv(channels, _deviation(channels), name="oriented")
        odm_cls = branch(self.num_classes, _PRIOR_LOGIT, name="odm_cls")
        odm_reg = branch(5, name="odm_reg")

        grid = grid_anchors([(x.shape[1], x.shape[2]) for x in levels], self.config.anchor_scale)
        outputs, start = [], 0
        for i, (x, stride) in enumerate(zip(levels, STRIDES, strict=True)):
            deltas = recomputed(fam_reg, x)
            if self.config.smooth_angles:
                deltas = stretch_to_deltas(deltas)
            deltas = from_grid_anchors(deltas, stride, self.config)
            anchors = jnp.broadcast_to(grid[start : start + deltas.shape[1]], deltas.shape)
            start += deltas.shape[1]
            refined = decode_deltas(anchors, jax.lax.stop_gradient(deltas))
            turned = oriented(AlignConv(channels, stride, name=f"align{i}")(x, refined))
            logits = recomputed(odm_cls, pool_orientations(turned))
            odm = HeadOutput(refined, logits, recomputed(odm_reg, turned))
            outputs.append(Outputs(HeadOutput(anchors, recomputed(fam_cls, x), deltas), odm))
        return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=1), *outputs)
