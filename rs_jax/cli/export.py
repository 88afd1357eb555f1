"""`rs-jax export`."""

from pathlib import Path
from typing import Annotated

import typer

from rs_jax.cli.options import CheckpointOption, RunArgument, SetOption, which_checkpoint


def export(
    run: RunArgument,
    file: Annotated[Path, typer.Argument(help="The file to write, such as model.stablehlo.")],
    batch_size: Annotated[int, typer.Option(help="Images in each call.")] = 1,
    min_score: Annotated[
        float | None, typer.Option(help="Detection: the lowest score kept; 0.3 if not given.")
    ] = None,
    nms_iou: Annotated[
        float | None, typer.Option(help="Detection: the most overlap allowed; 0.1 if not given.")
    ] = None,
    phrases: Annotated[
        int | None, typer.Option(help="Grounding: phrases for each image; 1 if not given.")
    ] = None,
    tokens: Annotated[
        int | None, typer.Option(help="Grounding: a phrase's padded length; 40 if not given.")
    ] = None,
    checkpoint: CheckpointOption = "best",
    overrides: SetOption = None,
) -> None:
    """Write a run's model as StableHLO, with its weights, decoding and NMS."""
    from rs_jax import exporting

    options = {"min_score": min_score, "nms_iou": nms_iou, "phrases": phrases, "tokens": tokens}
    given = {name: value for name, value in options.items() if value is not None}
    which = which_checkpoint(checkpoint)
    exporting.export(run, file, which, overrides or (), batch_size=batch_size, **given)
