"""The grounding loss."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rs_core.ops import cxcywh_to_xyxy, paired_giou
from tacmt_jax.selection import Selection, Shapes, selection_target

_L1_WEIGHT, _GIOU_WEIGHT = 5.0, 2.0
_PROPOSAL_WEIGHT = 3.0
_LEAST_SIDE = 0.01  # of the canvas


def grounding_loss(boxes: Array, targets: Array, valid: Array) -> dict[str, Array]:
    """5 L1 and 2 (1 - GIoU), each summed over the layers and averaged over the `valid` phrases.

    Args:
        boxes: [B, P, layers, 4] as (cx, cy, w, h), in fractions of the canvas.
        targets: [B, P, 4], likewise.
        valid: [B, P].
    """
    targets = targets[..., None, :]
    l1 = jnp.abs(boxes - targets).sum(axis=(-2, -1))
    giou = (1 - paired_giou(cxcywh_to_xyxy(boxes), cxcywh_to_xyxy(targets))).sum(axis=-1)
    return {"l1": _L1_WEIGHT * _mean(l1, valid), "giou": _GIOU_WEIGHT * _mean(giou, valid)}


def selection_loss(scores: Array, shapes: Shapes, targets: Array, valid: Array) -> Array:
    """Cross-entropy of [B, P, N] token scores against `selection_target`."""
    wanted = jnp.exp(selection_target(shapes, targets))
    return _mean(optax.softmax_cross_entropy(scores, wanted), valid)


def proposal_loss(
    selection: Selection, shapes: Shapes, targets: Array, valid: Array
) -> dict[str, Array]:
    """How unlikely the true box's tokens are together, and how badly their [B, N, 4] boxes fit.

    Any of them will do, so unlike `selection_loss` it leaves free how they share the probability.
    """
    scores, proposals, looks = selection.scores, selection.proposals, selection.looks
    assert proposals is not None and looks is not None
    near = selection_target(shapes, targets)
    credit = jnp.minimum(near - near.max(axis=-1, keepdims=True) + 1, 0)  # log; whole near the peak
    # Softmax ignores a shift, so only adding `looks` again lifts true objects to their cap.
    missed = -jax.nn.logsumexp(jax.nn.log_softmax(scores) + looks + credit, axis=-1)
    # In units of the true box, so that a small object counts as much as a large one.
    centre, size = targets[..., None, :2], jnp.maximum(targets[..., None, 2:], _LEAST_SIDE)
    shift = (proposals[:, None, :, :2] - centre) / size
    stretch = jnp.log(proposals[:, None, :, 2:] / size + 1e-6)
    misfit = (jnp.exp(near) * (jnp.abs(shift) + jnp.abs(stretch)).sum(axis=-1)).sum(axis=-1)
    return {"selection": _mean(missed, valid), "proposals": _PROPOSAL_WEIGHT * _mean(misfit, valid)}


def _mean(values: Array, valid: Array) -> Array:
    return values.sum(where=valid) / jnp.maximum(valid.sum(), 1)
