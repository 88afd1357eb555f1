"""The decoder: one query a phrase, which reads the maps around its box and moves the box."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rs_core.layers.attention import MultiHeadAttention
from rs_core.layers.norm import layer_norm
from rs_core.ops.sampling import bilinear_taps
from tacmt_jax.blocks import MLP, box_head, dropped, feed_forward, linear, tokens_at
from tacmt_jax.config import TACMTConfig

_POINTS = 4  # read by each head on each level


class OnDemand(NamedTuple):
    """A level whose tokens are worked out only when they are read."""

    rows: int
    columns: int
    tokens_at: Callable[[Array], Array]  # [B, P, n] flat indices to [B, P, n, C]


type Level = Array | OnDemand  # an array is [B, H, W, C] or [B, P, H, W, C]


def tokens_read(config: TACMTConfig) -> int:
    """How many of a level's tokens the decoder reads for one phrase, at most."""
    return config.decoder_layers * config.heads * _POINTS * 4


def _logit(x: Array) -> Array:
    return jnp.log(jnp.maximum(x, 1e-5) / jnp.maximum(1 - x, 1e-5))


def _spread_offsets(heads: int, levels: int) -> Array:
    """Each head starts looking in its own direction, each point further out."""
    angle = 2 * np.pi * np.arange(heads) / heads
    direction = np.stack([np.cos(angle), np.sin(angle)], axis=-1)
    direction /= np.abs(direction).max(axis=-1, keepdims=True)
    offsets = direction[:, None, None] * np.arange(1, _POINTS + 1)[:, None]
    return jnp.asarray(np.repeat(offsets, levels, axis=1).ravel(), jnp.float32)


def _read(level: Level, fractions: Array) -> tuple[Array, Array]:
    """Samples a level at [B, P, ..., 2]: the values, and the share that fell on the map."""
    if not isinstance(level, OnDemand):
        *leading, rows, columns, width = level.shape
        level = OnDemand(rows, columns, partial(tokens_at, level.reshape(*leading, -1, width)))
    points = fractions * np.array([level.columns, level.rows], np.float32) - 0.5
    cells, weights = bilinear_taps(points, level.rows, level.columns)
    values = level.tokens_at(cells.reshape(*cells.shape[:2], -1)).reshape(*cells.shape, -1)
    return (values * weights[..., None]).sum(axis=-2), weights.sum(axis=-1)


class HeadProjection(nn.Module):
    """A linear layer of which each head takes its own slice, applied after sampling.

    It is linear, so this equals projecting every token first, at a thousandth of the work.
    """

    @nn.compact
    def __call__(self, values: Array, on_map: Array) -> Array:
        """[..., heads, C] sums of tokens, and their [..., heads] total weights, to [..., C]."""
        heads, width = values.shape[-2:]
        kernel = self.param("kernel", nn.initializers.xavier_uniform(), (width, width))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        out = jnp.einsum("...hc,chd->...hd", values, kernel.reshape(width, heads, -1))
        return (out + on_map[..., None] * bias.reshape(heads, -1)).reshape(*out.shape[:-2], width)


class DeformableAttention(nn.Module):
    """Multi-scale deformable attention (Zhu et al., 2021) of [B, P, C] queries."""

    heads: int

    @nn.compact
    def __call__(self, query: Array, box: Array, levels: Sequence[Level]) -> Array:
        shape = (*query.shape[:-1], self.heads, len(levels), _POINTS)
        count, zeros = self.heads * len(levels) * _POINTS, nn.initializers.zeros
        exact = query.astype(jnp.float32)  # positions are geometry
        offsets = nn.Dense(
            2 * count,
            kernel_init=zeros,
            bias_init=lambda *_: _spread_offsets(self.heads, len(levels)),
            precision="highest",  # an accelerator would round the factors to 8 or 11 bits
            name="sampling_offsets",
        )(exact).reshape(*shape, 2)
        logits = linear(exact, count, "attention_weights", zeros).reshape(shape)
        weights = jax.nn.softmax(logits, axis=(-2, -1))

        box = box[..., None, None, None, :]
        points = box[..., :2] + offsets / _POINTS * box[..., 2:] / 2
        read = [_read(level, points[..., i, :, :]) for i, level in enumerate(levels)]
        values, on_map = (jnp.stack(part, axis=3) for part in zip(*read, strict=True))
        projected = HeadProjection(name="value_proj")(
            (values * weights[..., None]).sum(axis=(3, 4)), (on_map * weights).sum(axis=(3, 4))
        )
        return linear(projected.astype(query.dtype), query.shape[-1], "output_proj")


class DecoderLayer(nn.Module):
    config: TACMTConfig

    @nn.compact
    def __call__(
        self,
        query: Array,
        position: Array,
        box: Array,
        memories: Sequence[Sequence[Level]],
        words: Array,
        mask: Array,
        train: bool,
    ) -> Array:
        config = self.config
        attention = MultiHeadAttention(config.heads, config.dropout, name="self_attn")
        heard = attention((query + position)[..., None, :], words, words, mask=mask, train=train)
        probe = layer_norm(dropped(heard[..., 0, :], config.dropout, train), "norm1") + position
        for i, levels in enumerate(memories, 1):
            seen = DeformableAttention(config.heads, name=f"cross_attn{i}")(probe, box, levels)
            query = layer_norm(query + dropped(seen, config.dropout, train), f"norm2_{i}")
        change = feed_forward(query, config.feed_forward, nn.relu, config.dropout, train)
        return layer_norm(query + dropped(change, config.dropout, train), "norm3")


class Decoder(nn.Module):
    config: TACMTConfig

    @nn.compact
    def __call__(
        self,
        query: Array,
        box: Array,
        memories: Sequence[Sequence[Level]],
        words: Array,
        mask: Array,
        *,
        train: bool = False,
    ) -> Array:
        """Refines [B, P, 4] boxes, reading each of `memories` in turn: [B, P, layers, 4]."""
        config = self.config
        position_head = MLP((2 * config.width, config.width), name="position_head")
        # A layer's loss reaches one layer back through `box`, and no further through `held`.
        held, boxes = jax.lax.stop_gradient(box) if config.proposals else box, []
        for i in range(config.decoder_layers):
            position = position_head(held).astype(query.dtype)
            layer = DecoderLayer(config, name=f"layer{i}")
            query = layer(query, position, held, memories, words, mask, train)
            change = box_head(query, f"box_head{i}")
            if config.proposals:  # a box is near its object already, and moves by its own size
                change = change.at[..., :2].multiply(2 * held[..., 2:])
            boxes.append(jax.nn.sigmoid(change + _logit(box)))
            box = jax.nn.sigmoid(change + _logit(held))
            held = jax.lax.stop_gradient(box)
        return jnp.stack(boxes, axis=-2)
