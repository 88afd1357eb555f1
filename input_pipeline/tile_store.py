"""The TFDS builder of detection tiles."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from input_pipeline.config import TileData
from input_pipeline.polygons import polygons_to_boxes
from input_pipeline.rasters import Scene, open_scene
from input_pipeline.records import LabelledImage
from input_pipeline.store import Example, Store
from input_pipeline.tensorflow_setup import tfds
from input_pipeline.tile_weights import class_rarities, tile_weight
from input_pipeline.tiling import cut_tiles, missing_as_padding, on_canvas
from rs_core.errors import UserError
from rs_core.progress import tracked

log = logging.getLogger(__name__)


class DetectionTiles(Store):
    """Each tile lists every object that it touches, shifted but not clipped.

    One with less than `min_visible` of its area inside is marked difficult.
    """

    def __init__(
        self,
        images: Sequence[LabelledImage],
        class_names: Sequence[str],
        config: TileData,
        min_visible: float,
    ) -> None:
        self._records = [(image.image, image) for image in images if image.image]
        self._label_of = {name: label for label, name in enumerate(class_names)}
        self._data, self._min_visible = config, min_visible
        tiling = config.tile_size, config.overlap, config.scale, config.empty_tiles
        self.weighted = config.favour_busy_tiles
        made_from = images, class_names, tiling, config.radiometry, min_visible, self.weighted
        super().__init__([path for path, _ in self._records], made_from)

    def features(self) -> dict[str, Any]:
        tensor = tfds.features.Tensor
        return {
            "size": tensor(shape=(2,), dtype=np.int32),
            "boxes": tensor(shape=(None, 5), dtype=np.float32),
            "labels": tensor(shape=(None,), dtype=np.int32),
            "difficult": tensor(shape=(None,), dtype=np.bool_),
        }

    def weight(self, example: Example) -> float:
        (height, width), labels = example["size"], example["labels"][~example["difficult"]]
        return tile_weight(example["image"][:height, :width], self._rarities[labels])

    @cached_property
    def _rarities(self) -> np.ndarray:
        labels = [self._label_of[name] for _, image in self._records for name in image.classes]
        return class_rarities(np.array(labels), len(self._label_of))

    def examples(self) -> Iterator[Example]:
        tiles = never_whole = 0
        for path, image in tracked("Cutting tiles from images", self._records):
            seen = np.zeros(len(image.classes), bool)
            with open_scene(path, self._data.radiometry) as scene:
                for example in self._tiles(scene, image, seen):
                    tiles += 1
                    yield example
            never_whole += int((~seen).sum())
        if not tiles:
            raise UserError("The images gave no tile: they hold no valid pixels or no objects.")
        if never_whole:
            log.warning(
                f"{never_whole} object(s) are mostly outside every tile, and are not learned. "
                "If they are large, raise data.overlap or data.tile_size, or lower data.scale."
            )

    def _tiles(self, scene: Scene, image: LabelledImage, seen: np.ndarray) -> Iterator[Example]:
        """One image's examples. Marks in `seen` the objects that some tile holds enough of."""
        data, boxes = self._data, polygons_to_boxes(image.polygons)
        labels = np.array([self._label_of[name] for name in image.classes], np.int32)
        shapes = shapely.convex_hull(shapely.multipoints(image.polygons)) if len(boxes) else []
        tree = shapely.STRtree(shapes)
        tiling = data.tile_size, data.overlap, data.scale or 1.0
        for tile in cut_tiles(scene.height, scene.width, *tiling):
            frame = shapely.box(*tile.bounds)
            near = np.sort(tree.query(frame, "intersects"))
            touched = tree.geometries[near]
            visible = shapely.area(shapely.intersection(touched, frame)) / shapely.area(touched)
            whole = visible >= self._min_visible - 1e-6
            if not (whole.any() or data.empty_tiles):
                continue
            pixels, valid = scene.read(tile.window, tile.size)
            if valid.any():
                seen[near[whole]] = True
                yield {
                    "image": on_canvas(missing_as_padding(pixels, valid), data.tile_size),
                    "size": np.array(tile.size, np.int32),
                    "boxes": tile.from_scene(boxes[near]).astype(np.float32),
                    "labels": labels[near],
                    "difficult": image.difficult[near] | ~whole,
                    "valid": np.ones(len(near), bool),
                }
