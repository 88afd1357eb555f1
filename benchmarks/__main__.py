"""Times every row, and prints a Markdown table."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.rows import Row, box_rows, budget_rows, detector_rows, grounder_rows
from benchmarks.timing import Bench, Case

_COLUMNS = "work", "ours, s", "other, s", "ratio", "target", "first call, s", "GiB, ours / other"


def main(
    peer: Annotated[str | None, typer.Option(help="The Python of the peers' environment.")] = None,
    only: Annotated[str, typer.Option(help="A regular expression that picks rows.")] = "",
    workloads: Annotated[
        str, typer.Option(help="The module that makes boxes.")
    ] = "benchmarks.workloads",
    other_sizes: Annotated[bool, typer.Option(help="Other counts and image sizes.")] = False,
    accelerator: Annotated[bool, typer.Option(help="Check and time a GPU or TPU instead.")] = False,
) -> None:
    """Time rs-jax beside its peers. Without --peer, the rows that need one are left out."""
    if accelerator:
        from benchmarks.accelerator import report

        return report(only)
    if other_sizes:
        boxes = box_rows(workloads, 0.1), box_rows(workloads, 10)
        groups = [*boxes, detector_rows(workloads, 768, 300), grounder_rows(384)]
    else:
        models = detector_rows(workloads, 1024, 100), grounder_rows(512)
        groups = [box_rows(workloads, 1), *models, budget_rows(workloads)]
    print(f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|")
    for rows in groups:
        chosen = (row for row in rows if re.search(only, row.name) and (peer or not row.needs_peer))
        with tempfile.TemporaryDirectory() as folder:
            _time(chosen, Bench(Path(folder), peer))
    return None


def _time(rows: Iterable[Row], bench: Bench) -> None:
    prepared: set[Case] = set()
    for row in rows:
        for case in (case for case in row.needs if case not in prepared):
            bench.prepare(case)
            prepared.add(case)
        ours, *others = bench.time(row.cases, same_answer=row.needs_peer)
        against = row.factor * (others[0].seconds if others else 1)
        ratio = against / ours.seconds
        target = (
            f"{row.target:.2g}{'' if ratio >= row.target else ', missed'}" if row.target else ""
        )
        measured = (ours, *others) if row.factor == 1 else (ours,)
        memory = " / ".join(f"{side.gibibytes:.2f}" for side in measured)
        cells = f"{ours.seconds:.3g} | {against:.3g} | {ratio:.2f} | {target} | {ours.first:.1f}"
        print(f"| {row.name} | {cells} | {memory} |", flush=True)


typer.run(main)
