"""Polygons drawn on a map, in GeoJSON or a GeoPackage, with a `phrase` field."""

from pathlib import Path

import numpy as np
import shapely

from input_pipeline.readers.folder import Folder
from input_pipeline.readers.map_layers import Layer, layer_files, read_layers
from input_pipeline.readers.map_placement import Placer
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.phrases import Phrases
from input_pipeline.readers.problems import noting
from input_pipeline.readers.split_names import own_split


def find(folder: Folder) -> list[Path]:
    return [path for path, phrases in folder.remembered(layer_files).items() if phrases]


def read(paths: list[Path], folder: Folder, options: ReadOptions) -> Phrases:
    phrases = Phrases(folder)
    placer = Placer(folder, options, phrases.problems)
    for path in paths:
        with noting(phrases.problems, path):
            split = None if folder.has_image(path.stem) else own_split(path.stem)
            for layer in read_layers(path, options.layer):
                _add_layer(layer, path, split, placer, folder, phrases)
    return phrases


def _add_layer(
    layer: Layer, path: Path, split: str | None, placer: Placer, folder: Folder, phrases: Phrases
) -> None:
    texts = layer.fields.get("phrase", [None] * len(layer.ids))
    for placed in placer.place(layer, path):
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
