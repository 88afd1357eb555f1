"""Cross-scale fusion, after RT-DETR's hybrid encoder. Nothing here depends on the phrase."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rs_core.layers.conv import ConvNorm, conv2d
from rs_core.layers.remat import recomputed
from rs_core.layers.resample import upsample_to
from tacmt_jax.blocks import EncoderLayer, sine_positions
from tacmt_jax.config import TACMTConfig

_LEVEL_INIT = nn.initializers.variance_scaling(1.5, "fan_in", "normal")


def _conv_norm(
    config: TACMTConfig, name: str, features: int, size: int = 1, stride: int = 1
) -> ConvNorm:
    """Without a batch's statistics, the first weights must keep the signal's size themselves."""
    init = ConvNorm.kernel_init if config.train_fusion_norm else _LEVEL_INIT
    return ConvNorm(features, size, stride, init, name=name)


class RepConv(nn.Module):
    """A 3x3 and a 1x1 convolution side by side, which outside training are a single 3x3."""

    config: TACMTConfig

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        width = x.shape[-1]
        wide = _conv_norm(self.config, "conv1", width, 3)
        narrow = _conv_norm(self.config, "conv2", width)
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
        config, width = self.config, self.config.width
        inner = config.fusion_width or width

        def cbs(x: Array, name: str, features: int) -> Array:
            return nn.silu(_conv_norm(config, name, features)(x, train=train))

        x = cbs(both, "conv1", inner)
        for i in range(config.fusion_depth):
            x = RepConv(config, name=f"rep{i}")(x, train)
        x += cbs(both, "conv2", inner)
        return x if inner == width else cbs(x, "conv3", width)


class CrossScaleFusion(nn.Module):
    """Takes the backbone's last three maps to three of the model's width: down, then up again."""

    config: TACMTConfig

    @nn.compact
    def __call__(self, maps: list[Array], *, train: bool = False) -> list[Array]:
        config, width = self.config, self.config.width
        by_batch = train and config.train_fusion_norm
        p3, p4, p5 = (
            _conv_norm(config, f"project{i}", width)(x, train=by_batch) for i, x in enumerate(maps)
        )
        layer = EncoderLayer(
            config.heads, config.feed_forward, config.dropout, config.dropout, name="transformer"
        )
        position = sine_positions(p5.shape[1], p5.shape[2], width)
        p5 = layer(p5.reshape(len(p5), -1, width), position=position, train=train).reshape(p5.shape)

        def cbs(x: Array, name: str, size: int = 1, stride: int = 1) -> Array:
            return nn.silu(_conv_norm(config, name, width, size, stride)(x, train=by_batch))

        def fuse(a: Array, b: Array, name: str) -> Array:
            return recomputed(Fuse(config, name=name), a, b, train=by_batch)

        t5 = cbs(p5, "lateral0")
        t4 = cbs(fuse(upsample_to(t5, p4), p4, "top_down0"), "lateral1")
        f3 = fuse(upsample_to(t4, p3), p3, "top_down1")
        f4 = fuse(cbs(f3, "shrink0", 3, 2), t4, "bottom_up0")
        f5 = fuse(cbs(f4, "shrink1", 3, 2), t5, "bottom_up1")
        return [f3, f4, f5]
