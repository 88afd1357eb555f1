"""The eight symmetries of a square, numbered by their bits. They apply in the order given."""

import jax
import jax.numpy as jnp
from jax import Array

from rs_core.ops import wrap_angle

TRANSPOSE, FLIP_X, FLIP_Y = 4, 1, 2
SYMMETRIES = 8


def symmetries_allowed(*, flips: bool, quarter_turns: bool) -> Array:
    """[8] booleans. Half turns come with either; the diagonal mirrors need both."""
    half_turn = FLIP_X | FLIP_Y
    chosen = {0}
    chosen |= {FLIP_X, FLIP_Y, half_turn} if flips else set()
    chosen |= {TRANSPOSE | FLIP_X, TRANSPOSE | FLIP_Y, half_turn} if quarter_turns else set()
    return jnp.array([s in chosen or (flips and quarter_turns) for s in range(SYMMETRIES)])


def move_image(image: Array, symmetry: Array) -> Array:
    """Applies a symmetry to a square [S, S, C] image."""
    # Without the barrier, XLA makes each pixel eight times, once for each place it may go.
    image = jax.lax.optimization_barrier(image)
    image = jnp.where(symmetry & TRANSPOSE, image.swapaxes(0, 1), image)
    image = jnp.where(symmetry & FLIP_X, image[:, ::-1], image)
    return jnp.where(symmetry & FLIP_Y, image[::-1], image)


def move_points(points: Array, symmetry: Array, side: int) -> Array:
    """Applies a symmetry to [..., 2] points of an image whose corners are 0 and `side`."""
    points = jnp.where(symmetry & TRANSPOSE, points[..., ::-1], points)
    return jnp.where(symmetry & jnp.array([FLIP_X, FLIP_Y]), side - points, points)


def move_rboxes(rboxes: Array, symmetry: Array, side: int) -> Array:
    """Applies a symmetry to [..., 5] rotated boxes."""
    angle = jnp.where(symmetry & TRANSPOSE, jnp.pi / 2 - rboxes[..., 4:], rboxes[..., 4:])
    mirrored = ((symmetry & FLIP_X) > 0) != ((symmetry & FLIP_Y) > 0)
    angle = wrap_angle(jnp.where(mirrored, -angle, angle))
    centres = move_points(rboxes[..., :2], symmetry, side)
    return jnp.concatenate([centres, rboxes[..., 2:4], angle], axis=-1)


def move_upright(boxes: Array, symmetry: Array, side: int) -> Array:
    """Applies a symmetry to [..., 4] xyxy boxes."""
    a, b = (move_points(corner, symmetry, side) for corner in (boxes[..., :2], boxes[..., 2:]))
    return jnp.concatenate([jnp.minimum(a, b), jnp.maximum(a, b)], axis=-1)
