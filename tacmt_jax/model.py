"""The whole network."""

from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rs_core.layers.remat import recomputed
from rs_core.layers.resnet import ResNet
from tacmt_jax.bert import Bert, BertShape
from tacmt_jax.blocks import linear
from tacmt_jax.config import RELEASED_WORDS, TACMTConfig
from tacmt_jax.cross_modal import CrossModalEncoder
from tacmt_jax.decoder import Decoder, OnDemand, tokens_read
from tacmt_jax.fusion import CrossScaleFusion
from tacmt_jax.selection import QuerySelection, Selection


class Outputs(NamedTuple):
    boxes: Array  # [B, P, layers, 4] as (cx, cy, w, h), in fractions of the canvas
    selection: Selection


class TACMT(nn.Module):
    """Answers P phrases about each of B images, looking at each image once.

    It computes in the images' type. Outside training, an answer depends on its own image and
    phrase alone: not on the batch, nor on how far the phrase is padded.
    """

    config: TACMTConfig
    bert_shape: BertShape

    def setup(self) -> None:
        self.backbone = ResNet(self.config.backbone)
        self.fusion = CrossScaleFusion(self.config)
        self.bert = Bert(self.bert_shape, self.config.text.dropout)

    def __call__(
        self, images: Array, tokens: Array, *, train: bool = False, hint: Array | None = None
    ) -> Outputs:
        """Normalised [B, S, S, 3] images and [B, P, T] token ids, padded with 0."""
        return self.ground(self.look(images, train=train), tokens, train=train, hint=hint)

    def look(self, images: Array, *, train: bool = False) -> list[Array]:
        """The three fused maps, which serve any number of phrases."""
        return self.fusion(self.backbone(images, train=train)[1:], train=train)

    @nn.compact
    def ground(
        self, levels: list[Array], tokens: Array, *, train: bool = False, hint: Array | None = None
    ) -> Outputs:
        """Answers phrases from `look`'s maps. With the selection loss, `hint` is the true boxes."""
        config, mask = self.config, tokens != 0
        last = self.bert(tokens, mask, train=train, dtype=levels[0].dtype)[-4:]
        words = linear(jnp.stack(last).mean(axis=0), config.width, "word_proj")
        enhanced = [
            _enhanced(CrossModalEncoder(config, name=f"cross_modal{i}"), level, words, mask, train)
            for i, level in enumerate(levels)
            if i or not config.coarse_text
        ]
        if config.coarse_text:
            enhanced.insert(0, enhanced[0].repeat(2, axis=2).repeat(2, axis=3))
        if config.released:
            mask = mask | (jnp.arange(tokens.shape[-1]) < RELEASED_WORDS)
        selection = QuerySelection(config, name="selection")(levels, enhanced, words, mask, hint)
        boxes = Decoder(config, name="decoder")(
            selection.query, selection.box, (enhanced, levels), words, mask, train=train
        )
        return Outputs(boxes, selection)


def _enhanced(
    encoder: CrossModalEncoder, level: Array, words: Array, mask: Array, train: bool
) -> Any:
    """VL. Where only the decoder reads it, and reads little of it, just those tokens are made."""
    config, (rows, columns) = encoder.config, level.shape[1:3]
    read_whole = config.selection_loss or config.coarse_text or not config.released
    if train or read_whole or 2 * tokens_read(config) > rows * columns:
        return recomputed(encoder, level, words, mask, train=train)
    return OnDemand(rows, columns, partial(encoder, level, words, mask))
