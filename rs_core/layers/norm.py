"""Normalisation with PyTorch's constants, computed in float32."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

_EPSILON = 1e-5
_MOMENTUM = 0.1


class BatchNorm(nn.Module):
    """BatchNorm whose stored form can be folded into a convolution, which Flax's cannot."""

    features: int

    def setup(self) -> None:
        shape = (self.features,)
        self.scale = self.param("scale", nn.initializers.ones, shape)
        self.bias = self.param("bias", nn.initializers.zeros, shape)
        self.mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        self.var = self.variable("batch_stats", "var", jnp.ones, shape)

    def __call__(self, x: Array) -> Array:
        """Normalises [..., C] by its own statistics, over all devices, and updates those stored."""
        rows = x.reshape(-1, self.features).astype(jnp.float32)
        mean, var = rows.mean(axis=0), rows.var(axis=0)
        if not self.is_initializing():
            unbiased = var * len(rows) / max(len(rows) - 1, 1)
            self.mean.value += _MOMENTUM * (mean - self.mean.value)
            self.var.value += _MOMENTUM * (unbiased - self.var.value)
        gain, shift = self._affine(mean, var)
        return (x * gain + shift).astype(x.dtype)

    def stored_affine(self) -> tuple[Array, Array]:
        """The [C] gain and shift that the stored statistics amount to."""
        return self._affine(self.mean.value, self.var.value)

    def _affine(self, mean: Array, var: Array) -> tuple[Array, Array]:
        gain = self.scale * jax.lax.rsqrt(var + _EPSILON)
        return gain, self.bias - mean * gain


def layer_norm(x: Array, name: str, *, epsilon: float = _EPSILON) -> Array:
    """LayerNorm over the last axis, as a named child of the calling module."""
    return nn.LayerNorm(epsilon, dtype=x.dtype, use_fast_variance=False, name=name)(x)
