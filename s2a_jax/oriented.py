"""Oriented filters (Zhou et al., 2017): each filter is used in eight turns, then pooled."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from rs_core.layers.conv import conv2d

TURNS = 8
_RING = (0, 1, 2, 5, 8, 7, 6, 3)  # a 3x3 kernel's outer taps, clockwise from the top left


def turned_filters(kernel: Array) -> Array:
    """[3, 3, in, F] to [3, 3, in, 8 F]; output 8 f + k is filter f, moved k taps clockwise."""
    source = np.full((9, TURNS), 4)
    for k in range(TURNS):
        source[_RING, k] = np.roll(_RING, k)
    turned = kernel.reshape(9, *kernel.shape[2:])[source]
    return jnp.moveaxis(turned, 1, -1).reshape(*kernel.shape[:3], -1)


def pool_orientations(x: Array) -> Array:
    """[..., 8 F] to [..., F]: each filter's strongest turn."""
    return x.reshape(*x.shape[:-1], -1, TURNS).max(axis=-1)


class OrientedConv(nn.Module):
    """A 3x3 convolution with `features / 8` filters, each in eight turns."""

    features: int
    deviation: float = 0.01

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (3, 3, x.shape[-1], self.features // TURNS)
        kernel = self.param("kernel", nn.initializers.normal(self.deviation), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return conv2d(x, turned_filters(kernel)) + bias.astype(x.dtype)
