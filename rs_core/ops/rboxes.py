"""Rotated boxes: their angle convention, their corners and what they contain."""

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array


def wrap_angle(angle: Array) -> Array:
    """The same direction, up to a half turn, in [-pi/4, 3pi/4)."""
    return (angle + jnp.pi / 4) % jnp.pi - jnp.pi / 4


def turn(x: Array, y: Array, cos: Array, sin: Array) -> tuple[Array, Array]:
    """Turns (x, y) clockwise on screen; negate `sin` to enter a box's own frame."""
    # Not a matmul: accelerators round its inputs, moving a corner by whole pixels.
    return x * cos - y * sin, x * sin + y * cos


def long_side_first(rboxes: Array) -> Array:
    """The same [..., 5] boxes, written with w >= h and a wrapped angle."""
    cx, cy, w, h, angle = jnp.unstack(rboxes, axis=-1)
    angle = wrap_angle(jnp.where(w < h, angle + jnp.pi / 2, angle))
    return jnp.stack([cx, cy, jnp.maximum(w, h), jnp.minimum(w, h), angle], axis=-1)


def box_points(rboxes: Array, fractions: np.ndarray) -> Array:
    """Places [P, 2] offsets, in fractions of (w, h), on [..., 5] boxes: [..., P, 2] as (x, y)."""
    chex.assert_axis_dimension(rboxes, -1, 5)
    cx, cy, w, h, angle = jnp.unstack(rboxes[..., None, :], axis=-1)
    dx, dy = turn(w * fractions[:, 0], h * fractions[:, 1], jnp.cos(angle), jnp.sin(angle))
    return jnp.stack([cx + dx, cy + dy], axis=-1)


def rboxes_to_polygons(rboxes: Array) -> Array:
    """[..., 5] boxes to their [..., 4, 2] corners, clockwise on screen."""
    return box_points(rboxes, np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32) / 2)


def polygons_to_rboxes(polygons: Array) -> Array:
    """The least-area [..., 5] rectangle around [..., 4, 2] corners, given in any order."""
    chex.assert_shape(polygons, (..., 4, 2))
    origin = polygons.mean(axis=-2)
    x, y = jnp.unstack(polygons - origin[..., None, :], axis=-1)

    # The best rectangle lies along an edge of the hull, which joins one of the six pairs.
    i, j = np.triu_indices(4, 1)
    angle = jnp.arctan2(y[..., j] - y[..., i], x[..., j] - x[..., i])
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    u, v = turn(x[..., None, :], y[..., None, :], cos[..., None], -sin[..., None])
    w, h = jnp.ptp(u, axis=-1), jnp.ptp(v, axis=-1)
    cx, cy = turn(u.min(axis=-1) + w / 2, v.min(axis=-1) + h / 2, cos, sin)

    fits = jnp.stack([cx + origin[..., :1], cy + origin[..., 1:], w, h, angle], axis=-1)
    best = jnp.argmin(w * h, axis=-1)[..., None, None]
    return long_side_first(jnp.take_along_axis(fits, best, axis=-2)[..., 0, :])


def points_in_rboxes(points: Array, rboxes: Array) -> Array:
    """[..., P, G] booleans: which of [..., G, 5] boxes hold each of [..., P, 2] points.

    Edges count as inside. A box with no area, such as padding, holds nothing.
    """
    cx, cy, w, h, angle = jnp.unstack(rboxes[..., None, :, :], axis=-1)
    u, v = turn(points[..., :1] - cx, points[..., 1:] - cy, jnp.cos(angle), -jnp.sin(angle))
    return (jnp.abs(u) <= w / 2) & (jnp.abs(v) <= h / 2) & (w > 0) & (h > 0)
