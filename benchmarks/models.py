"""Random weights, batches and the training step, with nothing but what an accelerator host has."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rs_core.layers.resnet import normalise
from rs_core.training.config import TrainConfig
from rs_core.training.devices import lay_out
from rs_core.training.step import TrainStep, initial_state
from rs_core.training.task import Batch, Task
from rs_core.weights.porting import Variables
from s2a_jax.model import S2ANet
from tacmt_jax.bert import BertShape
from tacmt_jax.model import TACMT
from tests.random_weights import random_variables

BERT_BASE = BertShape(30522, 768, 12, 12, 3072)
PHRASES = (
    "the tower nearest the pond in the upper left corner",
    "the second tower from the right along the road",
    "the brightest tower at the bottom of the image",
)


def detector_weights(
    model: S2ANet, image: np.ndarray | None = None, dtype: Any = np.float32
) -> Variables:
    """Under which 2,000 candidates in each 1024 x 1024 of `image`, if given, score above 0.05."""
    variables = random_variables(model, np.zeros((1, 128, 128, 3), np.float32))
    heads = variables["params"]["heads"]
    for branch in ("fam_cls", "fam_reg", "odm_cls", "odm_reg"):
        heads[branch]["out"]["kernel"] *= 0.3
        heads[branch]["out"]["bias"][:] = -4.6 if "cls" in branch else 0
    if image is None:
        return variables
    apply: Any = model.apply
    logits = jax.jit(lambda *inputs: apply(*inputs).odm.logits)(
        variables, normalise(jax.device_put(image))[None].astype(dtype)
    )
    passing = np.sort(logits, axis=None)[-2000 * image.size // (3 * 1024**2)]
    heads["odm_cls"]["out"]["bias"] += np.log(0.05 / 0.95) - passing
    return variables


def grounder_weights(model: TACMT) -> Variables:
    return random_variables(model, np.zeros((1, 64, 64, 3), np.float32), np.ones((1, 1, 8), int))


def detection_batch(image: np.ndarray, boxes: np.ndarray, labels: np.ndarray, count: int) -> Batch:
    example = {
        "image": image,
        "size": np.array(image.shape[:2], np.int32),
        "boxes": boxes,
        "labels": labels.astype(np.int32),
        "valid": np.ones(len(boxes), bool),
    }
    return {name: np.stack([part] * count) for name, part in example.items()}


def grounding_batch(side: int, count: int, phrases: int = 1) -> Batch:
    """Phrases of twelve tokens, padded to the authors' forty."""
    rng = np.random.default_rng(0)
    return {
        "image": rng.integers(0, 256, (count, side, side, 3), np.uint8),
        "extent": np.tile(np.array([0, 0, side, side], np.float32), (count, 1)),
        "boxes": np.tile(np.array([50, 60, 90, 110], np.float32), (count, phrases, 1)),
        "tokens": rng.integers(5, 999, (count, phrases, 8, 40), np.int32) * (np.arange(40) < 12),
        "valid": np.ones((count, phrases), bool),
    }


def training_step(
    task: Task, config: TrainConfig, variables: Variables, batch: Batch
) -> Callable[[], Any]:
    """Each call sends the batch, takes the trainer's own step and returns its losses, unawaited."""
    layout = lay_out(config)
    update = TrainStep(task, config, 1000).compiled(layout.passes, layout.replicated)
    state = jax.device_put(initial_state(variables, config), layout.replicated)

    def step() -> dict[str, jax.Array]:
        nonlocal state
        state, scalars = update(state, layout.spread(batch), np.int32(0), True)
        return scalars

    return step
