"""Cross-scale fusion, after RT-DETR's hybrid encoder. Nothing here depends on the phrase."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rs_core.layers.conv import ConvNorm, conv2d
from rs_core.layers.remat import recomputed
from rs_core.layers.resample import upsample_to
from tacmt_jax.blocks import EncoderLayer, sine_positions
from tacmt_jax.config import TACMTConfig


def _cbs(x: Array, features: int, name: str, train: bool, size: int = 1, stride: int = 1) -> Array:
    """Convolution, BatchNorm, SiLU."""
    return nn.silu(ConvNorm(features, size, stride, name=name)(x, train=train))


class RepConv(nn.Module):
    """A 3x3 and a 1x1 convolution side by side, which outside training are a single 3x3."""

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        width = x.shape[-1]
        wide, narrow = ConvNorm(width, 3, name="conv1"), ConvNorm(width, 1, name="conv2")
        if train:
            return nn.silu(wide(x, train=True) + narrow(x, train=True))
        (kernel, bias), (centre, centre_bias) = wide.folded(width), narrow.folded(width)
        kernel += jnp.pad(centre, ((1, 1), (1, 1), (0, 0), (0, 0)))
        return nn.silu(conv2d(x, kernel) + (bias + centre_bias).astype(x.dtype))


class Fuse(nn.Module):
    """Merges two maps of one size."""

    config: TACMTConfig

    @nn.compact
    def __call__(self, a: Array, b: Array, train: bool) -> Array:
        both = jnp.concatenate([a, b], axis=-1)
        width = self.config.width
        inner = self.config.fusion_width or width
        x = _cbs(both, inner, "conv1", train)
        for i in range(self.config.fusion_depth):
            x = RepConv(name=f"rep{i}")(x, train)
        x += _cbs(both, inner, "conv2", train)
        return x if inner == width else _cbs(x, width, "conv3", train)


class CrossScaleFusion(nn.Module):
    """Takes the backbone's last three maps to three of the model's width: down, then up again."""

    config: TACMTConfig

    @nn.compact
    def __call__(self, maps: list[Array], *, train: bool = False) -> list[Array]:
        config, width = self.config, self.config.width
        p3, p4, p5 = (
            ConvNorm(width, 1, name=f"project{i}")(x, train=train) for i, x in enumerate(maps)
        )
        layer = EncoderLayer(
            config.heads, config.feed_forward, config.dropout, config.dropout, name="transformer"
        )
        position = sine_positions(p5.shape[1], p5.shape[2], width)
        p5 = layer(p5.reshape(len(p5), -1, width), position=position, train=train).reshape(p5.shape)

        def fuse(a: Array, b: Array, name: str) -> Array:
            return recomputed(Fuse(config, name=name), a, b, train=train)

        t5 = _cbs(p5, width, "lateral0", train)
        t4 = _cbs(fuse(upsample_to(t5, p4), p4, "top_down0"), width, "lateral1", train)
        f3 = fuse(upsample_to(t4, p3), p3, "top_down1")
        f4 = fuse(_cbs(f3, width, "shrink0", train, 3, 2), t4, "bottom_up0")
        f5 = fuse(_cbs(f4, width, "shrink1", train, 3, 2), t5, "bottom_up1")
        return [f3, f4, f5]
