"""A run folder: all that is needed to predict, and to go on training."""

import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp

from rs_core.errors import UserError
from rs_core.files import written_whole
from rs_core.settings import Settings
from rs_core.training.checkpoints import Checkpoints, Which
from rs_core.training.task import Task
from rs_core.weights.porting import Variables
from rs_jax.config import as_tree, as_yaml, validated
from rs_jax.schema import Config, load_config

FORMAT_VERSION = 1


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
