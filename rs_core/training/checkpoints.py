"""Orbax checkpoints: `<folder>/<step>/variables` and, beside it, `optimizer`."""

from pathlib import Path
from typing import Any, Literal

from orbax.checkpoint import v1 as ocp

from rs_core.errors import UserError
from rs_core.weights.porting import Variables

type Which = Literal["best", "last"] | int


class Checkpoints:
    """Keeps the two newest checkpoints and the one with the best validation score."""

    def __init__(self, folder: Path, *, writing: bool = False) -> None:
        self._folder = folder.resolve()
        keep = ocp.training.preservation_policies
        best = keep.BestN(
            get_metric_fn=lambda metrics: metrics["score"],
            n=1,
            keep_checkpoints_without_metrics=False,
        )
        self._orbax = ocp.training.Checkpointer(
            self._folder,
            # The default policy skips a save that follows another closely.
            save_decision_policy=ocp.training.save_decision_policies.FixedIntervalPolicy(1),
            preservation_policy=keep.AnyPreservationPolicy([keep.LatestN(2), best]),
            cleanup_tmp_directories=writing,
        )

    def close(self) -> None:
        self._orbax.close()

    @property
    def steps(self) -> list[int]:
        return sorted(checkpoint.step for checkpoint in self._orbax.checkpoints)

    def step_of(self, which: Which) -> int:
        """`best` is the last where none was scored, and the later of two that tie."""
        if not self.steps:
            raise UserError(f"{self._folder} holds no checkpoint yet. Train the run first.")
        scored: list[Any] = [c for c in self._orbax.checkpoints if c.metrics]
        if which == "best" and scored:
            return max(scored, key=lambda c: (c.metrics["score"], c.step)).step
        if which in ("best", "last"):
            return self.steps[-1]
        if which not in self.steps:
            choices = ", ".join(map(str, ["best", "last", *self.steps]))
            raise UserError(f"{self._folder} has no checkpoint {which}. Choose from {choices}.")
        return int(which)

    def save(self, step: int, parts: dict[str, Any], score: float | None = None) -> None:
        metrics = None if score is None else {"score": score}
        self._orbax.save_checkpointables(step, parts, metrics=metrics)

    def restore(self, step: int, targets: dict[str, Any]) -> dict[str, Any]:
        """Loads the parts that `targets` names, with the shapes and shardings of its leaves."""
        try:
            return self._orbax.load_checkpointables(step, targets)
        except (ValueError, KeyError, OSError) as error:
            raise UserError(
                f"The checkpoint {self._folder / str(step)} is damaged, or does not fit the run's "
                "config. Restore the run's files, or move that folder away to use an earlier one."
            ) from error

    def variables(self, which: Which, target: Variables) -> Variables:
        return self.restore(self.step_of(which), {"variables": target})["variables"]
