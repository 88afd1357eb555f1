"""What can be shown of GPUs and TPUs without one."""

import re
from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import models, workloads
from rs_core.hardware import traced_for
from rs_core.training.step import TrainStep, initial_state
from rs_jax.schema import load_config
from s2a_jax.model import S2ANet
from s2a_jax.task import DetectionTask
from tacmt_jax.bert import BertShape
from tacmt_jax.model import TACMT
from tacmt_jax.task import GroundingTask
from tests.product.conftest import TINY_DETECTOR, TINY_GROUNDER


def detection(dtype):
    config = load_config("demo_detection", [*TINY_DETECTOR, "augment.zoom=1.2"])
    task = DetectionTask(S2ANet(config.model, workloads.CLASSES), config.augment, dtype)
    image = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    batch = models.detection_batch(image, *workloads.scene(5, size=64), 2)
    return task, config.train, models.detector_weights(task.model), batch


def grounding(dtype):
    config = load_config("demo_grounding", [*TINY_GROUNDER, "model.dropout=0.1"])
    task = GroundingTask(TACMT(config.model, BertShape(999, 16, 1, 2, 16)), config.augment, dtype)
    return task, config.train, models.grounder_weights(task.model), models.grounding_batch(128, 2)


@pytest.mark.parametrize(("ours", "xlas"), [("gpu", "cuda"), ("tpu", "tpu")])
@pytest.mark.parametrize("make", [detection, grounding])
def test_steps_lower_in_bfloat16_with_no_call_to_the_host(make, ours, xlas):
    task, config, variables, batch = make(jnp.bfloat16)
    state = jax.eval_shape(lambda: initial_state(variables, config))
    with traced_for(ours):
        step = TrainStep(task, config, 10).compiled().trace(state, batch, np.int32(0), True)
        for traced in (step, jax.jit(task.predict).trace(variables, batch)):
            text = traced.lower(lowering_platforms=(xlas,)).as_text()
            assert not re.search(r"callback|stablehlo\.(infeed|outfeed|send|recv)", text)
            assert set(re.findall(r"stablehlo\.convolution.*x(\w+)>$", text, re.M)) == {"bf16"}


@pytest.mark.slow
@pytest.mark.parametrize("make", [detection, grounding])
def test_rematerialising_changes_no_result(make):
    task, config, variables, batch = make(jnp.float32)
    results, sizes = [], []
    for remat in (False, True):
        recipe = replace(config, remat=remat, optimizer="sgd", warmup_steps=0)
        inputs = initial_state(variables, recipe), batch, np.int32(0)
        traced = jax.jit(TrainStep(task, recipe, 10).__call__).trace(*inputs)
        sizes.append(str(traced.jaxpr).count("conv_general_dilated"))
        results.append(traced.lower().compile()(*inputs))
    assert sizes[1] > sizes[0]
    chex.assert_trees_all_close(*results, rtol=1e-3, atol=1e-5)
