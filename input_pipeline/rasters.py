"""Any image, of any size, as windows of 8-bit RGB.

Pillow and GDAL are imported on first use: reading labels needs this module, and often neither.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from input_pipeline.radiometry import Radiometry, Stretch

if TYPE_CHECKING:
    from input_pipeline.decoders import Decoder, Window
    from input_pipeline.georeference import Georeference

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".jp2")
STRIP_PIXELS = 4_000_000  # held at once while a large window is read
SAMPLE_PIXELS = 1_000_000  # from which a scene's stretch is fitted


class Scene:
    """An open image. Every window gets the same stretch, fitted at the first read.

    Attributes:
        name: The file's full stem, or "image" for an array.
        source: The path or the array that it was opened from.
        path: None for an array.
    """

    def __init__(self, source: Path | np.ndarray, decoder: Decoder, radiometry: Radiometry) -> None:
        self.source, self.radiometry, self._decoder = source, radiometry, decoder
        self.path = source if isinstance(source, Path) else None
        self.name = self.path.stem if self.path else "image"
        self.height, self.width = decoder.height, decoder.width
        described = str(self.path or "The array")
        self._bands = radiometry.pick_bands(decoder.natural_bands, decoder.count, described)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._decoder.close()

    @cached_property
    def georeference(self) -> Georeference | None:
        return self._decoder.georeference()

    def read(
        self, window: Window | None = None, size: tuple[int, int] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Reads part of the image, or all of it.

        Args:
            window: (x, y, width, height), inside the image.
            size: (height, width) to resample to, as Pillow's bilinear filter does.

        Returns:
            [h, w, 3] uint8, 0 where there is no data, and [h, w] booleans, True where there is.
        """
        x, y, width, height = map(
            int, (0, 0, self.width, self.height) if window is None else window
        )
        if not (0 <= x < x + width <= self.width and 0 <= y < y + height <= self.height):
            raise ValueError(f"window {window} is not inside {self.width} x {self.height} pixels")
        new_height, new_width = (height, width) if size is None else map(int, size)

        # The filter is separable, so each strip is narrowed first and the scene is never whole.
        rgb, cover = np.empty((height, new_width, 3), np.uint8), np.empty((height, new_width), "u1")
        for strip in _strips((x, y, width, height)):
            values, valid = self._values(strip)
            rows = slice(strip[1] - y, strip[1] - y + len(valid))
            rgb[rows] = _resized(self._stretch.to_rgb(values, valid), len(valid), new_width)
            cover[rows] = (
                255 if valid.all() else _resized(valid * np.uint8(255), len(valid), new_width)
            )
        rgb = _resized(rgb, new_height, new_width)
        if cover.min() == 255:
            return rgb, np.ones((new_height, new_width), bool)
        valid = _resized(cover, new_height, new_width) >= 128
        rgb[~valid] = 0
        return rgb, valid

    def _values(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        values, shown = self._decoder.read(window, self._bands)
        valid = self.radiometry.valid_pixels(values, self._decoder.nodata)
        return values, valid if shown is None else valid & shown

    @cached_property
    def _stretch(self) -> Stretch:
        return self.radiometry.fit(self._decoder.dtype, self._sample)

    def _sample(self) -> np.ndarray:
        """[N, bands] valid pixels on an even grid over the whole scene."""
        step = math.ceil(math.sqrt(self.height * self.width / SAMPLE_PIXELS))
        parts = []
        for strip in _strips((0, 0, self.width, self.height)):
            values, valid = self._values(strip)
            grid = np.s_[-strip[1] % step :: step, ::step]
            parts.append(values[grid][valid[grid]])
        return np.concatenate(parts)


def open_scene(source: str | Path | np.ndarray, radiometry: Radiometry = Radiometry()) -> Scene:  # noqa: B008
    """Opens an image file or an array, for use in a `with` block. No pixel is read yet."""
    from input_pipeline.decoders import ArrayDecoder, open_decoder

    if not isinstance(source, str | os.PathLike):
        return Scene(source, ArrayDecoder(source), radiometry)
    decoder = open_decoder(path := Path(source).expanduser())
    try:
        return Scene(path, decoder, radiometry)
    except BaseException:
        decoder.close()
        raise


def image_size(path: str | Path) -> tuple[int, int]:
    """(height, width), from the header."""
    from input_pipeline.decoders import open_decoder

    decoder = open_decoder(Path(path))
    decoder.close()
    return decoder.height, decoder.width


def _strips(window: Window) -> Iterator[Window]:
    x, y, width, height = window
    rows = max(1, STRIP_PIXELS // width)
    for top in range(y, y + height, rows):
        yield x, top, width, min(rows, y + height - top)


def _resized(image: np.ndarray, height: int, width: int) -> np.ndarray:
    from PIL import Image

    if image.shape[:2] == (height, width):
        return image
    return np.array(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))
