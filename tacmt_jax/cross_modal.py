"""The cross-modal encoder: brings out, in one level's map, what the phrase is about."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rs_core.layers.attention import MultiHeadAttention
from rs_core.layers.norm import layer_norm
from rs_core.layers.resample import pool_to_at_most
from tacmt_jax.blocks import linear, sine_positions, tokens_at
from tacmt_jax.config import TACMTConfig


def _unit_l1(x: Array) -> Array:
    x = x.astype(jnp.float32)
    return x / jnp.maximum(jnp.abs(x).sum(axis=-1, keepdims=True), 1e-12)


class CrossModalEncoder(nn.Module):
    config: TACMTConfig

    @nn.compact
    def __call__(
        self,
        level: Array,
        words: Array,
        mask: Array,
        cells: Array | None = None,
        *,
        train: bool = False,
    ) -> Array:
        """[B, H, W, C] and [B, P, T, C] words, with their [B, P, T] mask, to [B, P, H, W, C].

        Given [B, P, n] flat indices as `cells`, it works out only those tokens: [B, P, n, C].
        Whatever needs the image alone keeps a phrase axis of 1, and is computed once.
        """
        config, (batch, rows, columns, width) = self.config, level.shape
        visual = level.reshape(batch, 1, -1, width)

        def attention(
            name: str, query: Array, key: Array, value: Array, mask: Array | None
        ) -> Array:
            module = MultiHeadAttention(config.heads, config.dropout, name=name)
            return module(query, key, value, mask=mask, train=train)

        def pooled(x: Array) -> Array:
            maps = pool_to_at_most(x.reshape(-1, rows, columns, width), config.max_keys)
            return maps.reshape(*x.shape[:2], -1, width)

        def wanted(x: Array) -> Array:
            return x if cells is None else tokens_at(x, cells)

        placed = visual + sine_positions(rows, columns, width).astype(visual.dtype)
        if config.released:
            gathered = attention("text_attn1", wanted(placed), words, words, mask)
            query = visual + attention("text_attn2", visual, words, words, mask)
        else:
            query = attention("text_attn1", placed, words, words, mask)
            gathered = wanted(query)
        image, text = (
            linear(wanted(visual), width, "image_proj"),
            linear(gathered, width, "text_proj"),
        )
        difference = _unit_l1(image - text) if config.released else _unit_l1(image) - _unit_l1(text)
        gate = jnp.exp(-self.param("alpha", nn.initializers.ones, (1,)) * difference)

        context = attention("image_attn", wanted(query), pooled(query), pooled(visual), None)
        mixed = layer_norm(wanted(visual), "norm_image") + layer_norm(context, "norm_context")
        enhanced = (gate * mixed).astype(level.dtype)
        return enhanced.reshape(batch, -1, rows, columns, width) if cells is None else enhanced
