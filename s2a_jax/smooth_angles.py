"""Box targets that do not jump where the angle wraps round.

Two ships at 134 and -44 degrees look alike, but their plain targets lie half a turn apart, and a
network that splits the difference draws a box across the ship.
"""

import jax.numpy as jnp
from jax import Array

_TINY = 1e-6  # keeps the gradient finite at an exact square


def deltas_to_stretch(deltas: Array) -> Array:
    """Rewrites [..., 5] deltas from a square anchor as (dx, dy, size, a, b).

    The vector (a, b) points at twice the box's angle, and is half its log aspect ratio long, so
    every way of writing one box gives the same five numbers.
    """
    dx, dy, dw, dh, turned = jnp.unstack(deltas, axis=-1)
    length, twice = (dw - dh) / 2, 2 * jnp.pi * turned
    return jnp.stack([dx, dy, (dw + dh) / 2, length * jnp.cos(twice), length * jnp.sin(twice)], -1)


def stretch_to_deltas(stretch: Array) -> Array:
    """The inverse of `deltas_to_stretch`, with the long side first."""
    dx, dy, size, a, b = jnp.unstack(stretch, axis=-1)
    length, twice = jnp.hypot(a + _TINY, b), jnp.arctan2(b, a + _TINY)
    return jnp.stack([dx, dy, size + length, size - length, twice / (2 * jnp.pi)], axis=-1)


def least_turn(deltas: Array, anchors: Array) -> Array:
    """The [..., 5] deltas to the same boxes that turn their `anchors` by 45 degrees at most."""
    dx, dy, dw, dh, turned = jnp.unstack(deltas, axis=-1)
    aspect = jnp.log(anchors[..., 2] / anchors[..., 3])
    swapped = jnp.stack([dx, dy, dh - aspect, dw + aspect, turned - 0.5], axis=-1)
    return jnp.where(turned[..., None] >= 0.25, swapped, deltas)
