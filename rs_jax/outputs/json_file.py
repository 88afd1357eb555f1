"""JSON: one entry for each image, in its pixels."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rs_core.files import written_whole
from rs_jax.outputs.fields import described, on_the_ground, rounded_boxes, rows
from rs_jax.results import Groundings, Result


def as_json(results: Sequence[Result]) -> dict[str, Any]:
    """What a .json file holds, as plain Python values."""
    return {"images": [_entry(result) for result in results]}


def write_json(results: Sequence[Result], path: Path) -> None:
    with written_whole(path) as draft:
        draft.write_text(json.dumps(as_json(results)) + "\n", encoding="utf-8")


def _entry(result: Result) -> dict[str, Any]:
    source = result.source
    shapes = {"box": rounded_boxes(result).tolist(), "polygon": result.polygons.round(3).tolist()}
    key = "groundings" if isinstance(result, Groundings) else "detections"
    return {
        "image": source.name,
        "path": str(source.path) if source.path else None,
        "width": source.width,
        "height": source.height,
        key: list(rows(described(result) | shapes | on_the_ground(result))),
    }
