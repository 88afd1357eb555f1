"""`rs-jax phrases`."""

from pathlib import Path
from typing import Annotated

import typer

from rs_jax.cli.options import ReadOption


def phrases(
    data: Annotated[Path, typer.Argument(help="Images with detection labels, in any format.")],
    out: Annotated[Path, typer.Argument(help="A new folder, to train on with --set data.root.")],
    kind: Annotated[
        list[str] | None,
        typer.Option(help="class, position, size or relation; repeat for more. By default, all."),
    ] = None,
    per_image: Annotated[int, typer.Option(help="The most phrases for one image.")] = 32,
    seed: Annotated[int, typer.Option(help="Picks among wordings.")] = 0,
    settings: ReadOption = None,
) -> None:
    """Make grounding data, by rule, from detection labels."""
    from rs_jax.phrase_making import KINDS, make_phrases

    make_phrases(
        data, out, kinds=kind or KINDS, per_image=per_image, seed=seed, overrides=settings or ()
    )
