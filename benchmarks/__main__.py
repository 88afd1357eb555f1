"""Times every row, and prints a Markdown table."""

import re
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.rows import Row, box_rows, budget_rows, detector_rows, grounder_rows
from benchmarks.timing import Bench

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
    failed = False
    for rows in groups:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), peer)
            for row in rows:
                if re.search(only, row.name) and (peer or not row.needs_peer):
                    try:
                        print(f"| {row.name} | {' | '.join(_cells(row, bench))} |", flush=True)
                    except RuntimeError as error:  # one row's failure should not cost the others
                        print(f"{row.name}: {error}", file=sys.stderr)
                        failed = True
    raise typer.Exit(int(failed))


def _cells(row: Row, bench: Bench) -> list[str]:
    for case in row.needs:
        bench.prepare(case)
    ours, *others = bench.time(row.cases, same_answer=row.needs_peer)
    against = row.factor * (others[0].seconds if others else 1)
    ratio = against / ours.seconds
    target = f"{row.target:.2g}{'' if ratio >= row.target else ', missed'}" if row.target else ""
    measured = (ours, *others) if row.factor == 1 else (ours,)
    memory = " / ".join(f"{side.gibibytes:.2f}" for side in measured)
    return [
        f"{ours.seconds:.3g}",
        f"{against:.3g}",
        f"{ratio:.2f}",
        target,
        f"{ours.first:.1f}",
        memory,
    ]


typer.run(main)
