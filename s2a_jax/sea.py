"""SEA: self-attention over positions, then efficient channel attention (ECA)."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rs_core.layers.attention import attend
from rs_core.layers.conv import Conv
from rs_core.layers.resample import pool_to_at_most

_ECA_TAPS = 5


class SEA(nn.Module):
    """Z = X + ECA(softmax(Q K^T) V), on [B, H, W, C]. It starts as the identity."""

    max_keys: int | None = None

    @nn.compact
    def __call__(self, x: Array) -> Array:
        batch, channels = x.shape[0], x.shape[-1]
        depth, small = channels // 8, nn.initializers.normal(0.01)
        # Pooling commutes with a 1x1 convolution, and is cheaper done first.
        context = pool_to_at_most(x, self.max_keys)
        query = Conv(depth, 1, kernel_init=small, name="query")(x)
        key = Conv(depth, 1, kernel_init=small, name="key")(context)
        value = Conv(channels, 1, kernel_init=nn.initializers.zeros, name="value")(context)
        query = query * depth**0.5  # the paper does not scale its logits, and `attend` does
        attended = attend(*(m.reshape(batch, -1, m.shape[-1]) for m in (query, key, value)))

        taps = self.param("eca", small, (_ECA_TAPS,))
        means = jnp.pad(attended.mean(axis=1), ((0, 0), (_ECA_TAPS // 2, _ECA_TAPS // 2)))
        gate = nn.sigmoid(sum(taps[k] * means[:, k : k + channels] for k in range(_ECA_TAPS)))
        return x + (attended * gate[:, None].astype(x.dtype)).reshape(x.shape)
