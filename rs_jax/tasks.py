"""The task, model included, that a run's files describe."""

from rs_core.training.devices import compute_dtype
from rs_jax.runs import Manifest
from rs_jax.schema import DetectionConfig, GroundingConfig
from s2a_jax.model import S2ANet
from s2a_jax.task import DetectionTask
from tacmt_jax.model import TACMT
from tacmt_jax.task import GroundingTask
from tacmt_jax.text import Text


def detection_task(config: DetectionConfig, manifest: Manifest) -> DetectionTask:
    model = S2ANet(config.model, len(manifest.class_names))
    dtype = compute_dtype(config.train.precision)
    return DetectionTask(model, config.augment, dtype, config.data.tile_size)


def grounding_task(config: GroundingConfig, text: Text) -> GroundingTask:
    model = TACMT(config.model, text.bert)
    return GroundingTask(model, config.augment, compute_dtype(config.train.precision))
