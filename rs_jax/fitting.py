"""The settings that a config may leave to the data: the images' scale and the run's length."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from input_pipeline.polygons import polygons_to_boxes
from input_pipeline.records import LabelledImage
from rs_core.training.config import TrainConfig
from rs_jax.schema import DetectionConfig
from s2a_jax.anchors import STRIDES

log = logging.getLogger(__name__)
_SCALES = 1 / 8, 2  # enlarging twofold already makes prediction four times the work
_SAMPLED_OBJECTS = 20_000
_VIEWS_PER_ROOT_OBJECT = 500


def with_scale(config: DetectionConfig, images: Sequence[LabelledImage]) -> DetectionConfig:
    """The scale nearest 1 at which most objects are a cell wide, and nearly all fit in a view."""
    if config.data.scale is not None:
        return config
    polygons = np.concatenate([image.polygons for image in images])
    lengths, widths = polygons_to_boxes(polygons[:: 1 + len(polygons) // _SAMPLED_OBJECTS]).T[2:4]
    view = config.augment.crop or config.data.tile_size
    scale = max(min(1, view / np.percentile(lengths, 95)), STRIDES[0] / np.median(widths))
    scale = round(float(np.clip(scale, *_SCALES)), 3)
    log.info(f"From the objects' sizes, data.scale is {scale:g}.")
    return replace(config, data=replace(config.data, scale=scale))


def with_length(config: TrainConfig, objects: int) -> TrainConfig:
    """Four times the objects or phrases take twice the steps."""
    if config.steps or config.epochs:
        return config
    views = _VIEWS_PER_ROOT_OBJECT * math.sqrt(objects)
    return replace(config, steps=100 * math.ceil(views / config.batch_size / 100))
