"""One upright square anchor for each cell of the pyramid."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from s2a_jax.config import S2ANetConfig

STRIDES = (8, 16, 32, 64, 128)


def level_shapes(height: int, width: int) -> list[tuple[int, int]]:
    """The (rows, columns) of P3..P7 for an image of this size."""
    return [(-(-height // stride), -(-width // stride)) for stride in STRIDES]


def trusted_levels(side: int, trained_side: int | None) -> int:
    """How many levels, from the finest, a model trained at `trained_side` can use at `side`.

    A map under three cells wide is all corners. On a larger one, such a level meets cells of a
    kind that it never learned, and reports huge boxes whatever the image holds.
    """
    if trained_side is None or side <= trained_side:
        return len(STRIDES)
    return sum(rows >= 3 for rows, _ in level_shapes(trained_side, trained_side))


def grid_anchors(shapes: Sequence[tuple[int, int]], scale: float = 4.0) -> np.ndarray:
    """[A, 5], level by level and row by row. They sit on the cells' top left corners."""
    levels = []
    for (rows, columns), stride in zip(shapes, STRIDES, strict=True):
        y, x = np.divmod(np.arange(rows * columns), columns)
        levels.append(stride * np.stack(np.broadcast_arrays(x, y, scale, scale, 0), axis=-1))
    return np.concatenate(levels).astype(np.float32)


def from_grid_anchors(deltas: Array, stride: int, config: S2ANetConfig) -> Array:
    """Restates a level's [..., 5] FAM deltas, from the anchors of `anchor_form` to the grid's.

    They decode to the same boxes, so nothing else needs to know of other anchors.
    """
    if config.anchor_form == "corner":
        return deltas
    side = config.anchor_scale * stride
    shrink = (side - 1) / side if config.anchor_form == "centre_inset" else 1
    shift, growth = (stride - 1) / 2 / side, np.log(shrink)
    offsets = jnp.array([shift, shift, growth, growth, 0])
    return deltas * jnp.array([shrink, shrink, 1, 1, 1]) + offsets


def cells_on_image(anchors: Array, size: Array) -> Array:
    """[A] booleans: the cells of an image of (height, width) `size`, padded to a multiple of 32."""
    height, width = jnp.ceil(size / 32) * 32
    return (anchors[:, 0] < width) & (anchors[:, 1] < height)
