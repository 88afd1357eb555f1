"""AlignConv: a 3x3 convolution whose taps are spread over each cell's refined anchor."""

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from rs_core.ops.rboxes import box_points
from rs_core.ops.sampling import bilinear_sample


class AlignConv(nn.Module):
    """Takes a [B, H, W, C] map and its [B, H * W, 5] anchors, in pixels, to an aligned map."""

    features: int
    stride: int

    @nn.compact
    def __call__(self, x: Array, anchors: Array) -> Array:
        shape = (3, 3, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_uniform(), shape).astype(x.dtype)
        taps = np.array([(u, v) for v in (-1, 0, 1) for u in (-1, 0, 1)], np.float32) / 3
        read = jax.vmap(bilinear_sample)(x, box_points(anchors, taps) / self.stride)
        return nn.relu(read.reshape(*x.shape[:-1], -1) @ kernel.reshape(-1, self.features))
