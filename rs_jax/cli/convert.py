"""`rs-jax convert`."""

from pathlib import Path
from typing import Annotated

import typer


def convert(
    checkpoint: Annotated[Path, typer.Argument(help="A .pth file.")],
    run: Annotated[Path, typer.Argument(help="The new run folder.")],
    classes: Annotated[
        list[str] | None, typer.Option("--class", help="A class's name; repeat for each, in order.")
    ] = None,
    tokenizer: Annotated[
        str, typer.Option(help="TACMT's tokenizer, by hub name or folder.")
    ] = "google-bert/bert-base-uncased",
) -> None:
    """Make a run from a checkpoint of S2ANet (MMRotate's or csuhan's) or the authors' TACMT."""
    from rs_jax import conversion

    conversion.convert(checkpoint, run, classes=tuple(classes or ()), tokenizer=tokenizer)
