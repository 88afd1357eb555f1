"""AlignConv: a 3x3 convolution whose taps are spread over each cell's refined anchor."""

import math

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from rs_core.hardware import on_cpu
from rs_core.ops.rboxes import box_points
from rs_core.ops.sampling import bilinear_sample

_VALUES_AT_ONCE = 2**19 + 1  # of the map; on a CPU, the gradient holds 36 numbers for each


class AlignConv(nn.Module):
    """Takes a [B, H, W, C] map and its [B, H * W, 5] anchors, in pixels, to an aligned map."""

    features: int
    stride: int

    @nn.compact
    def __call__(self, x: Array, anchors: Array) -> Array:
        shape = (3, 3, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_uniform(), shape).astype(x.dtype)
        taps = np.array([(u, v) for v in (-1, 0, 1) for u in (-1, 0, 1)], np.float32) / 3

        @jax.checkpoint  # what is read is nine times the map, and quick to read again
        def convolve(anchors: Array) -> Array:
            read = jax.vmap(bilinear_sample)(x, box_points(anchors, taps) / self.stride)
            # Without the barrier, XLA reads into the flat shape, and divides for every channel.
            read = jax.lax.optimization_barrier(read)
            return read.reshape(*anchors.shape[:2], -1) @ kernel.reshape(-1, self.features)

        batch, cells, _ = anchors.shape
        parts = math.gcd(cells, 2 ** (x.size // _VALUES_AT_ONCE).bit_length()) if on_cpu() else 1
        if parts == 1:
            out = convolve(anchors)
        else:
            out = jax.lax.map(convolve, anchors.reshape(batch, parts, -1, 5).swapaxes(0, 1))
            out = out.swapaxes(0, 1)
        return nn.relu(out.reshape(*x.shape[:-1], self.features))
