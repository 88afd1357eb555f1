"""MaxIoU-HQ: which object, if any, each anchor is trained to find."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from rs_core.ops import points_in_rboxes, rotated_iou

BACKGROUND = -1
IGNORED = -2
_BACKGROUND_BELOW = 0.4
_POSITIVE_FROM = 0.5
_CHUNK = 16  # objects compared with all anchors at once


def max_iou_hq_assign(
    iou: Array, constant_factor: float = 0.6, *, valid: Array | None = None
) -> Array:
    """Assigns anchors to objects (Hong et al., 2023).

    An anchor is background below an IoU of 0.4, positive from 0.5, and ignored in between. Each
    object then claims its best anchors, unless another overlaps them by `constant_factor` more.
    Of several claims, the highest index wins. An object that touches no anchor claims none.

    Args:
        iou: [G, A], objects by anchors.
        constant_factor: Above 1, this is plain MaxIoU.
        valid: [G], false for padding.

    Returns:
        [A] int32: an object's index, -1 for background, or -2 for ignored.
    """
    iou = jnp.asarray(iou) if valid is None else jnp.where(valid[:, None], iou, 0)
    if len(iou) == 0:
        return jnp.full(iou.shape[1], BACKGROUND, jnp.int32)
    return _assign(lambda _: iou, 1, iou.shape, constant_factor, None)


def assign_boxes(
    anchors: Array,
    boxes: Array,
    valid: Array,
    *,
    constant_factor: float = 0.6,
    positive_share: float | None = None,
) -> Array:
    """`max_iou_hq_assign` for [A, 5] anchors and [G, 5] boxes, a few boxes at a time.

    Memory does not grow with G, and time grows with the `valid` boxes alone. With
    `positive_share`, an anchor is also positive at that share of its object's best IoU, so that
    a thin object, which no square anchor fits, still has several.
    """
    chunks, order = _in_chunks(boxes, valid)
    assigned = _assign(
        lambda i: rotated_iou(chunks[i], anchors),
        -(-valid.sum() // _CHUNK),
        (_CHUNK, len(anchors)),
        constant_factor,
        positive_share,
    )
    return jnp.where(assigned >= 0, order[jnp.maximum(assigned, 0)], assigned)


def ignore_inside(assigned: Array, points: Array, boxes: Array, chosen: Array) -> Array:
    """Ignores the background anchors whose [A, 2] `points` lie in a `chosen` one of `boxes`."""
    chunks, _ = _in_chunks(boxes, chosen)
    inside = jax.lax.fori_loop(
        0,
        -(-chosen.sum() // _CHUNK),
        lambda i, found: found | points_in_rboxes(points, chunks[i]).any(axis=1),
        jnp.zeros(len(points), bool),
    )
    return jnp.where(inside & (assigned == BACKGROUND), IGNORED, assigned)


def _in_chunks(boxes: Array, chosen: Array) -> tuple[Array, Array]:
    """[n, _CHUNK, 5], the chosen boxes first and then empty ones; and where each came from."""
    order = jnp.argsort(~chosen, stable=True)
    packed = jnp.where(chosen[:, None], boxes, 0)[order]
    return jnp.pad(packed, ((0, -len(boxes) % _CHUNK), (0, 0))).reshape(-1, _CHUNK, 5), order


def _assign(
    iou_of_chunk: Callable[[Array], Array],
    chunks: int | Array,
    chunk_shape: tuple[int, ...],
    constant_factor: float,
    positive_share: float | None,
) -> Array:
    """Two passes over the IoU matrix, since a claim depends on every object's overlap."""
    rows, count = chunk_shape

    def match(i: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        best, assigned = state
        iou = iou_of_chunk(i)
        top, row = iou.max(axis=0), iou.argmax(axis=0)
        positive = top >= _POSITIVE_FROM
        if positive_share is not None:
            positive |= top >= positive_share * iou.max(axis=1)[row]
        unmatched = jnp.where(top < _BACKGROUND_BELOW, BACKGROUND, IGNORED)
        verdict = jnp.where(positive, i * rows + row, unmatched)
        return jnp.maximum(best, top), jnp.where(top > best, verdict, assigned)

    start = jnp.zeros(count), jnp.full(count, BACKGROUND, jnp.int32)
    best, assigned = jax.lax.fori_loop(0, chunks, match, start)

    def claim(i: Array, assigned: Array) -> Array:
        # The barrier keeps one copy of the IoU, so that a row's maximum is exactly in the row.
        iou = jax.lax.optimization_barrier(iou_of_chunk(i))
        claims = (iou == iou.max(axis=1, keepdims=True)) & (iou > 0)
        claims &= best - iou < constant_factor
        claimant = jnp.where(claims, i * rows + jnp.arange(rows)[:, None], -1).max(axis=0)
        return jnp.where(claimant >= 0, claimant, assigned)

    return jax.lax.fori_loop(0, chunks, claim, assigned)
