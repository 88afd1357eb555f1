"""What every label reader returns, whatever the format."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """One image's objects, in its own pixels, with (0, 0) at its top left corner.

    Attributes:
        name: The image's full stem.
        image: None where labels came without their image.
        polygons: [N, 4, 2] float64 quadrilaterals as drawn, corners in order around the edge.
        classes: N class names.
        difficult: [N] booleans.
        gsd: Metres per pixel, where the label file states it.
        source: The label file.
        skipped: The classes of the objects that were reported and left out.
    """

    name: str
    image: Path | None
    polygons: np.ndarray
    classes: tuple[str, ...]
    difficult: np.ndarray
    gsd: float | None = None
    source: Path | None = None
    skipped: tuple[str, ...] = ()


@dataclass(frozen=True)
class Phrase:
    """A phrase about an image, and the (x1, y1, x2, y2) box meant, in that image's pixels."""

    image: Path
    text: str
    box: tuple[float, float, float, float]
    source: Path | None = field(default=None, compare=False)
    line: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Problem:
    """Something wrong in the data. A `fatal` one stops training; others are reported."""

    file: str
    line: int | None
    message: str
    fatal: bool = False

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.message}"


@dataclass(frozen=True)
class Dataset[Record: (LabelledImage, Phrase)]:
    """A folder of labels as it was found. Data that names no splits is all in `train`.

    Attributes:
        splits: A record may be in several, such as `test` and `test_inshore`.
        unlabelled: Images with no labels. They are in no split.
        without_image: By split, phrases whose image is missing. They are not in `splits`.
    """

    root: Path
    format: str
    splits: dict[str, list[Record]]
    problems: list[Problem]
    class_names: tuple[str, ...] = ()
    unlabelled: tuple[Path, ...] = ()
    without_image: dict[str, list[Phrase]] = field(default_factory=dict)
