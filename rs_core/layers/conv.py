"""Convolutions with PyTorch's padding. They compute in their input's type; weights are float32."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.nn.initializers import Initializer

from rs_core.layers.norm import BatchNorm

_HE_NORMAL = nn.initializers.variance_scaling(2.0, "fan_out", "normal")


def conv2d(x: Array, kernel: Array, *, stride: int = 1, dilation: int = 1) -> Array:
    """Convolves [B, H, W, in] with an odd-sized [k, k, in, out] kernel, padding both sides alike.

    Every convolution of both models comes through here.
    """
    kernel = kernel.astype(x.dtype)
    if kernel.shape[0] == 1:
        return x[:, ::stride, ::stride] @ kernel[0, 0]
    pad = dilation * (kernel.shape[0] // 2)
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        ((pad, pad), (pad, pad)),
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


class Conv(nn.Module):
    """A convolution with a bias."""

    features: int
    size: int = 3
    stride: int = 1
    dilation: int = 1
    kernel_init: Initializer = nn.initializers.xavier_uniform()
    bias_init: Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape)
        bias = self.param("bias", self.bias_init, (self.features,))
        return conv2d(x, kernel, stride=self.stride, dilation=self.dilation) + bias.astype(x.dtype)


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
