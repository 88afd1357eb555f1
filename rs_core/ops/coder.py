"""Rotated boxes as offsets from reference boxes."""

import math

import jax.numpy as jnp
from jax import Array

from rs_core.ops.rboxes import turn, wrap_angle

_MAX_LOG_RATIO = math.log(62.5)


def encode_deltas(anchors: Array, targets: Array) -> Array:
    """[..., 5] deltas that take `anchors` to `targets`, whose sides must all be above 0.

    The shift is along the anchor's own axes, in units of its sides; sizes are log ratios; the
    angle is in half turns, in [-1/4, 3/4).
    """
    x, y, w, h, angle = jnp.unstack(anchors, axis=-1)
    to_x, to_y, to_w, to_h, to_angle = jnp.unstack(targets, axis=-1)
    along, across = turn(to_x - x, to_y - y, jnp.cos(angle), -jnp.sin(angle))
    turned = wrap_angle(to_angle - angle) / jnp.pi
    return jnp.stack([along / w, across / h, jnp.log(to_w / w), jnp.log(to_h / h), turned], -1)


def decode_deltas(anchors: Array, deltas: Array) -> Array:
    """The inverse of `encode_deltas`. A side grows or shrinks by 62.5 times at most."""
    x, y, w, h, angle = jnp.unstack(anchors, axis=-1)
    dx, dy, dw, dh, turned = jnp.unstack(deltas.astype(jnp.float32), axis=-1)
    shift_x, shift_y = turn(dx * w, dy * h, jnp.cos(angle), jnp.sin(angle))
    grow_w, grow_h = (jnp.exp(jnp.clip(d, -_MAX_LOG_RATIO, _MAX_LOG_RATIO)) for d in (dw, dh))
    angle = wrap_angle(angle + jnp.pi * turned)
    return jnp.stack([x + shift_x, y + shift_y, w * grow_w, h * grow_h, angle], axis=-1)
