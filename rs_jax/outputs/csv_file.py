"""CSV: one row for each object or phrase."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rs_core.files import written_whole
from rs_jax.outputs import fields
from rs_jax.results import Detections, Result

CORNERS = tuple(f"{axis}{corner}" for corner in "1234" for axis in "xy")
SHAPE_FIELDS = {"class": ("cx", "cy", "w", "h", "angle", *CORNERS), "phrase": CORNERS[:4]}


def write_csv(results: Sequence[Result], path: Path) -> None:
    text = fields.text_field(results)
    mapped = any(result.source.georeference for result in results)
    ground = fields.GROUND_FIELDS if mapped else ()
    header = ["image", text, "score", *SHAPE_FIELDS[text], *ground, "path"]
    with written_whole(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(header)
        # Quoted, or a spreadsheet that splits at semicolons could find a formula inside a name.
        writer = csv.writer(file, quoting=csv.QUOTE_STRINGS)
        for result in results:
            for row in fields.rows(_columns(result)):
                writer.writerow(_inert(row.get(name)) for name in header)


def _columns(result: Result) -> fields.Columns:
    numbers = fields.rounded_boxes(result).T.tolist()
    if isinstance(result, Detections):
        numbers += result.polygons.reshape(-1, 8).round(3).T.tolist()
    shapes = dict(zip(SHAPE_FIELDS[fields.text_field([result])], numbers, strict=True))
    path = result.source.path
    return fields.map_fields(result) | shapes | {"path": [path and str(path)] * len(result)}


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
