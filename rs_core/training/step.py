"""One optimiser step, as a pure function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from rs_core.hardware import frugal_compiler_options
from rs_core.layers.remat import rematerialising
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
    """The update. It runs on however its inputs are sharded, and `thawed` is static."""

    task: Task
    config: TrainConfig
    total_steps: int

    def __call__(
        self, state: TrainState, batch: Batch, step: Array, thawed: bool = True
    ) -> tuple[TrainState, dict[str, Array]]:
        """Returns the next state and scalars to log. A non-finite step changes nothing."""
        gradients, loss = self._gradients(state.variables, batch, self._key(step), thawed)
        return self._apply(state, gradients, loss, step)

    def compiled(self, passes: int = 1, sharding: Any = None) -> Callable[..., Any]:
        """The jitted step, which donates its state, averaging `passes` parts of each batch."""
        jit = partial(jax.jit, out_shardings=sharding, compiler_options=frugal_compiler_options())
        if passes == 1:
            return jit(self.__call__, static_argnums=3, donate_argnums=0)

        def one_pass(
            variables: Variables, batch: Batch, step: Array, index: Array, thawed: bool
        ) -> tuple[dict[str, Params], Loss]:
            # Each pass takes every n-th example, so that none has to leave its device.
            part = jax.tree.map(lambda x: x.reshape(-1, passes, *x.shape[1:])[:, index], batch)
            key = jax.random.fold_in(self._key(step), index)
            gradients, loss = self._gradients(variables, part, key, thawed)
            gradients, terms = optax.tree.scale(1 / passes, (gradients, loss.terms))
            return gradients, Loss(terms, loss.batch_stats)

        run_pass = jit(one_pass, static_argnums=4)
        add, apply = jit(optax.tree.add, donate_argnums=0), jit(self._apply, donate_argnums=0)

        # Not a scan: inside a loop, a convolution's gradient is 100 times slower on a CPU.
        def accumulate(state: TrainState, batch: Batch, step: Array, thawed: bool) -> Any:
            variables, total = state.variables, None
            for index in np.arange(passes, dtype=np.int32):
                gradients, loss = run_pass(variables, batch, step, index, thawed)
                variables = variables | {"batch_stats": loss.batch_stats}
                # Waiting for the pass before keeps gradients from piling up in the queue.
                share = gradients, loss.terms
                total = share if total is None else add(jax.block_until_ready(total), share)
            assert total is not None
            return apply(state, total[0], Loss(total[1], variables["batch_stats"]), step)

        return accumulate

    def _key(self, step: Array) -> Array:
        return jax.random.fold_in(jax.random.key(self.config.seed), step)

    def _gradients(
        self, variables: Variables, batch: Batch, key: Array, thawed: bool
    ) -> tuple[dict[str, Params], Loss]:
        """By group, of what is trained alone, so that a frozen backbone has no backward pass."""
        params = flatten_dict(variables["params"], sep="/")

        def objective(trained: dict[str, Params]) -> tuple[Array, Loss]:
            merged = params | {path: w for group in trained.values() for path, w in group.items()}
            loss = self.task.loss(variables | {"params": unflatten_dict(merged, "/")}, batch, key)
            return jnp.asarray(sum(loss.terms.values())), loss

        trained = {
            group: {path: params[path] for path in paths}
            for group, paths in parameter_groups(self.config, list(params)).items()
            if thawed or group == "early"
        }
        with rematerialising(self.config.remat):
            return jax.grad(objective, has_aux=True)(trained)

    def _apply(
        self, state: TrainState, gradients: dict[str, Params], loss: Loss, step: Array
    ) -> tuple[TrainState, dict[str, Array]]:
        params = flatten_dict(state.variables["params"], sep="/")
        trained = {group: {path: params[path] for path in gradients[group]} for group in gradients}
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
