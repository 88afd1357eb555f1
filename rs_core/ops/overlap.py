"""Rotated IoU in closed form, with no sort and no branch.

In box B's own frame, B is upright and centred. Clamping A's outline to B gives a closed curve
around exactly their shared area, so that area is the sum over A's edges of the integral of the
clamped y along the clamped x. Collinear edges need no special case.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from rs_core.ops.rboxes import turn

_TINY = 1e-12  # its square, which a division's gradient needs, is still a normal float32


class _Frame(NamedTuple):
    """A box with its sine and cosine worked out, once for all the pairs that it is in."""

    cx: Array
    cy: Array
    half_w: Array
    half_h: Array
    cos: Array
    sin: Array

    @property
    def area(self) -> Array:
        return 4 * self.half_w * self.half_h


def _frame(rboxes: Array) -> _Frame:
    chex.assert_axis_dimension(rboxes, -1, 5)
    cx, cy, w, h, angle = jnp.unstack(jnp.asarray(rboxes, jnp.float32), axis=-1)
    halves = jnp.maximum(w, 0) / 2, jnp.maximum(h, 0) / 2
    # Without the barrier, XLA fuses the trigonometry into the loop over pairs.
    return jax.lax.optimization_barrier(_Frame(cx, cy, *halves, jnp.cos(angle), jnp.sin(angle)))


def _edge_integral(x: Array, y: Array, dx: Array, dy: Array, box: _Frame) -> Array:
    """The integral of clamped y along clamped x, from (x, y) to (x + dx, y + dy)."""
    start, end = (jnp.clip(value, -box.half_w, box.half_w) for value in (x, x + dx))
    per_x = 1 / jnp.where(jnp.abs(dx) < _TINY, 1, dx)
    y0, y1 = (y + dy * jnp.clip((value - x) * per_x, 0, 1) for value in (start, end))

    low, high = jnp.minimum(y0, y1), jnp.maximum(y0, y1)
    per_y = 1 / jnp.maximum(high - low, _TINY)
    above = jnp.clip((high - box.half_h) * per_y, 0, 1)
    below = jnp.clip((-box.half_h - low) * per_y, 0, 1)
    between = (jnp.clip(y0, -box.half_h, box.half_h) + jnp.clip(y1, -box.half_h, box.half_h)) / 2
    return (end - start) * (box.half_h * (above - below) + between * (1 - above - below))


def _intersection(a: _Frame, b: _Frame) -> Array:
    x, y = turn(a.cx - b.cx, a.cy - b.cy, b.cos, -b.sin)
    cos, sin = turn(a.cos, a.sin, b.cos, -b.sin)
    ux, uy, vx, vy = a.half_w * cos, a.half_w * sin, -a.half_h * sin, a.half_h * cos
    area = jnp.abs(
        _edge_integral(x - ux - vx, y - uy - vy, 2 * ux, 2 * uy, b)
        + _edge_integral(x + ux - vx, y + uy - vy, 2 * vx, 2 * vy, b)
        + _edge_integral(x + ux + vx, y + uy + vy, -2 * ux, -2 * uy, b)
        + _edge_integral(x - ux + vx, y - uy + vy, -2 * vx, -2 * vy, b)
    )

    # Boxes that an axis separates share exactly nothing, not the four terms' rounding error.
    along, across = turn(x, y, cos, -sin)
    cos, sin = jnp.abs(cos), jnp.abs(sin)
    apart = (
        (jnp.abs(x) >= b.half_w + jnp.abs(ux) + jnp.abs(vx))
        | (jnp.abs(y) >= b.half_h + jnp.abs(uy) + jnp.abs(vy))
        | (jnp.abs(along) >= a.half_w + b.half_w * cos + b.half_h * sin)
        | (jnp.abs(across) >= a.half_h + b.half_w * sin + b.half_h * cos)
    )
    return jnp.where(apart, 0, jnp.minimum(area, jnp.minimum(a.area, b.area)))


@jax.jit
def paired_rotated_intersection(a: Array, b: Array) -> Array:
    """The area shared by [..., 5] boxes, pair by pair, in square pixels. Shapes broadcast."""
    return _intersection(_frame(a), _frame(b))


@jax.jit
def paired_rotated_iou(a: Array, b: Array) -> Array:
    """The IoU of [..., 5] boxes, pair by pair. Shapes broadcast. A box with no area gives 0."""
    first, second = _frame(a), _frame(b)
    shared = _intersection(first, second)
    return jnp.minimum(shared / jnp.maximum(first.area + second.area - shared, _TINY), 1)


@jax.jit
def rotated_iou(a: Array, b: Array) -> Array:
    """The IoU of every box in `a` with every box in `b`. Differentiable.

    Args:
        a: [..., N, 5].
        b: [..., M, 5].

    Returns:
        [..., N, M] in [0, 1], float32.
    """
    return paired_rotated_iou(a[..., :, None, :], b[..., None, :, :])
