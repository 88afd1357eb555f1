"""One optimiser step, as a pure function."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from rs_core.training.config import TrainConfig
from rs_core.training.optimizer import (
    descent_direction,
    learning_rate,
    parameter_groups,
    rate_factor,
)
from rs_core.training.task import Batch, Loss, Task
from rs_core.weights.porting import Variables

type Params = dict[str, Array]  # by path, such as "backbone/stem1/kernel"


class TrainState(NamedTuple):
    """With the step, this is all that a run needs to go on."""

    variables: Variables
    optimizer: dict[str, Any]  # by parameter group


def initial_state(variables: Variables, config: TrainConfig) -> TrainState:
    params = flatten_dict(variables["params"], sep="/")
    optimizer = {
        group: descent_direction(config).init({path: params[path] for path in paths})
        for group, paths in parameter_groups(config, list(params)).items()
    }
    return TrainState(variables, optimizer)


@dataclass(frozen=True, eq=False)
class TrainStep:
    """The update, to be jitted with `thawed` static. It runs on however its inputs are sharded."""

    task: Task
    config: TrainConfig
    total_steps: int
    passes: int = 1

    def __call__(
        self, state: TrainState, batch: Batch, step: Array, thawed: bool = True
    ) -> tuple[TrainState, dict[str, Array]]:
        """Returns the next state and scalars to log. A non-finite step changes nothing."""
        params = flatten_dict(state.variables["params"], sep="/")
        trained = {
            group: {path: params[path] for path in paths}
            for group, paths in parameter_groups(self.config, list(params)).items()
            if thawed or group == "early"
        }
        key = jax.random.fold_in(jax.random.key(self.config.seed), step)
        gradients, loss = self._accumulate(trained, state.variables, batch, key)

        norm = optax.tree.norm(gradients)
        gradients = optax.tree.scale(jnp.minimum(1, self.config.clip_norm / norm), gradients)
        rate = learning_rate(self.config, self.total_steps, step)
        optimizer = dict(state.optimizer)
        for group, weights in trained.items():
            direction, optimizer[group] = descent_direction(self.config).update(
                gradients[group], optimizer[group], weights
            )
            for path, weight in weights.items():
                params[path] = weight - rate * rate_factor(self.config, path) * direction[path]

        variables = {"params": unflatten_dict(params, sep="/"), "batch_stats": loss.batch_stats}
        total = sum(loss.terms.values())
        finite = jnp.isfinite(total + norm)
        scalars = {"loss": total, **loss.terms, "gradient_norm": norm, "rate": rate}
        state = optax.tree.where(finite, TrainState(variables, optimizer), state)
        return state, {**scalars, "skipped": ~finite}

    def _gradients(
        self, trained: dict[str, Params], variables: Variables, batch: Batch, key: Array
    ) -> tuple[dict[str, Params], Loss]:
        """Differentiates `trained` alone, so that a frozen backbone has no backward pass."""

        def objective(trained: dict[str, Params]) -> tuple[Array, Loss]:
            params = flatten_dict(variables["params"], sep="/")
            for weights in trained.values():
                params |= weights
            loss = self.task.loss(variables | {"params": unflatten_dict(params, "/")}, batch, key)
            return jnp.asarray(sum(loss.terms.values())), loss

        return jax.grad(objective, has_aux=True)(trained)

    def _accumulate(
        self, trained: dict[str, Params], variables: Variables, batch: Batch, key: Array
    ) -> tuple[dict[str, Params], Loss]:
        """The mean over the passes."""
        if self.passes == 1:
            return self._gradients(trained, variables, batch, key)

        def one_pass(carry: Any, inputs: tuple[Batch, Array]) -> tuple[Any, dict[str, Array]]:
            mean, stats = carry
            gradients, loss = self._gradients(trained, variables | {"batch_stats": stats}, *inputs)
            mean = optax.tree.add_scale(mean, 1 / self.passes, gradients)
            return (mean, loss.batch_stats), loss.terms

        # Each pass takes every n-th example, so that none has to leave its device.
        parts = jax.tree.map(
            lambda x: x.reshape(-1, self.passes, *x.shape[1:]).swapaxes(0, 1), batch
        )
        start = optax.tree.zeros_like(trained), variables["batch_stats"]
        keys = jax.random.split(key, self.passes)
        (gradients, stats), terms = jax.lax.scan(one_pass, start, (parts, keys))
        return gradients, Loss(jax.tree.map(jnp.mean, terms), stats)
