"""Grounding's scores."""

import jax.numpy as jnp
import numpy as np

from rs_core.ops import paired_iou


def grounding_metrics(boxes: np.ndarray, truths: np.ndarray) -> dict[str, float]:
    """The share of [N, 4] xyxy boxes whose IoU is above 0.5, 0.55, ... 0.9, and the mean IoU."""
    iou = np.asarray(paired_iou(jnp.asarray(boxes), jnp.asarray(truths)))
    levels = (percent / 100 for percent in range(50, 95, 5))
    accuracy = {f"acc@{level}": float((iou > level).mean()) for level in levels}
    return accuracy | {"mean_iou": float(iou.mean())}
