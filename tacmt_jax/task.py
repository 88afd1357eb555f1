"""Grounding as the trainer sees it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from input_pipeline.phrase_augment import GroundingAugment, augment_phrases
from rs_core.layers.resnet import normalise
from rs_core.ops import cxcywh_to_xyxy, xyxy_to_cxcywh
from rs_core.training.task import Batch, Loss
from rs_core.weights.porting import Variables, part_of, with_part
from rs_core.weights.resnet import with_pretrained_backbone
from tacmt_jax.bert_weights import pretrained_bert
from tacmt_jax.loss import grounding_loss, proposal_loss, selection_loss
from tacmt_jax.metrics import grounding_metrics
from tacmt_jax.model import TACMT
from tacmt_jax.rtdetr import with_rtdetr
from tacmt_jax.selection import token_anchors


class Answers(NamedTuple):
    boxes: Array  # [B, P, 4] xyxy, in the canvas's pixels and on the image
    scores: Array  # [B, P]: selection's probability of the tokens on the box, if it was trained


@dataclass(frozen=True)
class GroundingTask:
    """A batch holds `image` [B, S, S, 3] uint8, its `extent` [B, 4] on that canvas, and each
    phrase's `boxes` [B, P, 4], `valid` [B, P] and `tokens` [B, P, 8, T]. Tokens are given under
    each symmetry of the image, and are all 0 where the phrase cannot be restated."""

    model: TACMT
    augment: GroundingAugment = field(default_factory=GroundingAugment)
    dtype: DTypeLike = jnp.float32
    score_name: ClassVar[str] = "acc@0.5"

    def init(self, key: Array) -> Variables:
        images = jax.ShapeDtypeStruct((1, 64, 64, 3), jnp.float32)
        tokens = jax.ShapeDtypeStruct((1, 1, 8), jnp.int32)
        return dict(self.model.lazy_init(key, images, tokens))

    def with_pretrained(self, variables: Variables) -> Variables:
        if name := self.model.config.text.pretrained:
            variables = with_part(
                variables, "bert", pretrained_bert(part_of(variables, "bert"), name)
            )
        if source := self.model.config.rtdetr:
            return with_rtdetr(variables, source)
        return with_pretrained_backbone(variables, self.model.config.backbone)

    def loss(self, variables: Variables, batch: Batch, key: Array) -> Loss:
        view_key, dropout_key = jax.random.split(key)
        valid, side = batch["valid"], batch["image"].shape[1]
        images, boxes, tokens = jax.vmap(partial(augment_phrases, config=self.augment))(
            jax.random.split(view_key, len(valid)),
            _pixels(batch),
            *(batch[name] for name in ("extent", "boxes", "tokens", "valid")),
        )
        targets = xyxy_to_cxcywh(boxes) / side
        outputs, updated = self.model.apply(
            variables,
            images.astype(self.dtype),
            tokens.at[..., 0].max(1),  # a padding phrase still needs one word to attend to
            train=True,
            hint=targets,
            rngs={"dropout": dropout_key},
            mutable="batch_stats",
        )
        terms = grounding_loss(outputs.boxes, targets, valid)
        if self.model.config.proposals:
            terms |= proposal_loss(outputs.selection, _shapes(side), targets, valid)
        elif self.model.config.selection_loss:
            scores = outputs.selection.scores
            terms["selection"] = selection_loss(scores, _shapes(side), targets, valid)
        return Loss(terms, updated["batch_stats"])

    def look(self, variables: Variables, batch: Batch) -> list[Array]:
        """The half of prediction that needs only `image` and `extent`."""
        levels: Any = self.model.apply(variables, _pixels(batch).astype(self.dtype), method="look")
        return levels

    def answer(
        self, variables: Variables, levels: list[Array], extent: Array, tokens: Array
    ) -> Answers:
        """The other half, for [B, P, T] tokens."""
        outputs: Any = self.model.apply(variables, levels, tokens, method="ground")
        side, box = 8 * levels[0].shape[1], outputs.boxes[..., -1, :]
        low, high = (jnp.tile(corner[:, None], 2) for corner in (extent[:, :2], extent[:, 2:]))

        # One object spreads its probability over several tokens: add up those around the box.
        offset = jnp.abs(token_anchors(_shapes(side))[:, :2] - box[..., None, :2])
        near = (offset <= jnp.maximum(box[..., None, 2:] / 2, 16 / side)).all(axis=-1)
        scores = jnp.minimum(jax.nn.softmax(outputs.selection.scores).sum(axis=-1, where=near), 1)
        return Answers(jnp.clip(cxcywh_to_xyxy(box) * side, low, high), scores)

    def predict(self, variables: Variables, batch: Batch) -> Answers:
        levels = self.look(variables, batch)
        return self.answer(variables, levels, batch["extent"], batch["tokens"][:, :, 0])

    def metrics(self, examples: Iterable[tuple[Batch, Answers]]) -> dict[str, float]:
        pairs = [(found.boxes[e["valid"]], e["boxes"][e["valid"]]) for e, found in examples]
        return grounding_metrics(*(np.concatenate(boxes) for boxes in zip(*pairs, strict=True)))


def _shapes(side: int) -> list[tuple[int, int]]:
    return [(side // stride, side // stride) for stride in (8, 16, 32)]


def _pixels(batch: Batch) -> Array:
    return normalise(batch["image"], batch["extent"])
