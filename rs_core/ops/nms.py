"""Exactly greedy non-maximum suppression of rotated boxes."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from rs_core.ops.overlap import rotated_iou

_BLOCK = 64  # candidates settled in each round; memory is _BLOCK x N, never N x N


def _survivors(beats: Array, present: Array) -> Array:
    """Greedy NMS of a sorted block, in which `beats[i, j]` says that i, if kept, removes j."""

    def sweep(state: tuple[Array, Array]) -> tuple[Array, Array]:
        keep, _ = state
        revised = present & ~(beats & keep[:, None]).any(axis=0)
        return revised, (revised != keep).any()

    # Sweep n settles the n-th box at the latest, so the fixed point is the greedy answer.
    return jax.lax.while_loop(lambda state: state[1], sweep, (present, jnp.array(True)))[0]


@jax.jit
def multiclass_rotated_nms(
    boxes: Array, scores: Array, iou_threshold: float = 0.1, *, valid: Array | None = None
) -> Array:
    """Greedy NMS within each class, where every box is a candidate in every class.

    Args:
        boxes: [N, 5].
        scores: [N, C]. Of equal scores, the earlier box wins.
        iou_threshold: A kept box removes those that overlap it by more than this.
        valid: [N, C]; the others are neither kept nor remove anything.

    Returns:
        [N, C] booleans, true where kept.
    """
    chex.assert_shape(boxes, (scores.shape[0], 5))
    valid = ~jnp.isnan(scores) if valid is None else valid
    if scores.size == 0:
        return valid
    classes = scores.shape[1]
    order = jnp.argsort(scores.ravel(), descending=True, stable=True)

    def settle_block(state: tuple[Array, Array]) -> tuple[Array, Array]:
        undecided, kept = state
        ranks = jnp.searchsorted(jnp.cumsum(undecided[order]), jnp.arange(_BLOCK) + 1)
        block = order.at[ranks].get(mode="fill", fill_value=order.size)
        box, label = jnp.divmod(jnp.minimum(block, order.size - 1), classes)

        overlaps = rotated_iou(boxes[box], boxes) > iou_threshold
        beats = jnp.triu(overlaps[:, box] & (label[:, None] == label), k=1)
        keep = _survivors(beats, block < order.size)
        winners = jax.nn.one_hot(label, classes) * keep[:, None]
        removed = (overlaps.T.astype(jnp.float32) @ winners).ravel() > 0
        undecided = (undecided & ~removed).at[block].set(False, mode="drop")
        return undecided, kept.at[block].set(keep, mode="drop")

    start = valid.ravel(), jnp.zeros(order.size, bool)
    _, kept = jax.lax.while_loop(lambda state: state[0].any(), settle_block, start)
    return kept.reshape(scores.shape)


@jax.jit
def rotated_nms(
    boxes: Array, scores: Array, iou_threshold: float = 0.1, *, valid: Array | None = None
) -> Array:
    """Greedy NMS of [N, 5] boxes with [N] scores: an [N] mask of those kept.

    A kept box removes those that overlap it by more than `iou_threshold`. Boxes that are not
    `valid` are neither kept nor remove anything.
    """
    valid = None if valid is None else valid[:, None]
    return multiclass_rotated_nms(boxes, scores[:, None], iou_threshold, valid=valid)[:, 0]
