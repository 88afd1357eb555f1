"""A run folder: all that is needed to predict, and to go on training."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
from filelock import FileLock, Timeout
from flax.traverse_util import flatten_dict

from rs_core.errors import UserError
from rs_core.files import written_whole
from rs_core.settings import Settings
from rs_core.training.checkpoints import Checkpoints, Which
from rs_core.training.task import Task
from rs_core.weights.porting import Variables
from rs_jax.config import as_tree, as_yaml, validated
from rs_jax.schema import Config, load_config

FORMAT_VERSION = 1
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


@dataclass(frozen=True)
class Manifest(Settings):
    """`run.json`: what a run learned from its data, besides weights.

    Attributes:
        resolutions: The finest and the coarsest training image, in metres per pixel.
        data_digest: Of the labels that it trains and validates on; None for converted weights.
    """

    format_version: int = FORMAT_VERSION
    class_names: tuple[str, ...] = ()
    resolutions: tuple[float, float] | None = None
    data_digest: str | None = None


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config
    manifest: Manifest

    @property
    def text_folder(self) -> Path:
        return self.folder / "text"

    def write(self) -> None:
        """The manifest goes first, since it is what marks the folder as a run."""
        with written_whole(self.folder / "run.json") as draft:
            draft.write_text(json.dumps(as_tree(self.manifest), indent=2))
        with written_whole(self.folder / "config.yaml") as draft:
            draft.write_text(as_yaml(self.config), encoding="utf-8")

    def variables(self, task: Task, which: Which = "best") -> Variables:
        """Restores the weights onto one device, whatever they were trained on."""
        device = jnp.zeros(()).sharding
        shapes = jax.eval_shape(task.init, jax.random.key(0))
        with closing(Checkpoints(self.folder / "checkpoints")) as checkpoints:
            return checkpoints.variables(
                which, jax.tree.map(lambda x: x.update(sharding=device), shapes)
            )


def open_run(folder: str | Path, overrides: Iterable[str] = ()) -> Run:
    folder = Path(folder).expanduser()
    if not all((folder / name).is_file() for name in ("run.json", "config.yaml")):
        raise UserError(
            f"{folder} is not a run: it needs run.json and config.yaml. Give the --workdir of "
            "`rs-jax train`, or make one from a .pth file with `rs-jax convert`."
        )
    try:
        tree = json.loads((folder / "run.json").read_bytes())
        version = int(tree["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder / 'run.json'} is damaged. Restore it from a copy.") from error
    if version > FORMAT_VERSION:
        raise UserError(
            f"{folder} is in run format {version}, and this rs-jax reads up to {FORMAT_VERSION}. "
            "Upgrade rs-jax."
        )
    return Run(folder, load_config(folder / "config.yaml", overrides), validated(Manifest, tree))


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
