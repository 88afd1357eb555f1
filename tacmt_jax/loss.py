"""The grounding loss."""

import jax.numpy as jnp
import optax
from jax import Array

from rs_core.ops import cxcywh_to_xyxy, paired_giou
from tacmt_jax.selection import Shapes, selection_target

_L1_WEIGHT, _GIOU_WEIGHT = 5.0, 2.0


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


def _mean(values: Array, valid: Array) -> Array:
    return values.sum(where=valid) / jnp.maximum(valid.sum(), 1)
