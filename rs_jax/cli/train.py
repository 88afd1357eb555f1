"""`rs-jax train`, which is also `python train.py`."""

from pathlib import Path
from typing import Annotated

import typer

from rs_jax.cli.options import SetOption


def train(
    config: Annotated[str, typer.Option(help="A YAML file, or a name from `rs-jax configs`.")],
    more: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    workdir: Annotated[
        Path | None, typer.Option(help="The run folder; runs/<config> by default.")
    ] = None,
    settings: SetOption = None,
) -> None:
    """Train a model. The same command, run again, resumes."""
    from rs_jax import training
    from rs_jax.runtime import keep_freed_memory

    keep_freed_memory()
    training.train(config, workdir, [*(settings or []), *(more or [])])  # --set a=1 b=2
