"""Text-aware query selection: the token, and its anchor, that the decoder starts from."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rs_core.layers.norm import layer_norm
from tacmt_jax.blocks import box_head, cell_centres, linear
from tacmt_jax.config import TACMTConfig
from tacmt_jax.proposals import best_supported, places_of, proposed_boxes

type Shapes = Sequence[tuple[int, int]]

_ANCHOR_SIDES = (0.05, 0.1, 0.2)
_BORDER = 0.01
_LOOKS_GAIN = 2.0
_POSITION_GAIN = 8.0  # lets "leftmost" outweigh appearance without very large weights


class Selection(NamedTuple):
    scores: Array  # [B, P, N], over the tokens of all levels
    token: Array  # [B, P]
    query: Array  # [B, P, C]
    box: Array  # [B, P, 4] as (cx, cy, w, h), in fractions of the canvas
    proposals: Array | None = None  # [B, N, 4], every token's box, where the model makes them
    looks: Array | None = None  # [B, P, N] log-chances that a token could be meant, likewise


def token_anchors(shapes: Shapes) -> np.ndarray:
    """[N, 4] as (cx, cy, w, h): a square on each cell, larger on coarser levels."""
    levels = [
        np.pad(cell_centres(*shape), ((0, 0), (0, 2)), constant_values=side)
        for shape, side in zip(shapes, _ANCHOR_SIDES, strict=True)
    ]
    return np.concatenate(levels)


def anchor_logits(shapes: Shapes, *, released: bool) -> np.ndarray:
    """[N, 4]. The release swaps x and y, and marks anchors on the border with infinity."""
    anchors = token_anchors(shapes)
    if not released:
        anchors = np.clip(anchors, 1e-5, 1 - 1e-5)
        return np.log(anchors / (1 - anchors))
    aspect = np.concatenate([np.full(rows * columns, rows / columns) for rows, columns in shapes])
    anchors[:, :2] = np.stack([anchors[:, 1] * aspect, anchors[:, 0] / aspect], axis=-1)
    valid = ((anchors > _BORDER) & (anchors < 1 - _BORDER)).all(axis=-1, keepdims=True)
    anchors = np.where(valid, anchors, 0.5)
    return np.where(valid, np.log(anchors / (1 - anchors)), np.inf)


def selection_target(shapes: Shapes, boxes: Array) -> Array:
    """[..., N] log-probabilities of where a search for [..., 4] boxes should start.

    On each level, a Gaussian around the box's centre; levels count by how well their anchor fits.
    """
    centre, size = boxes[..., None, :2], jnp.maximum(boxes[..., None, 2:], 1e-4)
    levels = []
    for (rows, columns), side in zip(shapes, _ANCHOR_SIDES, strict=True):
        spread = jnp.maximum(size / 6, 0.4 / np.array([columns, rows], np.float32))
        near = -0.5 * (((cell_centres(rows, columns) - centre) / spread) ** 2).sum(axis=-1)
        fit = -2 * jnp.log(size / side).mean(axis=-1) ** 2
        levels.append(jax.nn.log_softmax(near) + fit)
    return jax.nn.log_softmax(jnp.concatenate(levels, axis=-1))


def _tokens(levels: Sequence[Array]) -> Array:
    """[..., H, W, C] maps as [..., N, C]."""
    return jnp.concatenate([x.reshape(*x.shape[:-3], -1, x.shape[-1]) for x in levels], axis=-2)


class TokenScorer(nn.Module):
    """Scores each token from its looks and its place, weighing both by the phrase."""

    @nn.compact
    def __call__(
        self,
        visual: Array,
        enhanced: Array,
        phrase: Array,
        anchors: np.ndarray,
        proposals: Array | None,
    ) -> tuple[Array, Array]:
        """The [B, P, N] logits for looks and for place.

        Args:
            visual: [B, 1, N, C].
            enhanced: [B, P, N, C].
            phrase: [B, P, C].
        """
        width = visual.shape[-1]
        if proposals is None:
            centred = anchors[:, :2] - 0.5
            place = jnp.asarray(np.column_stack([centred, np.hypot(*centred.T), anchors[:, 2]]))
        else:
            place = places_of(proposals)[:, None]
        phrase = layer_norm(phrase, "norm_phrase")
        hidden = nn.relu(
            linear(visual, width, "visual")
            + linear(enhanced, width, "enhanced")
            + linear(place.astype(visual.dtype), width, "place")
            + linear(phrase, width, "phrase")[..., None, :]
        )
        looks = linear(phrase, width, "looks_weights") * width**-0.5
        where = linear(phrase, place.shape[-1], "place_weights", nn.initializers.zeros)
        scores = jnp.einsum("bpnc,bpc->bpn", hidden, looks, preferred_element_type=jnp.float32)
        if proposals is not None:
            # With a cap on looks, all the clear objects tie, and their places decide.
            scores = jax.nn.log_sigmoid(_LOOKS_GAIN * scores - 2)
        return scores, _POSITION_GAIN * (where[..., None, :] * place).sum(axis=-1)


class QuerySelection(nn.Module):
    config: TACMTConfig

    @nn.compact
    def __call__(
        self,
        levels: Sequence[Array],
        enhanced: Sequence[Array],
        words: Array,
        mask: Array,
        hint: Array | None = None,
    ) -> Selection:
        """Chooses the best token or, given the true [B, P, 4] boxes as `hint`, draws one near them.

        Args:
            levels: V, [B, H, W, C] each.
            enhanced: VL, [B, P, H, W, C] each.
            words: [B, P, T, C], of which those in `mask` count.
        """
        config, shapes = self.config, [(x.shape[1], x.shape[2]) for x in levels]
        logits = anchor_logits(shapes, released=config.released)
        valid = np.isfinite(logits[:, 0])
        visual = _tokens(levels)[:, None] * valid[:, None]

        def start_from(tokens: Array) -> tuple[Array, Array]:
            query = layer_norm(linear(tokens, config.width, "output"), "norm")
            return query, box_head(query, "box_head")

        proposals = None
        if config.proposals:
            queries, changes = start_from(visual[:, 0])
            proposals = proposed_boxes(changes, token_anchors(shapes))

        if config.selection_loss:
            phrase = words.mean(axis=-2, where=mask[..., None])
            scorer = TokenScorer(name="scorer")
            anchors = token_anchors(shapes)
            looks, place = scorer(visual, _tokens(enhanced), phrase, anchors, proposals)
            scores = jnp.where(valid, looks + place, -1e4)
        else:
            tokens = visual if config.released else _tokens(enhanced)
            products = jnp.matmul(
                tokens, words.swapaxes(-1, -2), preferred_element_type=jnp.float32
            )
            scores = products.max(axis=-1, where=mask[..., None, :], initial=-jnp.inf)

        index = scores.argmax(axis=-1) if proposals is None else best_supported(scores, proposals)
        if hint is not None and config.selection_loss:
            near = jnp.where(valid, selection_target(shapes, hint), -jnp.inf)
            index = jax.random.categorical(self.make_rng("dropout"), near)

        def chosen(of_tokens: Array) -> Array:
            return jnp.take_along_axis(of_tokens, index[..., None], axis=1)

        if proposals is not None:
            box = chosen(proposals).clip(0, 1)
            return Selection(scores, index, chosen(queries), box, proposals, looks)
        query, change = start_from(chosen(visual[:, 0]))
        return Selection(scores, index, query, jax.nn.sigmoid(change + jnp.asarray(logits)[index]))
