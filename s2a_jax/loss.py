"""The detector's training loss."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rs_core.ops import decode_deltas, encode_deltas, paired_rotated_iou
from s2a_jax.assign import IGNORED, assign_boxes, ignore_inside
from s2a_jax.config import S2ANetConfig
from s2a_jax.heads import HeadOutput, Outputs
from s2a_jax.smooth_angles import deltas_to_stretch, least_turn

_SMOOTH_L1_KNEE = 0.11


class Targets(NamedTuple):
    """A batch's objects, padded to G >= 1 in each image."""

    boxes: Array  # [B, G, 5], with w >= h
    labels: Array  # [B, G]
    valid: Array  # [B, G]
    ignored: Array | None = None  # [B, G]: neither to be found nor to be taken for background


def detection_loss(outputs: Outputs, targets: Targets, config: S2ANetConfig) -> dict[str, Array]:
    """The terms whose sum is the loss: focal (`cls`) and smooth-L1 (`box`), for each head."""
    fam_cls, fam_box = _head_loss(outputs.fam, targets, config, refined=False)
    odm_cls, odm_box = _head_loss(outputs.odm, targets, config, refined=True)
    return {"fam_cls": fam_cls, "fam_box": fam_box, "odm_cls": odm_cls, "odm_box": odm_box}


def _assignment(anchors: Array, targets: Targets, config: S2ANetConfig) -> Array:
    assigned = assign_boxes(
        anchors,
        targets.boxes,
        targets.valid,
        constant_factor=config.constant_factor if config.max_iou_hq else jnp.inf,
        positive_share=config.positive_share,
    )
    if targets.ignored is None:
        return assigned
    return ignore_inside(assigned, anchors[:, :2], targets.boxes, targets.ignored)


def _head_loss(
    head: HeadOutput, targets: Targets, config: S2ANetConfig, *, refined: bool
) -> tuple[Array, Array]:
    assigned = jax.vmap(partial(_assignment, config=config))(head.anchors, targets)
    positive, index = assigned >= 0, jnp.maximum(assigned, 0)
    count = jnp.maximum(positive.sum(axis=1), 1).sum()

    # The others aim at their own anchor: a padding box would put NaN in the gradient.
    boxes = jnp.take_along_axis(targets.boxes, index[..., None], axis=1)
    boxes = jnp.where(positive[..., None], boxes, head.anchors)
    iou = paired_rotated_iou(decode_deltas(head.anchors, head.deltas), boxes)
    box = config.box_loss_weight * _box_loss(head, boxes, iou, config, refined=refined)

    labels = jnp.where(positive, jnp.take_along_axis(targets.labels, index, axis=1), -1)
    one_hot = jax.nn.one_hot(labels, head.logits.shape[-1])
    if refined and config.iou_scores:
        focal = _quality_focal_loss(head.logits, one_hot * jax.lax.stop_gradient(iou)[..., None])
    else:
        focal = optax.sigmoid_focal_loss(head.logits, one_hot, alpha=0.25, gamma=2)
    return focal.sum(-1).sum(where=assigned != IGNORED) / count, box.sum(where=positive) / count


def _box_loss(
    head: HeadOutput, boxes: Array, iou: Array, config: S2ANetConfig, *, refined: bool
) -> Array:
    """[B, A]: how far each prediction is from its box."""
    deltas, wanted = head.deltas, encode_deltas(head.anchors, boxes)
    if config.smooth_angles:
        if not refined:  # near a square, IoU's gradient through the stretch has no bound
            return _smooth_l1(deltas_to_stretch(deltas), deltas_to_stretch(wanted))
        wanted = least_turn(wanted, head.anchors)
    loss = _smooth_l1(deltas, wanted)
    return loss + config.iou_loss_weight * (1 - iou) if config.iou_loss_weight else loss


def _smooth_l1(found: Array, wanted: Array) -> Array:
    return optax.huber_loss(found, wanted, delta=_SMOOTH_L1_KNEE).sum(-1) / _SMOOTH_L1_KNEE


def _quality_focal_loss(logits: Array, wanted: Array) -> Array:
    """Focal loss for targets between 0 and 1 (Li et al., 2020)."""
    error = jax.nn.sigmoid(logits) - wanted
    return error**2 * optax.sigmoid_binary_cross_entropy(logits, wanted)
