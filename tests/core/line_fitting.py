"""A task small enough to test the trainer with: a line, with BatchNorm and noise as options."""

from dataclasses import dataclass
from itertools import count

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rs_core.layers.conv import ConvNorm
from rs_core.training.hosts import own_rows
from rs_core.training.loop import TrainingData
from rs_core.training.task import Loss


class Line(nn.Module):
    @nn.compact
    def __call__(self, x, train=False):
        x = ConvNorm(4, 1, name="body")(x[:, None, None], train=train)
        return nn.Dense(1, name="head")(x)[:, 0, 0, 0]


@dataclass(frozen=True)
class LineTask:
    batch_norm: bool = True
    noise: float = 0.1
    score_name = "fit"

    def init(self, key):
        return Line().init(key, jnp.zeros((1, 3)))

    def loss(self, variables, batch, key):
        x = batch["x"] + self.noise * jax.random.normal(key, batch["x"].shape)
        y, updated = Line().apply(variables, x, self.batch_norm, mutable="batch_stats")
        return Loss({"squares": jnp.mean((y - batch["y"]) ** 2)}, updated["batch_stats"])

    def predict(self, variables, batch):
        return Line().apply(variables, batch["x"])

    def metrics(self, examples):
        errors = [float(example["y"] - y) ** 2 for example, y in examples]
        return {"fit": -float(np.mean(errors)), "examples": len(errors)}


def line_batch(step, size=8):
    x = np.random.default_rng(step).normal(size=(size, 3)).astype(np.float32)
    return {"x": x, "y": x @ np.float32([1, -2, 0.5])}


def line_data(make_batch=line_batch):
    def validation(size):
        return [own(line_batch(999, size) | {"present": np.arange(size) < 3})]

    def own(batch):
        return {name: part[own_rows(len(part))] for name, part in batch.items()}

    return TrainingData(32, lambda start: map(own, map(make_batch, count(start))), validation)
