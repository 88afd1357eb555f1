"""The whole network."""

import flax.linen as nn
from jax import Array

from rs_core.layers.resnet import ResNet
from s2a_jax.config import S2ANetConfig
from s2a_jax.heads import Heads, Outputs
from s2a_jax.pyramid import Pyramid


class S2ANet(nn.Module):
    """S2ANet or HQ-S2ANet, on normalised [B, H, W, 3] images whose sides are multiples of 32.

    It computes in the images' type, and returns float32.
    """

    config: S2ANetConfig
    num_classes: int

    @nn.compact
    def __call__(self, images: Array, *, train: bool = False) -> Outputs:
        maps = ResNet(self.config.backbone, name="backbone")(images, train=train)
        levels = Pyramid(self.config, name="pyramid")(maps)
        return Heads(self.config, self.num_classes, name="heads")(levels)
