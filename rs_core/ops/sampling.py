"""Bilinear reading of a map at fractional positions."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_RIGHT = np.array([False, True, False, True])
_DOWN = np.array([False, False, True, True])


def bilinear_sample(image: Array, points: Array) -> Array:
    """Reads a map between its cells. Differentiable in both arguments.

    Args:
        image: [H, W, C], floating point.
        points: [..., 2] as (x, y); whole numbers are cell centres.

    Returns:
        [..., C]. A neighbour off the map counts as 0, so values fade out over one cell.
    """
    chex.assert_rank(image, 3)
    height, width, channels = image.shape
    cells = jnp.asarray(image).reshape(height * width, channels)
    index, weight = bilinear_taps(points, height, width)
    # All four neighbours in one gather, so that the gradient is one scatter.
    values = cells.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    first, second, third, fourth = jnp.unstack(
        values * weight[..., None].astype(cells.dtype), axis=-2
    )
    return first + second + third + fourth


def bilinear_taps(points: Array, height: int, width: int) -> tuple[Array, Array]:
    """The four cells around each of [..., 2] points: [..., 4] flat indices, and their weights."""
    x, y = jnp.unstack(jnp.asarray(points, jnp.float32)[..., None, :], axis=-1)
    left, top = jnp.floor(x), jnp.floor(y)
    column, row = left + _RIGHT, top + _DOWN
    weight = jnp.where(_RIGHT, x - left, left + 1 - x) * jnp.where(_DOWN, y - top, top + 1 - y)
    on_map = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    index = jnp.where(on_map, row.astype(jnp.int32) * width + column.astype(jnp.int32), 0)
    # Without the barrier, XLA works these out again for every channel.
    return jax.lax.optimization_barrier((index, jnp.where(on_map, weight, 0)))
