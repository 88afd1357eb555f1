"""A DOTA Task 1 submission: a flat zip with one `Task1_<class>.txt` for each class."""

import logging
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from input_pipeline.classes import DOTA_CLASSES, DOTA_V2_CLASSES, class_key
from input_pipeline.polygons import polygon_bounds, upright_to_polygons
from rs_core.errors import UserError
from rs_core.files import written_whole
from rs_jax.outputs.names import file_safe, one_line, require_distinct_stems
from rs_jax.results import Detections

logger = logging.getLogger(__name__)

# The server fails on an empty file. Scoring 0, this row comes last and changes no AP.
FILLER = "0 0.00 0.00 1.00 0.00 1.00 1.00 0.00 1.00"
TILE_NAME = re.compile(r"__[\d.]+__\d+___\d+$")


def write_task1(results: Sequence[Detections], path: Path) -> None:
    require_distinct_stems([result.source for result in results], path)
    files = _rows_by_class([r if r.for_scoring is None else r.for_scoring for r in results])
    if empty := [name for name, rows in files.items() if not rows]:
        logger.warning(
            "Nothing was found for %s. Each gets one row that scores 0, as DOTA's server refuses "
            "an empty file.",
            ", ".join(empty),
        )
    _warn_of_server_rules([result.source.name for result in results], list(files))
    with written_whole(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, rows in files.items():
            rows = rows or [f"{one_line(results[0].source.name)} {FILLER}\n"]
            archive.writestr(f"Task1_{name}.txt", "".join(rows))


def corner_texts(polygons: np.ndarray) -> list[str]:
    """Clockwise [N, 4, 2] corners as `x1 y1 ... y4`, from the one that is most top left."""
    hull = upright_to_polygons(polygon_bounds(polygons))
    turns = np.stack([np.roll(polygons, -start, axis=1) for start in range(4)])
    best = np.linalg.norm(turns - hull, axis=-1).sum(axis=-1).argmin(axis=0)
    template = " ".join(["%.2f"] * 8)
    ordered = turns[best, np.arange(len(polygons))].reshape(-1, 8)
    return [template % tuple(row) for row in ordered.tolist()]


def _rows_by_class(results: Sequence[Detections]) -> dict[str, list[str]]:
    spelled = _submitted_names([name for result in results for name in result.class_names])
    files: dict[str, list[str]] = {name: [] for name in spelled.values()}
    for result in results:
        scene, corners = one_line(result.source.name), corner_texts(result.polygons)
        for name, score, text in zip(result.names, result.scores, corners, strict=True):
            files[spelled[name]].append(f"{scene} {score:.6f} {text}\n")
    return files


def _submitted_names(class_names: list[str]) -> dict[str, str]:
    spelled, owners = {}, dict[str, str]()
    for name in dict.fromkeys(class_names):
        own = file_safe("-".join(name.split()))
        spelled[name] = text = class_key(name) if class_key(name) in DOTA_V2_CLASSES else own
        if (other := owners.setdefault(text.casefold(), name)) != name:
            raise UserError(
                f"The classes {other!r} and {name!r} would share Task1_{text}.txt. "
                "Write .json or .csv instead."
            )
    return spelled


def _warn_of_server_rules(scenes: list[str], classes: list[str]) -> None:
    """Such a zip still serves `rs-jax score`, so it is written."""
    if spaced := next((name for name in scenes if len(name.split()) > 1), None):
        logger.warning("DOTA's server cannot read an image name with a space, such as %r.", spaced)
    if tile := next(filter(TILE_NAME.search, scenes), None):
        logger.warning("%s looks like a tile. For DOTA's server, predict on whole scenes.", tile)
    missing = [name for name in DOTA_CLASSES if name not in classes]
    if missing and len(classes) > 1 and set(classes) <= set(DOTA_CLASSES):
        logger.warning("DOTA's server also needs classes this run lacks: %s.", ", ".join(missing))
