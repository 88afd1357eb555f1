"""Dropout whose mask is a hash of each position, which XLA fuses into its neighbours."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def drop(x: Array, rate: float, rng: Array, part: Array | int = 0) -> Array:
    """Zeroes a share `rate` of `x`, and scales the rest to keep the mean.

    Equal parts of one array, numbered by `part`, get independent masks from the same `rng`.
    """
    # `jax.random.bits` would cost more than the attention whose weights are dropped.
    first, second = jax.random.key_data(rng)[:2]
    start = first + jnp.asarray(part, jnp.uint32) * np.uint32(x.size % 2**32)
    bits = (start + jnp.arange(x.size, dtype=jnp.uint32)).reshape(x.shape)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)  # the constants are MurmurHash3's
    bits = (bits ^ (bits >> 13) ^ second) * np.uint32(0xC2B2AE35)
    kept = bits ^ (bits >> 16) >= np.uint32(min(rate * 2**32, 2**32 - 1))
    return jnp.where(kept, x / (1 - rate), 0) if rate < 1 else jnp.zeros_like(x)


class Dropout(nn.Module):
    rate: float

    def __call__(self, x: Array) -> Array:
        return drop(x, self.rate, self.make_rng("dropout"))
