"""Choosing a writer by the target's ending, and refusing what cannot be written."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rs_core.errors import UserError
from rs_core.files import reporting_failure
from rs_jax.outputs.csv_file import write_csv
from rs_jax.outputs.dota_labels import write_labels
from rs_jax.outputs.geojson import write_geojson
from rs_jax.outputs.geopackage import write_geopackage
from rs_jax.outputs.json_file import write_json
from rs_jax.outputs.names import refuse_sources
from rs_jax.outputs.picture_files import write_pictures
from rs_jax.outputs.task1 import write_task1
from rs_jax.results import Detections, Groundings, Source

WRITERS: dict[str, Callable[[Any, Path], None]] = {
    ".json": write_json,
    ".csv": write_csv,
    ".geojson": write_geojson,
    ".gpkg": write_geopackage,
    ".png": write_pictures,
    ".jpg": write_pictures,
    ".jpeg": write_pictures,
    ".zip": write_task1,
    ".txt": write_labels,
}
DETECTION_ONLY = (".zip", ".txt")
MAPS = (".geojson", ".gpkg")


def check_target(path: str | Path, grounding: bool) -> None:
    """Refuses a target that could not be written, so that it is known before any work."""
    path = Path(path).expanduser()
    endings = [ending for ending in WRITERS if not (grounding and ending in DETECTION_ONLY)]
    if path.suffix.lower() not in endings:
        raise UserError(
            f"Cannot write {'groundings' if grounding else 'detections'} as {path}. "
            f"End the name in one of {', '.join(endings)}."
        )
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file to write.")
    if not (nearest := next(p for p in path.absolute().parents if p.exists())).is_dir():
        raise UserError(f"Cannot write {path}, as {nearest} is a file. Choose another folder.")


def check_source(path: str | Path, source: Source) -> None:
    """Refuses an image whose results could not go to `path`; it needs only the image's header."""
    path = Path(path).expanduser()
    refuse_sources([path], [source])
    if path.suffix.lower() in MAPS and source.georeference is None:
        raise UserError(
            f"{source.path or 'The array'} has no georeferencing, so {path.name} cannot place its "
            "results on a map. Use a GeoTIFF with a coordinate system, or write pixel "
            "coordinates to .json or .csv."
        )


def save(results: Sequence[Detections] | Sequence[Groundings], path: str | Path) -> None:
    """Writes the results of one image or many, in the format that `path` ends in."""
    path = Path(path).expanduser()
    check_target(path, grounding=any(isinstance(result, Groundings) for result in results))
    for result in results:
        check_source(path, result.source)
    with reporting_failure(path):
        WRITERS[path.suffix.lower()](results, path)
