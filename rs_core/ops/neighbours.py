"""Rotated IoU of only those pairs of boxes that are near each other, with static shapes.

One set of boxes is dealt into blocks. A box is compared with a block only if their upright bounds
meet, and such meetings are worked through a fixed number at a time.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rs_core.hardware import on_cpu
from rs_core.ops.overlap import Frame, frame_iou, to_frame

BLOCK = 16  # boxes
_GROUP = 32  # blocks


class Blocks(NamedTuple):
    frames: Frame  # [n, BLOCK]
    bounds: Array  # [4, n] as (x1, y1, -x2, -y2)


class Meetings(NamedTuple):
    """K meetings of a box and a block. Those that only fill up the K have an IoU of 0."""

    box: Array  # [K]
    block: Array  # [K]
    iou: Array  # [K, BLOCK]


def in_blocks(boxes: Array, valid: Array | bool = True) -> Blocks:
    """Deals [N, 5] boxes into blocks, in their order, which should keep neighbours together."""
    padded = jnp.pad(_or_empty(boxes, valid), ((0, -len(boxes) % BLOCK), (0, 0)))
    frames = to_frame(padded.reshape(-1, BLOCK, 5))
    return Blocks(frames, _bounds(frames).min(axis=-1))


def spatial_order(boxes: Array, valid: Array) -> Array:
    """An order of [N, 5] boxes that snakes over the plane in strips, with the `valid` first."""
    valid &= jnp.isfinite(boxes).all(axis=1)
    centres = boxes[:, :2] - boxes[:, :2].min(axis=0, where=valid[:, None], initial=jnp.inf)
    x, y = (centres / centres.max(axis=0, where=valid[:, None], initial=1e-6)).T
    strip = jnp.floor(y * jnp.sqrt(valid.sum() / BLOCK))
    place = strip + 0.99 * jnp.where(strip % 2 == 0, x, 1 - x)
    return jnp.argsort(jnp.where(valid, place, jnp.inf), stable=False)


def fold_meetings[State](
    rounds: Sequence[Callable[[State, Meetings], State]],
    state: State,
    boxes: Array,
    valid: Array,
    blocks: Blocks,
    *,
    side_by_side: int = 1,
) -> State:
    """Folds each of `rounds`, in turn, over all that the `valid` of [G, 5] boxes meet.

    Each round sees the very same numbers, so a later one may test them for equality.
    `side_by_side` is how many such folds run at once under `vmap`, sharing the memory.
    """
    frames = to_frame(_or_empty(boxes, valid))
    reach = -jnp.roll(_bounds(frames), 2, axis=0)
    bounds = jnp.pad(
        blocks.bounds, ((0, 0), (0, -len(blocks.bounds.T) % _GROUP)), constant_values=math.inf
    )
    left, top, right, bottom = (
        ours <= theirs[:, None] for ours, theirs in zip(bounds, reach, strict=True)
    )
    near = (left & top & right & bottom).reshape(-1, _GROUP)
    # Counted by group, since a running sum costs ten times what a plain one does.
    so_far = jnp.cumsum(near.sum(axis=1))
    # An accelerator pays for each turn of a loop, and a CPU for each pair.
    at_once = min(512 if on_cpu() else max(256, 16384 // side_by_side), near.size)
    turns = (so_far[-1] + at_once - 1) // at_once

    def turn(index: Array, state: State) -> State:
        ranks = index % turns * at_once + jnp.arange(at_once)
        group = jnp.minimum(jnp.searchsorted(so_far, ranks + 1), len(near) - 1)
        to_come = jax.lax.cumsum(near[group].astype(int), axis=1, reverse=True)
        within = (to_come[:, 1:] >= (so_far[group] - ranks)[:, None]).sum(axis=1)
        box, block = jnp.divmod(group * _GROUP + within, bounds.shape[1])
        pair = Frame(*(x[box, None] for x in frames)), Frame(*(x[block] for x in blocks.frames))
        iou = frame_iou(*jax.lax.optimization_barrier(pair))
        iou = jax.lax.optimization_barrier(jnp.where(ranks[:, None] < so_far[-1], iou, 0))
        return jax.lax.switch(index // turns, rounds, state, Meetings(box, block, iou))

    return jax.lax.fori_loop(0, len(rounds) * turns, turn, state)


def _or_empty(boxes: Array, valid: Array | bool) -> Array:
    return jnp.where((valid & jnp.isfinite(boxes).all(axis=1))[:, None], boxes, 0)


def _bounds(box: Frame) -> Array:
    """[4, ...] as (x1, y1, -x2, -y2), so that a minimum joins them. Empty boxes meet nothing."""
    cos, sin = jnp.abs(box.cos), jnp.abs(box.sin)
    dx, dy = box.half_w * cos + box.half_h * sin, box.half_w * sin + box.half_h * cos
    sides = jnp.stack([box.cx - dx, box.cy - dy, -box.cx - dx, -box.cy - dy])
    return jnp.where(box.area > 0, sides, math.inf)
