"""Cutting a scene into overlapping tiles, the same way for training and prediction."""

from typing import NamedTuple

import numpy as np


class Tile(NamedTuple):
    """A window of a scene, and the size at which the network sees it."""

    window: tuple[int, int, int, int]  # (x, y, width, height) in the scene's pixels
    size: tuple[int, int]  # (height, width) in the network's

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        """The window as (x1, y1, x2, y2)."""
        x, y, width, height = self.window
        return x, y, x + width, y + height

    def from_scene(self, boxes: np.ndarray) -> np.ndarray:
        """[N, 5] boxes, from the scene's pixels to the tile's."""
        return (boxes - self._origin) * self._factors

    def to_scene(self, boxes: np.ndarray) -> np.ndarray:
        """The inverse of `from_scene`, in float64."""
        return boxes / self._factors + self._origin

    @property
    def _origin(self) -> np.ndarray:
        return np.array([*self.window[:2], 0, 0, 0], float)

    @property
    def _factors(self) -> np.ndarray:
        # The two axes differ only by the rounding of `size`.
        x, y = self.size[1] / self.window[2], self.size[0] / self.window[3]
        return np.array([x, y, np.sqrt(x * y), np.sqrt(x * y), 1])


def cut_tiles(
    height: int, width: int, tile_size: int, overlap: int, scale: float = 1
) -> list[Tile]:
    """Covers a scene row by row. The last tile each way is moved back to end at the edge."""
    side = max(1, int(tile_size / scale))
    step = max(1, side - int(overlap / scale))
    rows, columns = min(side, height), min(side, width)
    size = tuple(min(tile_size, max(1, round(length * scale))) for length in (rows, columns))
    return [
        Tile((x, y, columns, rows), (size[0], size[1]))
        for y in (*range(0, height - rows, step), height - rows)
        for x in (*range(0, width - columns, step), width - columns)
    ]


class Letterbox(NamedTuple):
    """A whole image, resized to fit a square canvas and centred on it."""

    size: tuple[int, int]  # (height, width) on the canvas
    corner: tuple[int, int]  # (x, y) of its top left
    factors: tuple[float, float]  # canvas pixels to one of the image's, along x and y

    @property
    def extent(self) -> np.ndarray:
        """The image on the canvas, as an xyxy box."""
        x, y = self.corner
        return np.array([x, y, x + self.size[1], y + self.size[0]], np.float32)

    def from_scene(self, boxes: np.ndarray) -> np.ndarray:
        """[..., 4] xyxy boxes, from the image's pixels to the canvas's."""
        return boxes * np.tile(self.factors, 2) + np.tile(self.corner, 2)

    def to_scene(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes - np.tile(self.corner, 2)) / np.tile(self.factors, 2)


def letterbox(height: int, width: int, side: int) -> Letterbox:
    rows, columns = (max(1, round(n * side / max(height, width))) for n in (height, width))
    corner = (side - columns) // 2, (side - rows) // 2
    return Letterbox((rows, columns), corner, (columns / width, rows / height))


def missing_as_padding(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Gives missing pixels the colour of padding. Black is water, and makes a ship of any shore."""
    from rs_core.layers.resnet import IMAGENET_MEAN  # here, so that readers start without Flax

    padding = IMAGENET_MEAN.round().astype(np.uint8)
    return pixels if valid.all() else np.where(valid[..., None], pixels, padding)


def on_canvas(image: np.ndarray, side: int, corner: tuple[int, int] = (0, 0)) -> np.ndarray:
    """A [h, w, 3] image on a black square, with its top left at (x, y) `corner`."""
    x, y = corner
    return np.pad(image, ((y, side - y - image.shape[0]), (x, side - x - image.shape[1]), (0, 0)))
