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


class Frame(NamedTuple):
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


class _Slope(NamedTuple):
    """An edge's rise, and the inverse of its run."""

    dy: Array
    per_dx: Array


def to_frame(rboxes: Array) -> Frame:
    """[..., 5] boxes as a `Frame` of [...] arrays."""
    chex.assert_axis_dimension(rboxes, -1, 5)
    cx, cy, w, h, angle = jnp.unstack(jnp.asarray(rboxes, jnp.float32), axis=-1)
    halves = jnp.maximum(w, 0) / 2, jnp.maximum(h, 0) / 2
    # Without the barrier, XLA fuses the trigonometry into the loop over pairs.
    return jax.lax.optimization_barrier(Frame(cx, cy, *halves, jnp.cos(angle), jnp.sin(angle)))


# Each is one instruction on a CPU. `jnp.maximum` and `jnp.minimum` take three, to look for NaN.
def _at_least(x: Array, low: Array | float) -> Array:
    return jnp.where(x < low, low, x)


def _at_most(x: Array, high: Array | float) -> Array:
    return jnp.where(x > high, high, x)


def _clamp(x: Array, low: Array | float, high: Array | float) -> Array:
    return _at_most(_at_least(x, low), high)


def _edge_integral(start: tuple[Array, Array], end_x: Array, slope: _Slope, box: Frame) -> Array:
    """The integral of clamped y along clamped x, from the point `start` to `end_x`."""
    x, y = start
    x0, x1 = (_clamp(value, -box.half_w, box.half_w) for value in (x, end_x))
    y0, y1 = (y + slope.dy * _clamp((value - x) * slope.per_dx, 0, 1) for value in (x0, x1))

    low, high = _at_most(y0, y1), jnp.where(y0 > y1, y0, y1)
    per_y = 1 / _at_least(high - low, _TINY)
    above = _clamp((high - box.half_h) * per_y, 0, 1)
    below = _clamp((-box.half_h - low) * per_y, 0, 1)
    between = (_clamp(y0, -box.half_h, box.half_h) + _clamp(y1, -box.half_h, box.half_h)) / 2
    return (x1 - x0) * (box.half_h * (above - below) + between * (1 - above - below))


def _intersection(a: Frame, b: Frame) -> Array:
    x, y = turn(a.cx - b.cx, a.cy - b.cy, b.cos, -b.sin)
    cos, sin = turn(a.cos, a.sin, b.cos, -b.sin)
    ux, uy, vx, vy = a.half_w * cos, a.half_w * sin, -a.half_h * sin, a.half_h * cos
    corners = [
        (x - ux - vx, y - uy - vy),
        (x + ux - vx, y + uy - vy),
        (x + ux + vx, y + uy + vy),
        (x - ux + vx, y - uy + vy),
    ]
    slopes = [
        _Slope(2 * dy, 0.5 / jnp.where(jnp.abs(dx) < _TINY, 1, dx))
        for dx, dy in ((ux, uy), (vx, vy))
    ]
    slopes += [_Slope(-dy, -per_dx) for dy, per_dx in slopes]
    edges = (_edge_integral(corners[i], corners[i - 3][0], slopes[i], b) for i in range(4))
    area = jnp.abs(sum(edges))

    # Boxes that an axis separates share exactly nothing, not the four terms' rounding error.
    along, across = turn(x, y, cos, -sin)
    cos, sin = jnp.abs(cos), jnp.abs(sin)
    apart = (
        (jnp.abs(x) >= b.half_w + jnp.abs(ux) + jnp.abs(vx))
        | (jnp.abs(y) >= b.half_h + jnp.abs(uy) + jnp.abs(vy))
        | (jnp.abs(along) >= a.half_w + b.half_w * cos + b.half_h * sin)
        | (jnp.abs(across) >= a.half_h + b.half_w * sin + b.half_h * cos)
    )
    return jnp.where(apart, 0, _at_most(area, _at_most(a.area, b.area)))


def frame_iou(a: Frame, b: Frame) -> Array:
    """The IoU of boxes, pair by pair. Shapes broadcast."""
    shared = _intersection(a, b)
    return _at_most(shared / _at_least(a.area + b.area - shared, _TINY), 1)


@jax.jit
def paired_rotated_intersection(a: Array, b: Array) -> Array:
    """The area shared by [..., 5] boxes, pair by pair, in square pixels. Shapes broadcast."""
    return _intersection(to_frame(a), to_frame(b))


@jax.jit
def paired_rotated_iou(a: Array, b: Array) -> Array:
    """The IoU of [..., 5] boxes, pair by pair. Shapes broadcast. A box with no area gives 0."""
    return frame_iou(to_frame(a), to_frame(b))
