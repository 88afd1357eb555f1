"""The learning rate, and which parameters are updated how."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

import jax.numpy as jnp
import optax
from jax import Array

from rs_core.errors import UserError
from rs_core.training.config import TrainConfig
from rs_core.training.muon import scale_by_muon


def learning_rate(config: TrainConfig, total_steps: int, step: Array) -> Array:
    """The rate at `step`, counted from 0."""
    peak = config.rate * config.batch_size / (config.rate_batch or config.batch_size)
    if config.schedule == "cosine":
        rate = optax.cosine_decay_schedule(peak, total_steps)(step)
    else:
        ends = jnp.array([config.step_of(epoch, total_steps) for epoch in config.drop_epochs])
        rate = peak * 0.1 ** (step >= ends).sum()
    warmup = config.warmup_steps + config.step_of(config.warmup_epochs, total_steps)
    if warmup:
        rate *= optax.linear_schedule(config.warmup_from, 1.0, warmup)(step)
    return jnp.asarray(rate)


def descent_direction(config: TrainConfig) -> optax.GradientTransformation:
    """From clipped gradients to what the rate multiplies, in PyTorch's order of operations."""
    decay = optax.add_decayed_weights(config.weight_decay)
    if config.optimizer == "sgd":
        return optax.chain(decay, optax.trace(0.9))
    scale = scale_by_muon() if config.optimizer == "muon" else optax.scale_by_adam()
    return optax.chain(scale, decay)


def parameter_groups(config: TrainConfig, paths: Sequence[str]) -> dict[str, list[str]]:
    """The parameters trained from the start (`early`) and after the thaw (`late`), if any."""
    for pattern in (*config.frozen, *config.frozen_at_first, *config.rate_factors):
        if not any(fnmatchcase(path, pattern) for path in paths):
            parts = ", ".join(sorted({path.split("/")[0] + "/*" for path in paths}))
            raise UserError(f"The pattern '{pattern}' in `train` names no parameter. Try {parts}.")
    groups: dict[str, list[str]] = {}
    for path in paths:
        if not _matches(path, config.frozen):
            group = "late" if _matches(path, config.frozen_at_first) else "early"
            groups.setdefault(group, []).append(path)
    return groups


def rate_factor(config: TrainConfig, path: str) -> float:
    return next((f for pattern, f in config.rate_factors.items() if fnmatchcase(path, pattern)), 1)


def _matches(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)
