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
    x, y = jnp.unstack(jnp.asarray(points, jnp.float32)[..., None, :], axis=-1)

    # All four neighbours in one gather, so that the gradient is one scatter.
    left, top = jnp.floor(x), jnp.floor(y)
    column, row = left + _RIGHT, top + _DOWN
    weight = jnp.where(_RIGHT, x - left, left + 1 - x) * jnp.where(_DOWN, y - top, top + 1 - y)
    on_map = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    index = jnp.where(on_map, row.astype(jnp.int32) * width + column.astype(jnp.int32), 0)
    weight = jnp.where(on_map, weight, 0).astype(cells.dtype)
    # Without the barrier, XLA works these out again for every channel.
    index, weight = jax.lax.optimization_barrier((index, weight))
    values = cells.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    first, second, third, fourth = jnp.unstack(values * weight[..., None], axis=-2)
    return first + second + third + fourth
