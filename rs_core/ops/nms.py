"""Exactly greedy non-maximum suppression of rotated boxes."""

import math

import chex
import jax
import jax.numpy as jnp
from jax import Array

from rs_core.hardware import on_cpu
from rs_core.ops.neighbours import Meetings, fold_meetings, in_blocks, spatial_order
from rs_core.ops.overlap import paired_rotated_iou

_FEW = 256  # boxes, among which trying every pair is quicker than finding neighbours


def _among_few(boxes: Array, scores: Array, iou_threshold: float) -> Array:
    """Greedy NMS of [N, 5] boxes under each row of [..., N] scores; -inf marks the absent."""
    ours, theirs = scores[..., :, None], scores[..., None, :]
    ahead = jnp.where(jnp.tri(len(boxes), dtype=bool), ours > theirs, ours >= theirs)
    # The barrier keeps XLA from working the IoU out again for each row of scores.
    iou = jax.lax.optimization_barrier(paired_rotated_iou(boxes[:, None], boxes))
    beats = ahead & (iou > iou_threshold)
    present = scores > -jnp.inf

    def sweep(state: tuple[Array, Array]) -> tuple[Array, Array]:
        keep, _ = state
        revised = present & ~(beats & keep[..., None]).any(axis=-2)
        return revised, (revised != keep).any()

    # Sweep n settles the n-th best box at the latest, so the fixed point is the greedy answer.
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
    by_class = jnp.where(valid, jnp.nan_to_num(scores), -jnp.inf).T
    if len(boxes) <= _FEW:
        return _among_few(boxes, by_class, iou_threshold).T
    order = spatial_order(boxes, valid.any(axis=1))
    place = jnp.zeros_like(order).at[order].set(jnp.arange(len(order)), unique_indices=True)
    blocks = in_blocks(boxes[order], valid.any(axis=1)[order])
    at_once = min(max(64, math.isqrt(len(boxes))) if on_cpu() else 512, len(boxes))

    def remove(removed: Array, met: Meetings) -> Array:
        return removed.at[met.block].max(met.iou > iou_threshold)

    def settle_best(state: tuple[Array, Array]) -> tuple[Array, Array]:
        """Settles the best undecided boxes among themselves; those kept remove their neighbours."""
        undecided, kept = state  # the scores of the undecided, and -inf for the others
        top, best = jax.lax.top_k(undecided, at_once)
        keep = _among_few(boxes[best], top, iou_threshold)
        nothing = jnp.zeros(blocks.frames.cx.shape, bool)
        met = fold_meetings(
            [remove], nothing, boxes[best], keep, blocks, side_by_side=scores.shape[1]
        )
        removed = met.ravel()[place]
        return jnp.where(removed, -jnp.inf, undecided).at[best].set(-jnp.inf), kept.at[best].max(
            keep
        )

    def one_class(undecided: Array) -> Array:
        start = undecided, jnp.zeros(len(boxes), bool)
        return jax.lax.while_loop(lambda state: state[0].max() > -jnp.inf, settle_best, start)[1]

    return (jax.lax.map(one_class, by_class) if on_cpu() else jax.vmap(one_class)(by_class)).T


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
