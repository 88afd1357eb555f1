"""Polygons drawn on a map, in GeoJSON or a GeoPackage, with a field for the class."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from input_pipeline.polygons import enclosing_rectangle
from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder
from input_pipeline.readers.map_layers import Layer, layer_files
from input_pipeline.readers.objects import Draft, Reading
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.problems import BadLabel, noting

if TYPE_CHECKING:
    from input_pipeline.readers.map_placement import Placed

_USUAL_CLASS_FIELDS = ("class_name", "classname", "label", "category", "type", "name")


def find(folder: Folder) -> list[Path]:
    return [path for path, phrases in folder.remembered(layer_files).items() if not phrases]


def read(paths: list[Path], folder: Folder, options: ReadOptions) -> Reading:
    from input_pipeline.readers.map_placement import for_each_layer  # It loads GDAL.

    reading = Reading()
    for_each_layer(paths, folder, options, reading.problems, partial(_add_layer, reading, options))
    return reading


def _add_layer(
    reading: Reading,
    options: ReadOptions,
    layer: Layer,
    by_image: Iterable["Placed"],
    path: Path,
    split: str | None,
) -> None:
    names = _class_names(layer, options)
    flags = layer.fields.get("difficult", [None] * len(names))
    for placed in by_image:
        draft = Draft(placed.name, path, placed.image, split, item="feature")
        reading.drafts.append(draft)
        if placed.image is None:
            draft.skipped = [names[index] for index in placed.indices]
            continue
        for index, shape in zip(placed.indices, placed.shapes, strict=True):
            with noting(reading.problems, path, item=f"feature {layer.ids[index]}"):
                difficult = text.as_name(flags[index]).lower() in ("1", "2", "true", "yes")
                draft.add(_quadrilateral(shape).ravel(), names[index], difficult, layer.ids[index])


def _quadrilateral(shape: shapely.Geometry | None) -> np.ndarray:
    """[4, 2]: four corners as drawn, else the least-area rectangle. A line or point has no area."""
    if shapely.get_dimensions(shape) < 2 or shapely.is_empty(shape):
        return np.zeros((4, 2))
    points = shapely.get_coordinates(shape)
    return points[:4] if len(points) == 5 else enclosing_rectangle(points)


def _class_names(layer: Layer, options: ReadOptions) -> list[str]:
    if not layer.ids:
        return []
    wanted = (options.class_field or "class").lower()
    usual = [name for name in _USUAL_CLASS_FIELDS if name in layer.fields]
    if wanted not in layer.fields and not options.class_field:
        if len(usual) == 1:
            wanted = usual[0]
        elif not usual and options.classes and len(options.classes) == 1:
            return [options.classes[0]] * len(layer.ids)
    if wanted not in layer.fields:
        raise BadLabel(
            f"has no field `{wanted}` (it has {', '.join(layer.fields) or 'none'}); name the "
            "class field with --set data.class_field=NAME, or the only class with data.classes"
        )
    return [text.as_name(value) for value in layer.fields[wanted]]
