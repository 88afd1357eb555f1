"""Small pieces that several parts of TACMT share. The functions add children to their caller."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn.initializers import Initializer

from rs_core.layers.attention import MultiHeadAttention
from rs_core.layers.dropout import Dropout
from rs_core.layers.norm import layer_norm

_XAVIER = nn.initializers.xavier_uniform()


def linear(x: Array, features: int, name: str, init: Initializer = _XAVIER) -> Array:
    """A linear layer that computes in its input's type."""
    return nn.Dense(features, dtype=x.dtype, kernel_init=init, name=name)(x)


def dropped(x: Array, rate: float, train: bool) -> Array:
    return Dropout(rate)(x) if train and rate > 0 else x


def gelu(x: Array) -> Array:
    return nn.gelu(x, approximate=False)


def cell_centres(rows: int, columns: int) -> np.ndarray:
    """[rows * columns, 2] as (x, y), in fractions of the map."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    return np.stack([(column + 0.5) / columns, (row + 0.5) / rows], axis=-1).astype(np.float32)


def tokens_at(tokens: Array, cells: Array) -> Array:
    """[B, P, n, C], picked by [B, P, n] indices from [B, N, C], [B, 1, N, C] or [B, P, N, C]."""
    tokens = tokens[:, None] if tokens.ndim == 3 else tokens
    return jnp.take_along_axis(tokens, cells[..., None], axis=2, mode="promise_in_bounds")


def sine_positions(rows: int, columns: int, width: int) -> Array:
    """DETR's position code, [rows * columns, width]: the first half for y, the second for x."""
    channel = np.arange(width // 2)
    periods = 10000 ** (2 * (channel // 2) / len(channel))

    def code(count: int) -> np.ndarray:
        phase = (2 * np.pi * np.arange(1, count + 1) / (count + 1e-6))[:, None] / periods
        return np.where(channel % 2, np.cos(phase), np.sin(phase)).astype(np.float32)

    y, x = jnp.broadcast_arrays(code(rows)[:, None], code(columns)[None])
    return jnp.concatenate([y, x], axis=-1).reshape(-1, width)


class MLP(nn.Module):
    """Linear layers of these widths, with ReLU between them."""

    widths: tuple[int, ...]
    last_init: Initializer = _XAVIER

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for i, width in enumerate(self.widths[:-1]):
            x = nn.relu(linear(x, width, f"linear{i}"))
        return linear(x, self.widths[-1], f"linear{len(self.widths) - 1}", self.last_init)


def box_head(query: Array, name: str) -> Array:
    """[..., 4] float32 changes to a box's logits, which start at zero."""
    width = query.shape[-1]
    return MLP((width, width, 4), nn.initializers.zeros, name=name)(query).astype(jnp.float32)


def feed_forward(
    x: Array, hidden: int, activation: Callable[[Array], Array], dropout: float, train: bool
) -> Array:
    """Two linear layers, `linear1` and `linear2`, with `dropout` between them."""
    inner = dropped(activation(linear(x, hidden, "linear1")), dropout, train)
    return linear(inner, x.shape[-1], "linear2")


class EncoderLayer(nn.Module):
    """A post-norm transformer layer, as in BERT and over the coarsest image map."""

    heads: int
    hidden: int
    dropout: float
    inner_dropout: float
    epsilon: float = 1e-5

    @nn.compact
    def __call__(
        self, x: Array, *, position: Array | None = None, mask: Array | None = None, train: bool
    ) -> Array:
        placed = x if position is None else x + position.astype(x.dtype)
        attention = MultiHeadAttention(self.heads, self.dropout, name="self_attn")
        change = attention(placed, placed, x, mask=mask, train=train)
        x = layer_norm(x + dropped(change, self.dropout, train), "norm1", epsilon=self.epsilon)
        change = feed_forward(x, self.hidden, gelu, self.inner_dropout, train)
        return layer_norm(x + dropped(change, self.dropout, train), "norm2", epsilon=self.epsilon)
