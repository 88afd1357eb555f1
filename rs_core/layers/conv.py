"""Convolutions with PyTorch's padding. They compute in their input's type; weights are float32."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn.initializers import Initializer

from rs_core.hardware import on_cpu
from rs_core.layers.norm import BatchNorm
from rs_core.layers.resample import halves_evenly, three_taps
from rs_core.layers.winograd import winograd_conv

# With fewer channels or cells, a CPU's own forms cost more than they save.
_WIDE, _WINOGRAD_CELLS = 32, 256
_HE_NORMAL = nn.initializers.variance_scaling(2.0, "fan_out", "normal")


def conv2d(x: Array, kernel: Array, *, stride: int = 1) -> Array:
    """Convolves [B, H, W, in] with an odd-sized [k, k, in, out] kernel, padding both sides alike.

    Every convolution of both models comes through here, and takes the platform's fastest form.
    """
    kernel = kernel.astype(x.dtype)
    size, _, inputs, outputs = kernel.shape
    if size == 1:
        return x[:, ::stride, ::stride] @ kernel[0, 0]
    if on_cpu() and (size, x.dtype) == (3, jnp.float32):
        cells, wide = x.size // inputs, min(inputs, outputs) >= _WIDE
        if stride == 1 and 9 * outputs <= inputs:
            return _multiplied_then_shifted(x, kernel)
        if stride == 1 and wide and cells >= max(_WINOGRAD_CELLS, inputs):
            return winograd_conv(x, kernel)
        if (stride == 1 and wide) or (stride == 2 and inputs >= _WIDE and halves_evenly(x)):
            return _shifted_then_multiplied(x, kernel, stride)
    pad = size // 2
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        ((pad, pad), (pad, pad)),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


@partial(jax.checkpoint, static_argnums=2)
def _shifted_then_multiplied(x: Array, kernel: Array, stride: int) -> Array:
    """A 3x3 convolution as one matrix product."""
    taps = [tap for row in three_taps(x, 1, stride) for tap in three_taps(row, 2, stride)]
    return jnp.concatenate(taps, axis=-1) @ kernel.reshape(-1, kernel.shape[-1])


def _multiplied_then_shifted(x: Array, kernel: Array) -> Array:
    """A 3x3 convolution with few outputs, as one matrix product for all nine taps."""
    _, height, width, inputs = x.shape
    taps = (x @ kernel.transpose(2, 0, 1, 3).reshape(inputs, -1)).reshape(*x.shape[:3], 9, -1)
    padded = jnp.unstack(jnp.pad(taps, ((0, 0), (1, 1), (1, 1), (0, 0), (0, 0))), axis=3)
    shifts = zip(padded, np.ndindex(3, 3), strict=True)
    first, *rest = (tap[:, i : i + height, j : j + width] for tap, (i, j) in shifts)
    return sum(rest, first)


class Conv(nn.Module):
    """A convolution with a bias."""

    features: int
    size: int = 3
    stride: int = 1
    kernel_init: Initializer = nn.initializers.xavier_uniform()
    bias_init: Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape)
        bias = self.param("bias", self.bias_init, (self.features,))
        return conv2d(x, kernel, stride=self.stride) + bias.astype(x.dtype)


class ConvNorm(nn.Module):
    """A convolution without bias, then BatchNorm, which is folded in unless it is training."""

    features: int
    size: int = 3
    stride: int = 1
    kernel_init: Initializer = _HE_NORMAL

    def __call__(self, x: Array, *, train: bool = False) -> Array:
        if train:
            kernel, norm = self.parts(x.shape[-1])
            return norm(conv2d(x, kernel, stride=self.stride))
        kernel, bias = self.folded(x.shape[-1])
        return conv2d(x, kernel, stride=self.stride) + bias.astype(x.dtype)

    def folded(self, inputs: int) -> tuple[Array, Array]:
        """The kernel and bias of the one convolution that this is, under stored statistics."""
        kernel, norm = self.parts(inputs)
        gain, bias = norm.stored_affine()
        return kernel * gain, bias

    @nn.compact
    def parts(self, inputs: int) -> tuple[Array, BatchNorm]:
        shape = (self.size, self.size, inputs, self.features)
        kernel = self.param("kernel", self.kernel_init, shape, jnp.float32)
        return kernel, BatchNorm(self.features, name="norm")
