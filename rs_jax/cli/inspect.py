"""`rs-jax inspect`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from rs_core.errors import UserError
from rs_jax.cli.options import ReadOption


def inspect(
    data: Annotated[Path, typer.Argument(help="A folder of images and labels, or a label file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    draw: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save each image there, with its labels drawn on it."),
    ] = None,
    settings: ReadOption = None,
) -> None:
    """Show what a data set holds, and what is wrong with it."""
    from input_pipeline.readers import read_dataset
    from rs_jax.inspection import InspectOptions, inspect_dataset, report_lines
    from rs_jax.read_settings import read_settings

    options = read_settings(InspectOptions, settings or ())
    report = inspect_dataset(read_dataset(data, options), options.radiometry, draw)
    typer.echo(json.dumps(report, indent=2) if as_json else "\n".join(report_lines(report)))
    if fatal := sum(problem["fatal"] for problem in report["problems"]):
        raise UserError(f"{fatal:,} of the problems would stop training. Mend those listed first.")
