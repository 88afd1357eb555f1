"""When training may go on in a folder that already exists."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout
from flax.traverse_util import flatten_dict

from rs_core.errors import UserError
from rs_jax.config import as_tree
from rs_jax.runs import Manifest, Run, open_run
from rs_jax.schema import Config, DetectionConfig

_LOCK = ".lock"
# These change how long or where a run goes on, not what it is. Its data is checked by digest.
_MAY_CHANGE = {
    "data.root",
    "data.images",
    "start_from",
    "train.checkpoint_every",
    "train.device_batch",
    "train.epochs",
    "train.evaluate_every",
    "train.log_every",
    "train.remat",
    "train.steps",
}


def started_run(folder: Path) -> Run | None:
    """The run in `folder`, if it has taken a step. A folder of other things is refused."""
    if not (folder / "run.json").exists():
        if folder.exists() and not (
            folder.is_dir() and all(p.name[0] == "." for p in folder.iterdir())
        ):
            raise UserError(f"{folder} exists and is not a run. Give a new or empty folder.")
        return None
    log = folder / "metrics.jsonl"
    started = any(folder.glob("checkpoints/*")) or (log.exists() and log.stat().st_size > 0)
    return open_run(folder) if started else None


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Holds a run's lock, which ends with the process however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise UserError(
            f"Another process is writing {folder}. Stop it, or use another folder."
        ) from error
    with held:
        yield


def continuing(run: Run, config: Config) -> Config:
    """`config`, with what `run` settled when it started. It must be that run's in all else."""
    old = run.config
    if isinstance(config, DetectionConfig) and isinstance(old, DetectionConfig):
        scale = config.data.scale or old.data.scale
        config = replace(config, data=replace(config.data, scale=scale))
    require_same_config(run, config)
    return replace(config, start_from=old.start_from)


def require_same_config(run: Run, config: Config) -> None:
    """Refuses to go on with `run` under settings that would make it another run."""
    if run.manifest.data_digest is None:
        raise _refusal(run, "holds converted weights")
    if run.config.task != config.task:
        raise UserError(f"{run.folder} holds a {run.config.task} run. Give another --workdir.")
    old, new = (flatten_dict(as_tree(c), sep=".") for c in (run.config, config))
    changes = [
        f"{key} was {json.dumps(old.get(key))} and is now {json.dumps(new.get(key))}"
        for key in sorted((old.keys() | new.keys()) - _MAY_CHANGE)
        if old.get(key) != new.get(key)
    ]
    if changes:
        raise _refusal(run, f"was trained with other settings: {'; '.join(changes)}")


def require_same_data(run: Run, manifest: Manifest) -> None:
    if run.manifest.data_digest != manifest.data_digest:
        raise _refusal(run, "was trained on other images or labels than the data now holds")


def _refusal(run: Run, reason: str) -> UserError:
    return UserError(
        f"{run.folder} {reason}. It is left as it is. Give another --workdir; to start there from "
        f"these weights, add --set start_from={run.folder}."
    )
