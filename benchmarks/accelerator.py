"""An accelerator's results against the CPU's, and its speed. It needs no TensorFlow or download."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import models, workloads
from input_pipeline.phrase_augment import GroundingAugment
from rs_core import ops
from rs_core.hardware import traced_for
from rs_core.layers.resnet import normalise
from rs_core.training.config import TrainConfig
from s2a_jax.anchors import grid_anchors, level_shapes
from s2a_jax.assign import assign_boxes
from s2a_jax.config import S2ANetConfig
from s2a_jax.model import S2ANet
from s2a_jax.task import DetectionTask
from tacmt_jax.config import TACMTConfig
from tacmt_jax.model import TACMT
from tacmt_jax.task import GroundingTask

_HQ = S2ANetConfig(max_keys=1024, cells_per_level=2000, max_detections=2000)
_DETECTORS = {"S2ANet": replace(_HQ, sea=False, hqfpn=False, max_iou_hq=False), "HQ-S2ANet": _HQ}
_CALLS = 8  # queued together, as a scene or a training run queues them


class Job(NamedTuple):
    """Each call of `work` sends `examples` from the host, and does not wait."""

    work: Callable[[], Any]
    examples: int


def report(only: str) -> None:
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}\n\n| work | result |\n|---|---|")
    for name, row in _rows():
        if re.search(only, name):
            result = row()
            print(
                f"| {name} | {_rate(result) if isinstance(result, Job) else result} |", flush=True
            )


def _rows() -> Iterator[tuple[str, Callable[[], Job | str]]]:
    yield "check box ops", _check_ops
    yield "check HQ-S2ANet", _check_detector
    yield "check TACMT", _check_grounder
    for name, config in _DETECTORS.items():
        yield f"{name} predict, tiles", partial(detector_job, config, 16, train=False)
        yield f"{name} train, tiles", partial(detector_job, config, 8, train=True)
    for form in ("released", "paper"):
        yield f"TACMT {form} predict, phrases", partial(grounder_job, form, 32, 3, train=False)
    yield "TACMT paper train, phrases", partial(grounder_job, "paper", 20, 1, train=True)


def _rate(job: Job) -> str:
    def seconds(calls: int) -> float:
        start = time.perf_counter()
        jax.device_get([job.work() for _ in range(calls)])
        return time.perf_counter() - start

    first, warm = seconds(1), median(seconds(_CALLS) for _ in range(5))
    rate = job.examples * _CALLS / warm
    return f"{rate:,.0f} a second, {job.examples} at once; first call {first:.0f} s"


def _tile(side: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)


def detector_job(config: S2ANetConfig, count: int, *, train: bool) -> Job:
    task = DetectionTask(S2ANet(config, workloads.CLASSES), dtype=jnp.bfloat16)
    variables = jax.device_put(
        models.detector_weights(task.model, None if train else _tile(1024), jnp.bfloat16)
    )
    batch = models.detection_batch(_tile(1024), *workloads.scene(100), count)
    if not train:
        return Job(partial(jax.jit(task.predict), variables, batch), count)
    frozen = "backbone/stem*", "backbone/layer1_*"
    recipe = TrainConfig(batch_size=count, optimizer="sgd", frozen=frozen)
    return Job(models.training_step(task, recipe, variables, batch), count)


def grounder_job(form: Any, images: int, phrases: int, *, train: bool) -> Job:
    model = TACMT(TACMTConfig(variant=form), models.BERT_BASE)
    task = GroundingTask(model, GroundingAugment(shrink_to=(0.75, 1.0)), jnp.bfloat16)
    variables = jax.device_put(models.grounder_weights(model))
    batch = models.grounding_batch(512, images, phrases)
    if not train:
        return Job(partial(jax.jit(task.predict), variables, batch), images * phrases)
    recipe = TrainConfig(batch_size=images)
    return Job(models.training_step(task, recipe, variables, batch), images * phrases)


def _on_cpu(function: Callable[..., Any], *inputs: Any) -> Any:
    with traced_for("cpu"):
        return jax.device_get(jax.jit(function)(*jax.device_put(inputs, jax.devices("cpu")[0])))


def _check_ops() -> str:
    def run(boxes: Any, scores: Any, objects: Any) -> Any:
        anchors, valid = jnp.asarray(grid_anchors(level_shapes(1024, 1024))), objects[:, 2] > 0
        assigned = assign_boxes(anchors, objects, valid)
        return ops.rotated_iou(boxes, objects), ops.rotated_nms(boxes, scores), assigned

    inputs = *workloads.clustered(20000), workloads.scene(500)[0]
    iou, kept, assigned = zip(
        jax.device_get(jax.jit(run)(*inputs)), _on_cpu(run, *inputs), strict=True
    )
    return (
        f"IoU within {np.abs(np.subtract(*iou)).max():.0e}; NMS differs in "
        f"{np.not_equal(*kept).sum()} of 20,000, and assignment in "
        f"{np.not_equal(*assigned).sum()} of 21,824"
    )


def _errors(run: Callable[..., Any], *inputs: Any) -> str:
    """The relative error of `run(dtype, *inputs)` against the CPU's float32."""
    expected, errors = _on_cpu(partial(run, jnp.float32), *inputs), []
    for dtype, precision in ((jnp.float32, "highest"), (jnp.bfloat16, "default")):
        with jax.default_matmul_precision(precision):
            error = np.asarray(jax.jit(partial(run, dtype))(*inputs)) - expected
        errors.append(f"{np.linalg.norm(error) / np.linalg.norm(expected):.0e} in {dtype.dtype}")
    return "relative error " + ", ".join(errors)


def _check_detector() -> str:
    model = S2ANet(_HQ, workloads.CLASSES)

    def deltas(dtype: Any, variables: Any, image: Any) -> Any:
        outputs: Any = model.apply(variables, normalise(image)[None].astype(dtype))
        return outputs.odm.deltas

    return _errors(deltas, models.detector_weights(model), _tile(512))


def _check_grounder() -> str:
    model = TACMT(TACMTConfig(), models.BERT_BASE)

    def token_scores(dtype: Any, variables: Any, batch: Any) -> Any:
        images = normalise(batch["image"]).astype(dtype)
        outputs: Any = model.apply(variables, images, batch["tokens"][:, :, 0])
        return outputs.selection.scores

    return _errors(token_scores, models.grounder_weights(model), models.grounding_batch(512, 1))
