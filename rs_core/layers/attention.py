"""Scaled dot-product attention that never stores a large matrix whole."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

_MAX_PAIRS = 2**20  # query-key pairs held at once, for each head of each sample


def attend(
    query: Array,
    key: Array,
    value: Array,
    *,
    mask: Array | None = None,
    dropout: float = 0.0,
    rng: Array | None = None,
) -> Array:
    """softmax(query key^T / sqrt(D)) value, in chunks of queries, which the gradient recomputes.

    Args:
        query: [..., Q, D]. Heads belong in the leading axes, which broadcast.
        key: [..., K, D].
        value: [..., K, E].
        mask: [..., K], true for the keys that count.
        dropout: The share of attention weights dropped, when `rng` is given.

    Returns:
        [..., Q, E].
    """

    def attend_chunk(rows: Array, index: Array | int) -> Array:
        logits = jnp.einsum("...qd,...kd->...qk", rows, key, preferred_element_type=jnp.float32)
        if mask is not None:
            logits = jnp.where(mask[..., None, :], logits, jnp.finfo(jnp.float32).min)
        weights = jax.nn.softmax(logits)
        if rng is not None and dropout > 0:
            weights = _dropped(weights, dropout, jax.random.fold_in(rng, index))
        return weights.astype(value.dtype) @ value

    query = query * query.shape[-1] ** -0.5
    *leading, count, depth = query.shape
    chunks = -(-count * key.shape[-2] // _MAX_PAIRS)
    if chunks <= 1:
        return attend_chunk(query, 0)

    padded = jnp.pad(query, [*[(0, 0)] * len(leading), (0, -count % chunks), (0, 0)])
    pieces = jnp.moveaxis(padded.reshape(*leading, chunks, -1, depth), -3, 0)
    out = jax.lax.map(jax.checkpoint(lambda x: attend_chunk(*x)), (pieces, jnp.arange(chunks)))
    out = jnp.moveaxis(out, 0, -3)
    return out.reshape(*out.shape[:-3], -1, out.shape[-1])[..., :count, :]


def _dropped(weights: Array, rate: float, rng: Array) -> Array:
    """Dropout from one random byte a weight; a word each would cost more than the attention."""
    *leading, keys = weights.shape
    words = jax.random.bits(rng, (*leading, -(-keys // 4)), jnp.uint32)
    draws = jax.lax.bitcast_convert_type(jax.lax.optimization_barrier(words), jnp.uint8)
    threshold = min(round(256 * rate), 255)
    kept = draws.reshape(*leading, -1)[..., :keys] >= threshold
    return jnp.where(kept, weights * (256 / (256 - threshold)), 0)


class MultiHeadAttention(nn.Module):
    """Attention of [..., Q, C] queries over [..., K, C] keys, as in PyTorch."""

    heads: int
    dropout: float = 0.0

    @nn.compact
    def __call__(
        self,
        query: Array,
        key: Array,
        value: Array,
        *,
        mask: Array | None = None,
        train: bool = False,
    ) -> Array:
        """`mask` is [..., K], true for the keys that count. Leading axes broadcast."""
        width = query.shape[-1]

        def project(x: Array, name: str) -> Array:
            init = nn.initializers.xavier_uniform()
            return nn.Dense(width, dtype=query.dtype, kernel_init=init, name=name)(x)

        def by_head(x: Array, name: str) -> Array:
            return project(x, name).reshape(*x.shape[:-1], self.heads, -1).swapaxes(-2, -3)

        out = attend(
            by_head(query, "query"),
            by_head(key, "key"),
            by_head(value, "value"),
            mask=None if mask is None else mask[..., None, :],
            dropout=self.dropout,
            rng=self.make_rng("dropout") if train and self.dropout > 0 else None,
        ).swapaxes(-2, -3)
        return project(out.reshape(*out.shape[:-2], width), "out")
