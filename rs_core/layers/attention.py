"""Scaled dot-product attention that never stores a large matrix whole."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rs_core.hardware import has_fused_attention, on_cpu
from rs_core.layers.dropout import drop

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
    pairs, depth = query.shape[-2] * key.shape[-2], query.shape[-1]
    if pairs > _MAX_PAIRS and mask is None and rng is None and _cudnn_takes(query, value):
        return _fused(query, key, value)
    chunks = -(-pairs // _MAX_PAIRS)

    def in_chunks(
        query: Array, key: Array, value: Array, mask: Array | None, part: Array | int
    ) -> Array:
        def attend_chunk(rows: Array, index: Array | int) -> Array:
            logits = jnp.einsum("...qd,...kd->...qk", rows, key, preferred_element_type=jnp.float32)
            if mask is not None:
                logits = jnp.where(mask[..., None, :], logits, jnp.finfo(jnp.float32).min)
            weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
            total = weights.sum(axis=-1, keepdims=True)
            if rng is not None:
                weights = drop(weights, dropout, rng, part * chunks + index)
            return (weights.astype(value.dtype) @ value / total).astype(value.dtype)

        if chunks == 1:
            return attend_chunk(query, 0)
        *leading, count, _ = query.shape
        padded = jnp.pad(query, [*[(0, 0)] * len(leading), (0, -count % chunks), (0, 0)])
        pieces = jnp.moveaxis(padded.reshape(*leading, chunks, -1, depth), -3, 0)
        out = jax.lax.map(jax.checkpoint(lambda x: attend_chunk(*x)), (pieces, jnp.arange(chunks)))
        out = jnp.moveaxis(out, 0, -3)
        return out.reshape(*out.shape[:-3], -1, out.shape[-1])[..., :count, :]

    query = query * depth**-0.5
    if not (on_cpu() and mask is None and pairs >= _MAX_PAIRS // 4):
        return in_chunks(query, key, value, mask, 0)
    # One head at a time stays in a CPU's cache.
    leading, (query, key, value) = _as_one_batch(query, key, value)
    out = jax.lax.map(lambda x: in_chunks(*x), (query, key, value, None, jnp.arange(len(query))))
    return out.reshape(*leading, *out.shape[1:])


def _as_one_batch(*inputs: Array) -> tuple[tuple[int, ...], list[Array]]:
    """The leading shape that [..., n, d] arrays broadcast to, and the arrays as [batch, n, d]."""
    leading = jnp.broadcast_shapes(*(x.shape[:-2] for x in inputs))
    spread = (jnp.broadcast_to(x, (*leading, *x.shape[-2:])) for x in inputs)
    return leading, [x.reshape(-1, *x.shape[-2:]) for x in spread]


def _cudnn_takes(query: Array, value: Array) -> bool:
    depth = query.shape[-1]
    fits = query.dtype == jnp.bfloat16 and depth == value.shape[-1] <= 128 and depth % 8 == 0
    return fits and has_fused_attention()


def _fused(*inputs: Array) -> Array:
    leading, flat = _as_one_batch(*inputs)
    query, key, value = (x[:, :, None] for x in flat)
    out = jax.nn.dot_product_attention(query, key, value, implementation="cudnn")
    return out.reshape(*leading, -1, out.shape[-1])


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
