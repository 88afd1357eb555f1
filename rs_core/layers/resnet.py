"""ResNet (He et al., 2016) and its -vd form (He et al., 2019), without the classifier."""

from dataclasses import dataclass
from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from rs_core.layers.conv import ConvNorm
from rs_core.layers.remat import recomputed
from rs_core.layers.resample import average_blocks, max_pool
from rs_core.settings import Settings

type Depth = Literal[10, 18, 34, 50, 101]

BLOCKS: dict[Depth, tuple[int, ...]] = {
    10: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
}
IMAGENET_MEAN = np.array([123.675, 116.28, 103.53], np.float32)
_IMAGENET_DEVIATION = np.array([58.395, 57.12, 57.375], np.float32)


@dataclass(frozen=True)
class ResNetConfig(Settings):
    """The backbone.

    Attributes:
        width: Channels of the stem; 64 in every published ResNet.
        vd: A stem of three 3x3 convolutions, and average pooling in strided shortcuts.
        train_norm: BatchNorm uses the batch's statistics in training, not the stored ones.
        pretrained: A timm model's hub name or local folder; random weights if not set.
    """

    depth: Depth = 50
    width: int = 64
    vd: bool = False
    train_norm: bool = False
    pretrained: str | None = None

    def __post_init__(self) -> None:
        self.require_positive("width")


def normalise(images: Array, extents: Array | None = None) -> Array:
    """[..., H, W, 3] RGB on the 0..255 scale to a ResNet's input.

    Outside [..., 4] xyxy `extents`, where a canvas is only padding, the result is 0.
    """
    scaled = (jnp.asarray(images) - IMAGENET_MEAN) / _IMAGENET_DEVIATION
    if extents is None:
        return scaled
    y, x, _ = jnp.indices(images.shape[-3:], sparse=True)
    left, top, right, bottom = jnp.unstack(extents[..., None, None, None, :], axis=-1)
    return jnp.where((x >= left) & (x < right) & (y >= top) & (y < bottom), scaled, 0)


class _Block(nn.Module):
    config: ResNetConfig
    width: int
    stride: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        if self.config.depth >= 50:
            layers = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        else:
            layers = [(self.width, 3, self.stride), (self.width, 3, 1)]
        y = x
        for number, layer in enumerate(layers, 1):
            y = ConvNorm(*layer, name=f"conv{number}")(nn.relu(y) if number > 1 else y, train=train)

        if self.stride > 1 or x.shape != y.shape:
            stride = self.stride
            if self.config.vd and stride > 1:
                x, stride = average_blocks(x, stride), 1
            x = ConvNorm(y.shape[-1], 1, stride, name="shortcut")(x, train=train)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """Takes normalised [B, H, W, 3] images to C2..C5, at strides 4, 8, 16 and 32."""

    config: ResNetConfig

    @nn.compact
    def __call__(self, x: Array, *, train: bool = False) -> list[Array]:
        width, train = self.config.width, train and self.config.train_norm
        deep_stem = [(width // 2, 3, 2), (width // 2, 3, 1), (width, 3, 1)]
        for number, layer in enumerate(deep_stem if self.config.vd else [(width, 7, 2)], 1):
            x = nn.relu(ConvNorm(*layer, name=f"stem{number}")(x, train=train))
        x = max_pool(x)

        maps = []
        for stage, blocks in enumerate(BLOCKS[self.config.depth]):
            for block in range(blocks):
                stride = 2 if stage > 0 and block == 0 else 1
                name = f"layer{stage + 1}_{block}"
                x = recomputed(
                    _Block(self.config, width * 2**stage, stride, name=name), x, train=train
                )
            maps.append(x)
        return maps
