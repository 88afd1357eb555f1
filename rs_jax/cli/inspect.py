"""`rs-jax inspect`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from rs_core.errors import UserError


def inspect(
    data: Annotated[Path, typer.Argument(help="A folder of images and labels, or a label file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    draw: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save each image there, with its labels drawn on it."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="data.KEY=VALUE", help="How to read it, as in a config."),
    ] = None,
) -> None:
    """Show what a data set holds, and what is wrong with it."""
    from input_pipeline.readers import read_dataset
    from rs_jax.config import parse_overrides, validated
    from rs_jax.inspection import InspectOptions, inspect_dataset, report_lines

    overrides = parse_overrides(settings or [])
    if others := [key for key in overrides if key != "data"]:
        raise UserError(f"inspect takes only settings such as data.format, not {others[0]}")
    options = validated(InspectOptions, overrides.get("data", {}))
    report = inspect_dataset(read_dataset(data, options), options.radiometry, draw)
    typer.echo(json.dumps(report, indent=2) if as_json else "\n".join(report_lines(report)))
    if fatal := sum(problem["fatal"] for problem in report["problems"]):
        raise UserError(f"{fatal:,} of the problems would stop training. Mend those listed first.")
