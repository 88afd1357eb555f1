"""`rs-jax train`, which is also `python train.py`."""

from pathlib import Path
from typing import Annotated

import typer

from rs_jax.cli.options import SetOption


def train(
    config: Annotated[str, typer.Option(help="A YAML file, or a name from `rs-jax configs`.")],
    workdir: Annotated[
        Path | None, typer.Option(help="The run folder; runs/<config> by default.")
    ] = None,
    settings: SetOption = None,
    distributed: Annotated[
        bool, typer.Option(help="Join the other hosts of a TPU pod, or of a Slurm or MPI job.")
    ] = False,
    hosts: Annotated[
        tuple[str, int, int] | None,
        typer.Option(
            metavar="ADDRESS:PORT COUNT INDEX",
            help="Join hosts by hand: host 0's address, how many, and which this is.",
        ),
    ] = None,
) -> None:
    """Train a model. The same command, run again, resumes."""
    from rs_core.training.hosts import join, join_cluster

    if hosts:
        join(*hosts)
    elif distributed:
        join_cluster()
    from rs_jax import training

    training.train(config, workdir, settings or ())
