"""MaxIoU-HQ: which object, if any, each anchor is trained to find."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rs_core.ops import points_in_rboxes
from rs_core.ops.neighbours import Meetings, fold_meetings, in_blocks

BACKGROUND = -1
IGNORED = -2
_BACKGROUND_BELOW = 0.4
_POSITIVE_FROM = 0.5
_CHUNK = 16  # objects tested against all points at once
_NOBODY = 2**31 - 1


class _Tally(NamedTuple):
    """What is known of G objects, and of anchors in [n, L] blocks."""

    object_best: Array  # [G] IoU
    anchor_best: Array  # [n, L] IoU
    match: Array  # [n, L]: the first object with that IoU
    claimant: Array  # [n, L]: the last object that claims the anchor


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
    everything = Meetings(jnp.arange(len(iou)), jnp.zeros(len(iou), int), iou)
    tally = _find_best(_blank_tally(len(iou), (1, iou.shape[1])), everything)
    return _verdicts(_find_owners(tally, everything, constant_factor), None)


def assign_boxes(
    anchors: Array,
    boxes: Array,
    valid: Array,
    *,
    constant_factor: float = 0.6,
    positive_share: float | None = None,
) -> Array:
    """`max_iou_hq_assign` for [A, 5] anchors and [G, 5] boxes, without their IoU matrix.

    With `positive_share`, an anchor is also positive at that share of its object's best IoU, so
    that a thin object, which no square anchor fits, still has several.
    """
    blocks = in_blocks(anchors)
    tally = _blank_tally(len(boxes), blocks.frames.cx.shape)
    rounds = _find_best, partial(_find_owners, constant_factor=constant_factor)
    tally = fold_meetings(rounds, tally, boxes, valid, blocks)
    return _verdicts(tally, positive_share)[: len(anchors)]


def ignore_inside(assigned: Array, points: Array, boxes: Array, chosen: Array) -> Array:
    """Ignores the background anchors whose [A, 2] `points` lie in a `chosen` one of `boxes`."""
    packed = jnp.where(chosen[:, None], boxes, 0)[jnp.argsort(~chosen)]
    chunks = jnp.pad(packed, ((0, -len(boxes) % _CHUNK), (0, 0))).reshape(-1, _CHUNK, 5)
    inside = jax.lax.fori_loop(
        0,
        -(-chosen.sum() // _CHUNK),
        lambda i, found: found | points_in_rboxes(points, chunks[i]).any(axis=1),
        jnp.zeros(len(points), bool),
    )
    return jnp.where(inside & (assigned == BACKGROUND), IGNORED, assigned)


def _blank_tally(objects: int, shape: tuple[int, ...]) -> _Tally:
    return _Tally(
        jnp.zeros(objects), jnp.zeros(shape), jnp.full(shape, _NOBODY), jnp.full(shape, -1)
    )


def _find_best(tally: _Tally, met: Meetings) -> _Tally:
    return tally._replace(
        object_best=tally.object_best.at[met.box].max(met.iou.max(axis=1)),
        anchor_best=tally.anchor_best.at[met.block].max(met.iou),
    )


def _find_owners(tally: _Tally, met: Meetings, constant_factor: float) -> _Tally:
    """Once every best IoU is known: who has it, and who claims the anchor."""
    box, rival, touching = met.box[:, None], tally.anchor_best[met.block], met.iou > 0
    claims = touching & (met.iou == tally.object_best[box]) & (rival - met.iou < constant_factor)
    return tally._replace(
        match=tally.match.at[met.block].min(jnp.where(touching & (met.iou == rival), box, _NOBODY)),
        claimant=tally.claimant.at[met.block].max(jnp.where(claims, box, -1)),
    )


def _verdicts(tally: _Tally, positive_share: float | None) -> Array:
    positive = tally.anchor_best >= _POSITIVE_FROM
    if positive_share is not None:
        best = tally.object_best.at[tally.match].get(mode="fill", fill_value=jnp.inf)
        positive |= tally.anchor_best >= positive_share * best
    unmatched = jnp.where(tally.anchor_best < _BACKGROUND_BELOW, BACKGROUND, IGNORED)
    matched = jnp.where(positive, tally.match, unmatched)
    return jnp.where(tally.claimant >= 0, tally.claimant, matched).ravel()
