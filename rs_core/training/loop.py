"""The training loop."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rs_core.errors import UserError
from rs_core.progress import progress
from rs_core.training import hosts
from rs_core.training.checkpoints import Checkpoints, newest_intact
from rs_core.training.config import TrainConfig
from rs_core.training.devices import lay_out
from rs_core.training.interrupts import deferred_interrupt
from rs_core.training.logs import MetricsLog
from rs_core.training.step import TrainState, TrainStep, initial_state
from rs_core.training.task import Batch, Task
from rs_core.weights.porting import Variables

log = logging.getLogger(__name__)
_MAX_SKIPPED_IN_A_ROW = 20
_SAMPLES = 4
_ASK_HOSTS_EVERY = 10

type Example = tuple[Batch, Any]  # one example, and what the model made of it


@dataclass(frozen=True)
class TrainingData:
    """Where batches of NumPy arrays come from. Each host gives its `own_rows` of them.

    Attributes:
        examples: How many make an epoch.
        batches: Given a step, the endless batches from that step on.
        validation: Given a batch size, one pass over the validation split.
    """

    examples: int
    batches: Callable[[int], Iterator[Batch]]
    validation: Callable[[int], Iterable[Batch]] | None = None


class Trainer:
    """Trains a task in `folder`, going on from its newest checkpoint if it has one."""

    def __init__(
        self,
        task: Task,
        config: TrainConfig,
        data: TrainingData,
        folder: Path,
        show_samples: Callable[[int, list[Example]], None] | None = None,
    ) -> None:
        self.task, self.config, self.data, self.folder = task, config, data, folder
        self.show_samples = show_samples
        self.layout = lay_out(config)
        self.total_steps = config.total_steps(data.examples)
        self._evaluate_every = config.evaluate_every or -(-data.examples // config.batch_size)
        self._predict = jax.jit(task.predict)
        step = TrainStep(task, config, self.total_steps)
        self._update = step.compiled(self.layout.passes, self.layout.replicated)

    def run(
        self, first_variables: Callable[[], Variables], on_start: Callable[[], None] = lambda: None
    ) -> None:
        """Trains to the last step.

        Args:
            first_variables: Called only if there is no checkpoint to go on from.
            on_start: Called first, unless the run is already finished.
        """
        folder = self.folder / "checkpoints"
        start, parts = newest_intact(folder, self._targets)
        if start >= self.total_steps:
            log.info(f"{self.folder} is already at step {start}. Raise train.steps to go on.")
            return
        on_start()
        if parts:
            log.info(f"Resuming {self.folder} from step {start}.")
            state = TrainState(**parts)
        else:
            state = jax.device_get(initial_state(first_variables(), self.config))
            state = jax.make_array_from_process_local_data(self.layout.replicated, state)
        with (
            closing(Checkpoints(folder, writing=True)) as checkpoints,
            closing(MetricsLog(self.folder, start)) as logs,
        ):
            self._train(state, start, checkpoints, logs)

    def _targets(self) -> dict[str, Any]:
        shapes = jax.eval_shape(
            lambda: initial_state(self.task.init(jax.random.key(0)), self.config)
        )
        return jax.tree.map(lambda x: x.update(sharding=self.layout.replicated), shapes)._asdict()

    def _train(
        self, state: TrainState, start: int, checkpoints: Checkpoints, logs: MetricsLog
    ) -> None:
        config, recorder = self.config, _Recorder(logs, self.config.log_every, self.total_steps)
        thaw = config.step_of(config.thaw_epoch, self.total_steps) if config.frozen_at_first else 0
        log.info(f"Training to step {self.total_steps}. The first step compiles the model.")
        batches = self.data.batches(start)
        with (
            deferred_interrupt() as interrupted,
            progress("Training", self.total_steps, start) as advance,
        ):
            for done in range(start + 1, self.total_steps + 1):
                # An accelerator is still on the step before, while this batch travels to it.
                batch = self.layout.spread(next(batches))
                state, scalars = self._update(state, batch, np.int32(done - 1), done > thaw)
                recorder.add(done, scalars)
                advance(note=recorder.note)

                stopping = interrupted.is_set()
                if jax.process_count() > 1:  # all must stop together, but asking makes them wait
                    stopping = done % _ASK_HOSTS_EVERY == 0 and hosts.on_any_host(stopping)
                evaluating = done == self.total_steps or (
                    self.data.validation is not None and done % self._evaluate_every == 0
                )
                if stopping or evaluating or done % config.checkpoint_every == 0:
                    recorder.flush()
                    score = None
                    try:
                        score = self._evaluate(state.variables, done, logs) if evaluating else None
                    finally:  # a failed evaluation must not cost the steps before it
                        checkpoints.save(done, state._asdict(), score)
                if stopping:
                    log.info(f"Stopped and saved at step {done}. The same command goes on.")
                    raise KeyboardInterrupt

    def _evaluate(self, variables: Variables, step: int, logs: MetricsLog) -> float | None:
        """The validation score. With no validation split, training examples are only drawn."""
        size = self.config.batch_size // self.layout.passes
        if self.data.validation is None:
            batch = next(self.data.batches(step))
            batches: Iterable[Batch] = [
                {name: part[:: self.layout.passes] for name, part in batch.items()}
            ]
        else:
            batches = self.data.validation(size)
        examples = self._predictions(variables, batches)
        samples = list(islice(examples, _SAMPLES))
        metrics = self.task.metrics(chain(samples, examples)) if self.data.validation else None
        if self.show_samples and hosts.is_leader():  # only now, when no host waits for this one
            self.show_samples(step, samples)
        if metrics is None:
            return None
        logs.write(step, "val", metrics)
        score = metrics[self.task.score_name]
        log.info(f"Step {step}: validation {self.task.score_name} {score:.4f}")
        return score

    def _predictions(self, variables: Variables, batches: Iterable[Batch]) -> Iterator[Example]:
        for batch in batches:
            spread = self.layout.spread(batch)
            both = hosts.gathered((spread, self._predict(variables, spread)))
            leaves, structure = jax.tree.flatten(both)
            for row in zip(*leaves, strict=True):
                example, prediction = jax.tree.unflatten(structure, row)
                if example.get("present", True):
                    yield example, prediction


class _Recorder:
    """Reads each step's scalars one step late, so that the device never waits for the host."""

    def __init__(self, logs: MetricsLog, every: int, last_step: int) -> None:
        self._logs, self._every, self._last_step = logs, every, last_step
        self._pending: tuple[int, dict[str, jax.Array]] | None = None
        self._skipped_in_a_row = 0
        self.note = ""

    def add(self, step: int, scalars: dict[str, jax.Array]) -> None:
        self.flush()
        self._pending = step, scalars

    def flush(self) -> None:
        if self._pending is None:
            return
        (step, arrays), self._pending = self._pending, None
        scalars = {name: float(value) for name, value in jax.device_get(arrays).items()}
        self.note = f"loss {scalars['loss']:.3f}"
        if scalars["skipped"] or step % self._every == 0 or step in (1, self._last_step):
            self._logs.write(step, "train", scalars)
        self._skipped_in_a_row = self._skipped_in_a_row + 1 if scalars["skipped"] else 0
        if scalars["skipped"]:
            log.warning(f"Step {step} was skipped: its loss or gradient is not finite.")
        if self._skipped_in_a_row >= _MAX_SKIPPED_IN_A_ROW:
            raise UserError(
                f"Training diverged: {_MAX_SKIPPED_IN_A_ROW} steps in a row were not finite. The "
                "checkpoints so far are intact. Try a lower train.rate in a new workdir."
            )
