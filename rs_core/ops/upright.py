"""Upright boxes: their two forms, IoU and generalised IoU."""

import jax.numpy as jnp
from jax import Array


def cxcywh_to_xyxy(boxes: Array) -> Array:
    """[..., 4] centres and sizes to corners."""
    centre, half = boxes[..., :2], boxes[..., 2:] / 2
    return jnp.concatenate([centre - half, centre + half], axis=-1)


def xyxy_to_cxcywh(boxes: Array) -> Array:
    """[..., 4] corners to centres and sizes."""
    low, high = boxes[..., :2], boxes[..., 2:]
    return jnp.concatenate([(low + high) / 2, high - low], axis=-1)


def _area(low: Array, high: Array) -> Array:
    sides = jnp.maximum(high - low, 0)
    return sides[..., 0] * sides[..., 1]


def _share(part: Array, whole: Array) -> Array:
    return part / jnp.where(whole > 0, whole, 1)


def _shared_and_union(a: Array, b: Array) -> tuple[Array, Array]:
    shared = _area(jnp.maximum(a[..., :2], b[..., :2]), jnp.minimum(a[..., 2:], b[..., 2:]))
    return shared, _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - shared


def paired_iou(a: Array, b: Array) -> Array:
    """The IoU of [..., 4] xyxy boxes, pair by pair. Shapes broadcast. No area gives 0."""
    return _share(*_shared_and_union(a, b))


def paired_giou(a: Array, b: Array) -> Array:
    """IoU less the empty share of the pair's hull, in [-1, 1] (Rezatofighi et al., 2019)."""
    shared, union = _shared_and_union(a, b)
    hull = _area(jnp.minimum(a[..., :2], b[..., :2]), jnp.maximum(a[..., 2:], b[..., 2:]))
    return _share(shared, union) - _share(hull - union, hull)
