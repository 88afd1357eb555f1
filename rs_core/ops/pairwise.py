"""The rotated IoU of every box with every other."""

import jax
import jax.numpy as jnp
from jax import Array

from rs_core.hardware import on_cpu
from rs_core.ops.neighbours import BLOCK, Meetings, fold_meetings, in_blocks, spatial_order
from rs_core.ops.overlap import paired_rotated_iou

_MANY_PAIRS = 2**19
_FEW_TOUCH = 0.02  # where more of the pairs touch, finding them costs more than trying all
_SAMPLED = 64


@jax.jit
def rotated_iou(a: Array, b: Array) -> Array:
    """The IoU of every box in `a` with every box in `b`. Differentiable.

    Args:
        a: [..., N, 5].
        b: [..., M, 5].

    Returns:
        [..., N, M] in [0, 1], float32.
    """
    if on_cpu() and a.ndim == b.ndim == 2 and len(a) * len(b) >= _MANY_PAIRS:
        return _skipping_if_scattered(a.astype(jnp.float32), b.astype(jnp.float32))
    return _all_pairs(a, b)


def _all_pairs(a: Array, b: Array) -> Array:
    return paired_rotated_iou(a[..., :, None, :], b[..., None, :, :])


@jax.custom_jvp
def _skipping_if_scattered(a: Array, b: Array) -> Array:
    sample = _all_pairs(*(boxes[:: -(-len(boxes) // _SAMPLED)] for boxes in (a, b)))
    scattered = (sample > 0).mean() < _FEW_TOUCH
    return jax.lax.cond(scattered, lambda: _near_pairs(a, b, scattered), lambda: _all_pairs(a, b))


_skipping_if_scattered.defjvp(lambda inputs, changes: jax.jvp(_all_pairs, inputs, changes))


def _near_pairs(a: Array, b: Array, wanted: Array) -> Array:
    """Under `vmap` this runs even if not `wanted`, and then has nothing to do."""
    few, many = (a, b) if len(a) <= len(b) else (b, a)
    order = spatial_order(many, jnp.ones(len(many), bool))
    members = jnp.pad(order, (0, -len(many) % BLOCK)).reshape(-1, BLOCK)

    def write(iou: Array, met: Meetings) -> Array:
        # Zeros, which are most, are sent out of range: each write would miss the cache.
        pair = met.box[:, None], jnp.where(met.iou > 0, members[met.block], len(many))
        return iou.at[pair if few is a else pair[::-1]].set(met.iou, mode="drop")

    blank, valid = jnp.zeros((len(a), len(b)), jnp.float32), jnp.full(len(few), wanted)
    return fold_meetings([write], blank, few, valid, in_blocks(many[order]))
