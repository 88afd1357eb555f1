"""From the network's outputs to detections."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rs_core.ops import decode_deltas, multiclass_rotated_nms
from s2a_jax.anchors import STRIDES, cells_on_image, level_shapes
from s2a_jax.config import S2ANetConfig
from s2a_jax.heads import Outputs

MIN_SCORE = 0.3
MIN_SCORE_FOR_AP = 0.05
NMS_IOU = 0.1


class PaddedDetections(NamedTuple):
    """A batch's detections, best first, padded to K in each image."""

    boxes: Array  # [B, K, 5]
    scores: Array  # [B, K]
    labels: Array  # [B, K]
    valid: Array  # [B, K]
    cut: Array  # [B]: candidates that passed the threshold, but not one of the caps


def decode_detections(
    outputs: Outputs,
    canvas: tuple[int, int],
    sizes: Array,
    config: S2ANetConfig,
    *,
    min_score: float | Array = MIN_SCORE_FOR_AP,
    nms_iou: float | Array = NMS_IOU,
    levels: int = len(STRIDES),
) -> PaddedDetections:
    """Thresholds, decodes and suppresses, class by class.

    Args:
        canvas: The (height, width) that the network saw.
        sizes: [B, 2], the (height, width) of each image, which lies at the canvas's top left.
        levels: How many are decoded, from the finest.
    """
    level_sizes = [rows * columns for rows, columns in level_shapes(*canvas)]

    def decode_image(outputs: Outputs, size: Array) -> PaddedDetections:
        scores = jax.nn.sigmoid(outputs.odm.logits)
        passed = (scores > min_score) & cells_on_image(outputs.fam.anchors, size)[:, None]
        passed &= np.arange(len(scores))[:, None] < sum(level_sizes[:levels])
        boxes = clip_centres(decode_deltas(outputs.odm.anchors, outputs.odm.deltas), size)

        cells = _best_cells((scores * passed).max(axis=1), level_sizes, config.cells_per_level)
        boxes, scores = boxes[cells], scores[cells]
        kept = multiclass_rotated_nms(boxes, scores, nms_iou, valid=passed[cells])
        room = min(config.max_detections or len(cells), scores.size)
        best, index = jax.lax.top_k(jnp.where(kept, scores, -1).ravel(), room)
        cell, labels = jnp.divmod(index, scores.shape[1])
        cut = passed.sum() - passed[cells].sum() + jnp.maximum(kept.sum() - room, 0)
        return PaddedDetections(boxes[cell], jnp.maximum(best, 0), labels, best >= 0, cut)

    return jax.vmap(decode_image)(outputs, sizes)


def clip_centres(boxes: Array, size: Array) -> Array:
    """Moves the centres of [..., 5] boxes onto an image of (height, width) `size`."""
    return jnp.concatenate([jnp.clip(boxes[..., :2], 0, size[::-1] - 1), boxes[..., 2:]], axis=-1)


def _best_cells(scores: Array, level_sizes: list[int], most: int | None) -> Array:
    """The indices of each level's `most` best cells."""
    cells = []
    for end, size in zip(np.cumsum(level_sizes), level_sizes, strict=True):
        if most is None or size <= most:
            cells.append(jnp.arange(end - size, end))
        else:
            cells.append(end - size + jax.lax.top_k(scores[end - size : end], most)[1])
    return jnp.concatenate(cells)
