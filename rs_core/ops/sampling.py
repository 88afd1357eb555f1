"""Bilinear reading of a map at fractional positions."""

import chex
import jax.numpy as jnp
from jax import Array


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
    cells = jnp.reshape(image, (height * width, channels))
    x, y = jnp.unstack(jnp.asarray(points, jnp.float32), axis=-1)
    left, top = jnp.floor(x), jnp.floor(y)

    def neighbour(column: Array, row: Array, weight: Array) -> Array:
        on_map = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        index = jnp.where(on_map, row.astype(jnp.int32) * width + column.astype(jnp.int32), 0)
        values = cells.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return values * jnp.where(on_map, weight, 0).astype(cells.dtype)[..., None]

    right, down = x - left, y - top
    return (
        neighbour(left, top, (1 - right) * (1 - down))
        + neighbour(left + 1, top, right * (1 - down))
        + neighbour(left, top + 1, (1 - right) * down)
        + neighbour(left + 1, top + 1, right * down)
    )
