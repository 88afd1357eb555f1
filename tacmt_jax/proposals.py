"""A box from every token, so that selection compares objects and not cells. Our addition.

Boxes are (cx, cy, w, h), in fractions of the canvas.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rs_core.ops import cxcywh_to_xyxy, paired_iou
from tacmt_jax.blocks import tokens_at

_VOTERS = 32
_MIDDLING_AREA = 0.01


def proposed_boxes(changes: Array, anchors: np.ndarray) -> Array:
    """[B, N, 4] boxes from [N, 4] anchors, whose centres move in steps of their own size."""
    centres = anchors[:, :2] + changes[..., :2] * anchors[:, 2:]
    sizes = jax.nn.sigmoid(changes[..., 2:] + jax.scipy.special.logit(anchors[:, 2:]))
    return jnp.concatenate([centres, sizes], axis=-1)


def places_of(proposals: Array) -> Array:
    """What phrases rank [..., 4] boxes by: x, y, distance from the middle, and log area."""
    x, y, w, h = jnp.unstack(jax.lax.stop_gradient(proposals), axis=-1)
    size = jnp.log(w * h / _MIDDLING_AREA + 1e-6) / 6  # to about the range of the others
    return jnp.stack([x - 0.5, y - 0.5, jnp.hypot(x - 0.5, y - 0.5), size], axis=-1)


def best_supported(scores: Array, proposals: Array) -> Array:
    """The [B, P] token whose box most probability agrees with, from [B, P, N] logits.

    A large object shares its probability among many tokens, so the likeliest alone favours specks.
    """
    chances, tokens = jax.lax.top_k(jax.nn.softmax(scores), min(_VOTERS, scores.shape[-1]))
    boxes = cxcywh_to_xyxy(tokens_at(proposals, tokens))
    agreement = paired_iou(boxes[..., None, :], boxes[..., None, :, :])
    best = (agreement * chances[..., None, :]).sum(axis=-1).argmax(axis=-1, keepdims=True)
    return jnp.take_along_axis(tokens, best, axis=-1)[..., 0]
