"""Raw pixel values by window, from a file or an array. The format is told from the first bytes."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from PIL import BmpImagePlugin, ExifTags, Image, ImageOps, JpegImagePlugin, PngImagePlugin
from PIL.WebPImagePlugin import WebPImageFile
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from input_pipeline.georeference import Georeference
from rs_core.errors import UserError

type Window = tuple[int, int, int, int]  # x, y, width, height
type Pixels = tuple[np.ndarray, np.ndarray | None]  # [h, w, bands]; [h, w] where some are masked

MAX_SIDE = 500_000
MAX_PIXELS = 10_000_000_000
MAX_DECODED_PIXELS = 1_000_000_000  # formats that can only be decoded whole
GDAL_CACHE_BYTES = 256 * 2**20

# GDAL is always held to one of these drivers: others, such as VRT, follow paths and addresses.
_DRIVERS = {
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): "GTiff",
    (b"\0\0\0\x0cjP  ",): "JP2OpenJPEG",
    (b"\x89PNG",): "PNG",
    (b"\xff\xd8\xff",): "JPEG",
    (b"BM",): "BMP",
    (b"RIFF",): "WEBP",
}
# Not Image.open, whose own size limit is below that of DOTA's scenes and can only be set globally.
_PILLOW_FILES: dict[str, Callable[[Path], Image.Image]] = {
    "PNG": PngImagePlugin.PngImageFile,
    "JPEG": JpegImagePlugin.JpegImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
    "WEBP": WebPImageFile,
}


class Decoder:
    """What `Scene` needs of a source. `natural_bands` leaves out alpha, and starts with red."""

    height: int
    width: int
    count: int
    natural_bands: tuple[int, ...]
    dtype: np.dtype
    nodata: float | None = None

    def read(self, window: Window, bands: tuple[int, ...]) -> Pixels:
        raise NotImplementedError

    def georeference(self) -> Georeference | None:
        return None

    def close(self) -> None:
        """Frees the file and its pixels."""


class ArrayDecoder(Decoder):
    """[H, W], [H, W, bands] or, as rasterio returns them, [bands, H, W]; masked or not."""

    def __init__(self, array: Any) -> None:
        array = np.asanyarray(array)
        if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "buifc":
            raise UserError(
                "An image must be a path, or an array of numbers shaped [height, width] or "
                f"[height, width, bands], not {array.dtype} {list(array.shape)}."
            )
        if array.ndim == 2:
            array = array[..., None]
        elif array.shape[0] <= 16 < array.shape[2]:
            array = array.transpose(1, 2, 0)
        self._array, self.dtype = array, array.dtype
        self.height, self.width, self.count = array.shape
        self.natural_bands = tuple(range(self.count))

    def read(self, window: Window, bands: tuple[int, ...]) -> Pixels:
        values = _pick(_crop(self._array, window), bands)
        shown = ~np.ma.getmaskarray(values).all(axis=-1) if np.ma.is_masked(values) else None
        return np.ma.getdata(values), shown


class PillowDecoder(Decoder):
    """8-bit PNG, JPEG, BMP and WebP: decoded once, at the first read."""

    def __init__(self, path: Path, driver: str) -> None:
        self._path, self._driver = path, driver
        self._lock = threading.Lock()
        with _reading(path):
            self._image = image = _PILLOW_FILES[driver](path)
            # Viewers and labelling tools show a photograph turned as its camera recorded.
            self._turn = image.getexif().get(ExifTags.Base.Orientation) if driver == "JPEG" else 1
        self.width, self.height = image.size[:: -1 if self._turn in (5, 6, 7, 8) else 1]
        self.count = 1 if image.mode in ("1", "L", "LA") else 3
        self.natural_bands, self.dtype = tuple(range(self.count)), np.dtype(np.uint8)
        self._alpha = image.has_transparency_data

    @cached_property
    def _decoded(self) -> Image.Image:
        self._image.load()
        if self._turn in range(2, 9):
            ImageOps.exif_transpose(self._image, in_place=True)
        return self._image

    def read(self, window: Window, bands: tuple[int, ...]) -> Pixels:
        x, y, width, height = window
        mode = ("L" if self.count == 1 else "RGB") + ("A" if self._alpha else "")
        with self._lock, _reading(self._path):
            part = self._decoded.crop((x, y, x + width, y + height))
        values = np.atleast_3d(np.asarray(part if part.mode == mode else part.convert(mode)))
        return _pick(values, bands), values[..., -1] > 0 if self._alpha else None

    def georeference(self) -> Georeference | None:
        beside = self._path.with_name(f"{self._path.name}.aux.xml")  # the only place for a CRS
        usable = beside.is_file() and self._turn not in range(2, 9)
        return _read_georeference(self._path, self._driver) if usable else None

    def close(self) -> None:
        self._image.close()


class GdalDecoder(Decoder):
    """TIFF and JPEG 2000, by window; and 16-bit PNG, of which Pillow would drop the low byte."""

    def __init__(self, path: Path, driver: str) -> None:
        self._path, self._driver = path, driver
        self._lock = threading.Lock()
        with self._guarded():
            self._file = file = _open_with_gdal(path, driver)
            meanings = file.colorinterp
            self._masked = MaskFlags.per_dataset in file.mask_flag_enums[0]
            self._palette = _palette(file) if meanings[0] == ColorInterp.palette else None
        self.height, self.width = file.shape
        self._alpha = meanings.index(ColorInterp.alpha) if ColorInterp.alpha in meanings else None
        if self._palette is None:
            self.count, self.nodata = file.count, file.nodata
            if Path(f"{path}.aux.xml").exists():
                with _with_side_files(path, driver) as described:
                    self.nodata = described.nodata
            self.natural_bands = _natural_bands(meanings)
            self.dtype = np.dtype(file.dtypes[0].replace("complex_int16", "complex64"))
        else:
            self.count, self.natural_bands, self.dtype = 3, (0, 1, 2), np.dtype(np.uint8)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        # An empty listing hides .ovr and .msk files, which GDAL would open with any driver.
        alone = rasterio.Env(
            GDAL_CACHEMAX=GDAL_CACHE_BYTES,
            GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR",
            GDAL_PAM_ENABLED="NO",
        )
        with self._lock, alone, _reading(self._path):
            yield

    @cached_property
    def _whole(self) -> np.ndarray:
        return self._file.read().transpose(1, 2, 0)

    def _values(self, window: Window, bands: tuple[int, ...]) -> np.ndarray:
        if self._driver == "PNG":  # a step backwards would decode it again from the top
            return _pick(_crop(self._whole, window), bands)
        indexes = [band + 1 for band in bands]
        return self._file.read(indexes, window=rasterio.windows.Window(*window)).transpose(1, 2, 0)

    def read(self, window: Window, bands: tuple[int, ...]) -> Pixels:
        with self._guarded():
            if self._palette is not None:
                colours = self._palette[self._values(window, (0,))[..., 0]]
                return _pick(colours, bands), colours[..., 3] > 0
            return self._values(window, bands), self._shown(window, bands)

    def _shown(self, window: Window, bands: tuple[int, ...]) -> np.ndarray | None:
        if self._alpha is not None:
            # GDAL calls any fourth 8-bit band alpha; one that the user picks is data.
            return (
                None if self._alpha in bands else self._values(window, (self._alpha,))[..., 0] > 0
            )
        if self._masked and self._driver != "PNG":
            return self._file.read_masks(1, window=rasterio.windows.Window(*window)) > 0
        return None

    def georeference(self) -> Georeference | None:
        return _read_georeference(self._path, self._driver)

    def close(self) -> None:
        self._file.close()
        self.__dict__.pop("_whole", None)


def open_decoder(path: Path) -> Decoder:
    """Reads the header alone, and refuses an image that is over the size limits."""
    if not path.is_file():
        raise UserError(f"There is no image file at {path}. Check the path.")
    with _reading(path), path.open("rb") as file:
        head = file.read(32)
    driver = next((name for magic, name in _DRIVERS.items() if head.startswith(magic)), None)
    if driver is None:
        raise UserError(
            f"{path} is not a TIFF, PNG, JPEG, JPEG 2000, BMP or WebP image. "
            "Convert it to GeoTIFF, for example with gdal_translate."
        )
    whole = driver in _PILLOW_FILES
    deep_png = driver == "PNG" and head[24:25] == b"\x10"
    decoder = (PillowDecoder if whole and not deep_png else GdalDecoder)(path, driver)
    height, width = decoder.height, decoder.width
    limit = MAX_DECODED_PIXELS if whole else MAX_PIXELS
    if height * width > limit or max(height, width) > MAX_SIDE:
        decoder.close()
        raise UserError(
            f"{path} is {width:,} x {height:,} pixels; the limit for its format is {limit:,} in "
            f"all and {MAX_SIDE:,} a side. Cut it into smaller GeoTIFFs."
        )
    return decoder


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError, EOFError, RasterioError) as error:
        raise UserError(
            f"Cannot read the image {path}: {error.__cause__ or error}. "
            "If it is damaged or cut short, copy or export it again."
        ) from error


def _open_with_gdal(path: Path, driver: str) -> Any:
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(path.absolute(), driver=driver)


@contextmanager
def _with_side_files(path: Path, driver: str) -> Iterator[Any]:
    """Opens the header again, this time with its world file and .aux.xml in sight."""
    unlisted = rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE")  # a folder may hold 100,000 chips
    with unlisted, _reading(path), _open_with_gdal(path, driver) as file:
        yield file


def _read_georeference(path: Path, driver: str) -> Georeference | None:
    with _with_side_files(path, driver) as file:
        return Georeference.of(file)


def _natural_bands(meanings: tuple[ColorInterp, ...]) -> tuple[int, ...]:
    colours = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    first = [meanings.index(colour) for colour in colours] if set(colours) <= set(meanings) else []
    rest = [i for i, meaning in enumerate(meanings) if meaning != ColorInterp.alpha] or [0]
    return tuple(dict.fromkeys(first + rest))


def _palette(file: Any) -> np.ndarray:
    """RGBA for every possible index; GDAL gives the nodata index an alpha of 0."""
    table, entries = np.zeros((2**16, 4), np.uint8), file.colormap(1)
    table[list(entries)] = list(entries.values())
    return table


def _crop(array: np.ndarray, window: Window) -> np.ndarray:
    x, y, width, height = window
    return array[y : y + height, x : x + width]


def _pick(values: np.ndarray, bands: tuple[int, ...]) -> np.ndarray:
    leading = bands == tuple(range(len(bands)))
    return values[..., : len(bands)] if leading else values[..., list(bands)]
