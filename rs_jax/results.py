"""What a model found in one image, in that image's pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from input_pipeline.polygons import boxes_to_polygons, upright_to_polygons
from input_pipeline.radiometry import Radiometry

if TYPE_CHECKING:
    from PIL import Image

    from input_pipeline.georeference import Georeference
    from input_pipeline.rasters import Scene

PLOT_SIDE = 2048


@dataclass(frozen=True, eq=False)
class Source:
    """What a result remembers of its image. A file's pixels are read again only to draw them."""

    name: str
    image: Path | np.ndarray = field(repr=False)
    height: int
    width: int
    georeference: Georeference | None = field(default=None, repr=False)
    radiometry: Radiometry = field(default_factory=Radiometry, repr=False)

    @classmethod
    def of(cls, scene: Scene) -> Source:
        image = scene.path.absolute() if scene.path else scene.source
        return cls(
            scene.name, image, scene.height, scene.width, scene.georeference, scene.radiometry
        )

    @property
    def path(self) -> Path | None:
        return self.image if isinstance(self.image, Path) else None


@dataclass(frozen=True, eq=False)
class Detections:
    """The N objects found in an image.

    Attributes:
        boxes: [N, 5] as (cx, cy, w, h, angle), in pixels and radians, clockwise on screen.
        scores: [N].
        labels: [N] indices into `class_names`.
        for_scoring: These and weaker ones, which a Task1 zip holds because AP needs them.
    """

    source: Source
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    class_names: Sequence[str]
    for_scoring: Detections | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "boxes", np.asarray(self.boxes, np.float64).reshape(-1, 5))
        object.__setattr__(self, "scores", np.asarray(self.scores, np.float64))
        object.__setattr__(self, "labels", np.asarray(self.labels, np.int64))

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def polygons(self) -> np.ndarray:
        """[N, 4, 2] corners, clockwise on screen."""
        return boxes_to_polygons(self.boxes)

    @property
    def names(self) -> list[str]:
        """Each object's class name."""
        return [self.class_names[label] for label in self.labels]

    def above(self, min_score: float) -> Detections:
        """Those that score `min_score` or more."""
        keep = self.scores >= min_score
        return Detections(
            self.source, self.boxes[keep], self.scores[keep], self.labels[keep], self.class_names
        )

    def save(self, path: str | Path) -> None:
        """Writes .json, .csv, .geojson, .gpkg, .png, .jpg, .zip (Task1) or .txt (DOTA labels)."""
        from rs_jax import outputs

        outputs.save([self], path)

    def plot(self, max_side: int = PLOT_SIDE) -> Image.Image:
        """The image with its objects and a legend, shrunk to at most `max_side` pixels."""
        from rs_jax.pictures import draw_polygons

        return draw_polygons(*_shrunk(self, max_side), self.labels, self.class_names, self.scores)


@dataclass(frozen=True, eq=False)
class Groundings:
    """The box that each of P phrases means in an image.

    Attributes:
        boxes: [P, 4] as (x1, y1, x2, y2), in pixels.
        scores: [P], or None where the model gives none.
    """

    source: Source
    phrases: Sequence[str]
    boxes: np.ndarray
    scores: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "boxes", np.asarray(self.boxes, np.float64).reshape(-1, 4))
        if self.scores is not None:
            object.__setattr__(self, "scores", np.asarray(self.scores, np.float64))

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def polygons(self) -> np.ndarray:
        """[P, 4, 2] corners, clockwise on screen from the top left."""
        return upright_to_polygons(self.boxes)

    def save(self, path: str | Path) -> None:
        """Writes .json, .csv, .geojson, .gpkg, .png or .jpg."""
        from rs_jax import outputs

        outputs.save([self], path)

    def plot(self, max_side: int = PLOT_SIDE) -> Image.Image:
        """The image with its boxes and phrases, shrunk to at most `max_side` pixels."""
        from rs_jax.pictures import draw_phrases

        return draw_phrases(*_shrunk(self, max_side), self.phrases, self.scores)


type Result = Detections | Groundings


def _shrunk(result: Result, max_side: int) -> tuple[np.ndarray, np.ndarray]:
    """The image's pixels, and the polygons on them."""
    from input_pipeline.rasters import open_scene
    from rs_jax.pictures import shrunk_size

    source = result.source
    height, width = shrunk_size(source.height, source.width, max_side)
    with open_scene(source.image, source.radiometry) as scene:
        pixels, _ = scene.read(size=(height, width))
    return pixels, result.polygons * (width / source.width, height / source.height)
