"""Polygons drawn on a map, in GeoJSON or a GeoPackage, with a `phrase` field."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from input_pipeline.readers.folder import Folder
from input_pipeline.readers.map_layers import Layer, layer_files
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.phrases import Phrases
from input_pipeline.readers.problems import noting

if TYPE_CHECKING:
    from input_pipeline.readers.map_placement import Placed


def find(folder: Folder) -> list[Path]:
    return [path for path, phrases in folder.remembered(layer_files).items() if phrases]


def read(paths: list[Path], folder: Folder, options: ReadOptions) -> Phrases:
    from input_pipeline.readers.map_placement import for_each_layer  # It loads GDAL.

    phrases = Phrases(folder)
    for_each_layer(paths, folder, options, phrases.problems, partial(_add_layer, phrases, folder))
    return phrases


def _add_layer(
    phrases: Phrases,
    folder: Folder,
    layer: Layer,
    by_image: Iterable["Placed"],
    path: Path,
    split: str | None,
) -> None:
    texts = layer.fields.get("phrase", [None] * len(layer.ids))
    for placed in by_image:
        boxes = np.reshape(shapely.bounds(placed.shapes), (-1, 4)).tolist()
        for index, box in zip(placed.indices, boxes, strict=True):
            item = f"feature {layer.ids[index]}"
            with noting(phrases.problems, path, item=item):
                phrases.add(
                    str(placed.image or placed.name),
                    texts[index] or "",
                    box,
                    box_format="xyxy",
                    split=split
                    or folder.split_of(path)
                    or folder.split_of(placed.image)
                    or "train",
                    source=path,
                    line=None,
                    item=item,
                )
