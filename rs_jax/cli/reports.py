"""What `score` and `evaluate` share: their options, and showing a detector's report."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from rs_jax.scoring import Report

RulesOption = Annotated[
    Literal["v1.0", "v1.5", "v2.0"],
    typer.Option(
        "--rules",
        rich_help_panel="Detection",
        help="DOTA's rules: v1.0 leaves difficult objects out, others count them.",
    ),
]
APOption = Annotated[
    Literal["11-point", "area"],
    typer.Option(
        "--ap",
        rich_help_panel="Detection",
        help="Average 11 recall levels, as DOTA does, or the whole curve.",
    ),
]
MoreIoUsOption = Annotated[
    bool,
    typer.Option(
        "--more-ious",
        rich_help_panel="Detection",
        help="Also give AP at IoU 0.75, and over 0.5 to 0.95.",
    ),
]
PlotOption = Annotated[
    Path | None,
    typer.Option(
        "--plot",
        rich_help_panel="Detection",
        help="Draw precision-recall curves to a .png, .jpg, .svg or .pdf file.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object, not a table.")]


def show_report(report: "Report", as_json: bool, plot: Path | None) -> None:
    """Prints a report, and draws its curves where `plot` is given."""
    if as_json:
        print(json.dumps(report.as_json()))
    else:
        report.print()
    if plot:
        report.plot(plot)
