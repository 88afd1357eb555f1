"""Detection as the trainer sees it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from input_pipeline.augment import DetectionAugment, augment_tile
from rs_core.layers.resnet import normalise
from rs_core.ops import rotated_iou
from rs_core.training.task import Batch, Loss
from rs_core.weights.porting import Variables
from rs_core.weights.resnet import with_pretrained_backbone
from s2a_jax.anchors import trusted_levels
from s2a_jax.decode import MIN_SCORE_FOR_AP, NMS_IOU, PaddedDetections, decode_detections
from s2a_jax.loss import Targets, detection_loss
from s2a_jax.metrics import APKind, average_precision, class_curves, match_detections
from s2a_jax.model import S2ANet


@dataclass(frozen=True)
class DetectionTask:
    """A batch holds `image` [B, S, S, 3] uint8, `size` [B, 2], and each object's `boxes`
    [B, G, 5], `labels`, `difficult` and `valid` [B, G]. Images lie at the canvas's top left."""

    model: S2ANet
    augment: DetectionAugment = field(default_factory=DetectionAugment)
    dtype: DTypeLike = jnp.float32
    tile_size: int | None = None  # that it was trained on, if known
    # Not the 11-point figure, which jumps by several points as recall crosses a tenth.
    score_name: ClassVar[str] = "all-point mAP"

    def init(self, key: Array) -> Variables:
        images = jax.ShapeDtypeStruct((1, 128, 128, 3), jnp.float32)
        return dict(self.model.lazy_init(key, images))

    def with_pretrained(self, variables: Variables) -> Variables:
        return with_pretrained_backbone(variables, self.model.config.backbone)

    def loss(self, variables: Variables, batch: Batch, key: Array) -> Loss:
        keys = jax.random.split(key, len(batch["image"]))
        view = jax.vmap(partial(augment_tile, config=self.augment))(
            keys, _pixels(batch), batch["size"], batch["boxes"], batch["valid"]
        )
        outputs, updated = self.model.apply(
            variables, view.image.astype(self.dtype), train=True, mutable="batch_stats"
        )
        ignored = view.cut if self.augment.ignore_cut else None
        targets = Targets(view.boxes, batch["labels"], view.whole, ignored)
        return Loss(detection_loss(outputs, targets, self.model.config), updated["batch_stats"])

    def predict(
        self,
        variables: Variables,
        batch: Batch,
        min_score: float | Array = MIN_SCORE_FOR_AP,
        nms_iou: float | Array = NMS_IOU,
    ) -> PaddedDetections:
        outputs: Any = self.model.apply(variables, _pixels(batch).astype(self.dtype))
        canvas, config = batch["image"].shape[1:3], self.model.config
        levels = trusted_levels(max(canvas), self.augment.crop or self.tile_size)
        return decode_detections(
            outputs,
            canvas,
            batch["size"],
            config,
            min_score=min_score,
            nms_iou=nms_iou,
            levels=levels,
        )

    def metrics(self, examples: Iterable[tuple[Batch, Any]]) -> dict[str, float]:
        """DOTA's 11-point mAP, and that of the whole curves, over tiles."""
        matched, counts = [], np.zeros(self.model.num_classes, int)
        for tile, found in examples:
            real, kept = tile["valid"], np.asarray(found.valid)
            iou = _overlaps(np.asarray(found.boxes), kept.sum(), tile["boxes"])[:, real]
            truth, difficult = tile["labels"][real], tile["difficult"][real]
            scores, labels = found.scores[kept], found.labels[kept]
            matched.append(
                (scores, labels, match_detections(iou, scores, labels, truth, difficult))
            )
            counts += np.bincount(truth[~difficult], minlength=len(counts))
        scores, labels, outcomes = (np.concatenate(parts) for parts in zip(*matched, strict=True))
        curves = class_curves(scores, labels, outcomes, counts).values()

        def mean(kind: APKind) -> float:
            return sum(average_precision(curve, kind) for curve in curves) / max(len(curves), 1)

        return {"mAP": mean("11-point"), self.score_name: mean("area")}


def _pixels(batch: Batch) -> Array:
    """The normalised images, zero on the padding."""
    return normalise(batch["image"], jnp.pad(batch["size"][:, ::-1], ((0, 0), (2, 0))))


def _overlaps(boxes: np.ndarray, count: int, truths: np.ndarray) -> np.ndarray:
    """The IoU of the first `count` boxes, in a few shapes so that it is rarely compiled."""
    rows = 256
    while rows < count:
        rows *= 4
    return np.asarray(rotated_iou(boxes[:rows], truths))[:count]
