"""A report as a table in the terminal."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table


def print_table(report: dict[str, Any]) -> None:
    """Prints what `Report.as_json` returns."""
    # Class names are users' text: "[red]" and ":ship:" are printed as they are.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    lines = [f"{report['rule']}; {report['images']:,} images."]
    if best := report["best_f1"]:
        lines.append(
            "Best F1 is {f1:.3f} at a score of {min_score:.3f} or more "
            "(precision {precision:.3f}, recall {recall:.3f}).".format(**best)
        )
    if report["left_out"]:
        lines.append(
            f"Left out of the mean, with no counted object: {', '.join(report['left_out'])}."
        )
    console.print(_table(report))
    console.print("\n".join(lines))


def _table(report: dict[str, Any]) -> Table:
    keys = [key for key in report if key.startswith("AP")]
    headings = ["objects", "detections", "recall", "best F1 at", *keys]
    table = Table(
        Column("class", overflow="fold"),
        *(Column(heading, justify="right", overflow="fold") for heading in headings),
        box=box.HORIZONTALS,
        show_edge=False,
        padding=(0, 1, 0, 0),
    )
    for name, row in report["classes"].items():
        threshold = row["best_f1"] and row["best_f1"]["min_score"]
        fractions = [row["recall"], threshold, *(report[key].get(name) for key in keys)]
        table.add_row(name, *_cells(row, fractions))
    table.add_section()
    threshold = report["best_f1"] and report["best_f1"]["min_score"]
    means = [report[f"m{key}"] for key in keys]
    table.add_row("all (mAP)", *_cells(report, [None, threshold, *means]), style="bold")
    return table


def _cells(counts: dict[str, Any], fractions: list[float | None]) -> list[str]:
    shown = ["-" if value is None else f"{value:.4f}" for value in fractions]
    return [f"{counts['objects']:,}", f"{counts['detections']:,}", *shown]
