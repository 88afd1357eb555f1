"""Orbax checkpoints: `<folder>/<step>/variables` and, beside it, `optimizer`."""

import json
import logging
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

from orbax.checkpoint import v1 as ocp

from rs_core.errors import UserError
from rs_core.training import hosts
from rs_core.weights.porting import Variables

log = logging.getLogger(__name__)

type Which = Literal["best", "last"] | int


class Checkpoints:
    """Keeps the two newest checkpoints and the one with the best validation score."""

    def __init__(self, folder: Path, *, writing: bool = False) -> None:
        self._folder = folder.resolve()
        if broken := _with_broken_index(self._folder):
            raise UserError(
                f"The checkpoint {self._folder / str(broken[0])} is damaged. Move that folder away "
                "to use the others."
            )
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
        with suppress(ValueError, OSError):  # Orbax raises a failed save's error a second time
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
        try:
            self._orbax.save_checkpointables(step, dict(parts), metrics=metrics)
        except (ValueError, OSError) as error:  # TensorStore reports a full disk as a ValueError
            raise UserError(
                f"Could not save step {step} in {self._folder}: {str(error).partition(' [')[0]}. "
                "Earlier checkpoints are intact. Free some space, and run the same command again."
            ) from error

    def restore(self, step: int, targets: dict[str, Any]) -> dict[str, Any]:
        """Loads the parts that `targets` names, with the shapes and shardings of its leaves."""
        try:
            return self._orbax.load_checkpointables(step, targets)
        except (ValueError, KeyError, FileNotFoundError) as error:
            raise UserError(
                f"The checkpoint {self._folder / str(step)} is damaged, or does not fit the run's "
                "config. Restore the run's files, or pick another with --checkpoint."
            ) from error

    def variables(self, which: Which, target: Variables) -> Variables:
        step = self.step_of(which)
        log.info(f"Using the checkpoint of step {step}.")
        return self.restore(step, {"variables": target})["variables"]


def newest_intact(
    folder: Path, targets: Callable[[], dict[str, Any]]
) -> tuple[int, dict[str, Any]]:
    """The newest step that can be restored, and its parts; 0 and none if nothing was saved.

    Damaged ones in its way are moved to `damaged`, beside `folder`.
    """
    if not (steps := _steps_in(folder)):
        return 0, {}
    broken, wanted = _with_broken_index(folder), targets()
    if broken != steps:
        _move_aside(folder, broken)
        with closing(Checkpoints(folder)) as checkpoints:
            saved = checkpoints.steps
            for step in sorted(saved * 2, reverse=True):  # twice, as network disks fail in passing
                with suppress(UserError):
                    parts = checkpoints.restore(step, wanted)
                    _move_aside(folder, [newer for newer in saved if newer > step])
                    return step, parts
    raise UserError(
        f"Every checkpoint in {folder} is damaged, or does not fit the run's config. Restore the "
        "run from a copy, or give another --workdir."
    )


def _steps_in(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def _with_broken_index(folder: Path) -> list[int]:
    """The steps whose score or metadata cannot be read. One stops Orbax from opening any."""

    def is_broken(file: Path) -> bool:
        try:
            json.loads(file.read_bytes())
        except FileNotFoundError:
            return False
        except ValueError:
            return True
        return False

    names = "metrics/metrics", "_CHECKPOINT_METADATA"
    return [
        step for step in _steps_in(folder) if any(is_broken(folder / str(step) / n) for n in names)
    ]


def _move_aside(folder: Path, steps: list[int]) -> None:
    hosts.wait_for_all("checkpoints read")
    for step in steps if hosts.is_leader() else ():
        (folder.parent / "damaged").mkdir(exist_ok=True)
        aside = tempfile.mkdtemp(prefix=f"{step}-", dir=folder.parent / "damaged")
        (folder / str(step)).replace(aside)
        log.warning(f"Checkpoint {step} is damaged. It is moved to {aside}.")
    hosts.wait_for_all("checkpoints moved")
