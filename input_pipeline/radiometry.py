"""The rule that takes any scene's values to 8-bit RGB, the same in training and prediction."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rs_core.errors import UserError
from rs_core.settings import Settings

# -9999, -32768 and float32's minimum are fill values whether or not the file declares them.
FILL_AT_OR_BELOW = -9999
# No real backscatter lies outside this range, so signed data that does is not in decibels.
DECIBEL_RANGE = (-400.0, 150.0)
# A scene's median is brought towards this share of white, about where 8-bit radar chips have it.
BACKGROUND_LEVEL = 1 / 8


@dataclass(frozen=True)
class Stretch:
    """One scene's mapping to 0..255. Each limit is a number, or one for each band."""

    black: float | np.ndarray = 0.0
    white: float | np.ndarray = 255.0
    gamma: float | np.ndarray = 1.0
    decibels: bool = False

    def to_rgb(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """[h, w, 1 to 3] values to a new [h, w, 3] uint8 array, 0 where not `valid` [h, w]."""
        unchanged = values.dtype == np.uint8 and self is UNCHANGED
        levels = values if unchanged else self._levels(values)
        if levels.shape[-1] == 2:
            mean = (levels[..., :1].astype(np.uint16) + levels[..., 1:]) // 2
            levels = np.concatenate([levels, mean.astype(np.uint8)], axis=-1)
        rgb = np.repeat(levels, 3, axis=-1) if levels.shape[-1] == 1 else levels.copy()
        if not valid.all():
            rgb[~valid] = 0
        return rgb

    def _levels(self, values: np.ndarray) -> np.ndarray:
        share = _amplitude(values, self.decibels) - np.float32(self.black)
        share /= np.float32(self.white - self.black)
        share = np.fmin(np.fmax(share, 0), 1)  # unlike clip, these also remove NaN
        if np.any(self.gamma != 1):
            share **= np.float32(self.gamma)
        return np.rint(255 * share).astype(np.uint8)


UNCHANGED = Stretch()


@dataclass(frozen=True)
class Radiometry(Settings):
    """How pixel values become the 8-bit RGB that the networks see.

    Attributes:
        bands: One to three band numbers, from 1. Needed above four bands.
        nodata: The value of missing pixels, in place of what the file declares.
        decibels: Whether values are in dB. By default they are if many are negative.
        percentiles: The percentiles of a scene's valid pixels that become black and white.
        value_range: Fixed values for black and white, linear between, in place of all else.
    """

    bands: tuple[int, ...] | None = None
    nodata: float | None = None
    decibels: bool | None = None
    percentiles: tuple[float, float] = (0.1, 99.9)
    value_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.bands is not None and not (1 <= len(self.bands) <= 3 and min(self.bands) >= 1):
            raise UserError(f"bands must be 1 to 3 band numbers, from 1, not {list(self.bands)}")
        if not 0 <= self.percentiles[0] < self.percentiles[1] <= 100:
            raise UserError(f"percentiles must rise within 0 to 100, not {list(self.percentiles)}")
        if self.value_range is not None and self.value_range[0] >= self.value_range[1]:
            raise UserError(f"value_range must be [low, high], not {list(self.value_range)}")

    def pick_bands(self, natural: tuple[int, ...], count: int, name: str) -> tuple[int, ...]:
        """Zero-based bands to read, of `count`; `natural` holds those that are not alpha."""
        if self.bands is not None:
            if max(self.bands) > count:
                raise UserError(
                    f"{name} has {count} band(s), but data.radiometry.bands asks for band "
                    f"{max(self.bands)}. Pick bands from 1 to {count}."
                )
            return tuple(band - 1 for band in self.bands)
        if len(natural) > 4:
            raise UserError(
                f"{name} has {count} bands. Pick one to three of them, "
                "such as --set 'data.radiometry.bands=[4,3,2]'."
            )
        return natural[:3]

    def valid_pixels(self, values: np.ndarray, declared_nodata: float | None) -> np.ndarray:
        """Which pixels of [h, w, bands] values hold data, as [h, w] booleans."""
        valid = np.ones(values.shape[:2], bool)
        if values.dtype.kind in "fc":
            valid &= np.isfinite(values).all(axis=-1)
        if values.dtype.kind in "fi":
            valid &= (values > FILL_AT_OR_BELOW).all(axis=-1)
        nodata = declared_nodata if self.nodata is None else self.nodata
        if nodata is not None:
            missing = values == nodata
            # One band at 0 or 255 is an ordinary colour; any other fill value spoils the pixel.
            valid &= ~(missing.all(axis=-1) if 0 <= nodata <= 255 else missing.any(axis=-1))
        return valid

    def fit(self, dtype: np.dtype, sample: Callable[[], np.ndarray]) -> Stretch:
        """A scene's stretch. `sample` gives [N, bands] valid pixels, and is called if needed."""
        if self.value_range is not None:
            return Stretch(*self.value_range)
        if dtype == np.uint8 or not (values := sample()).size:
            return UNCHANGED
        is_complex = dtype.kind == "c"
        if not (is_complex or self.decibels) and (white := _eight_bit_white(values)):
            return Stretch(white=white)
        decibels = _looks_like_decibels(values) if self.decibels is None else self.decibels
        amplitude = _amplitude(values, decibels)
        # Polarisations differ by many dB, so each has its own limits; colours must share theirs.
        radar = is_complex or decibels or values.shape[1] < 3
        groups = amplitude.T if radar else [amplitude.ravel()]
        black, white, gamma = np.transpose([self._limits(group, radar) for group in groups])
        return Stretch(black, white, gamma, decibels)

    def _limits(self, amplitude: np.ndarray, radar: bool) -> tuple[float, float, float]:
        """Black, white and gamma for one flat sample."""
        black = np.percentile(amplitude, self.percentiles[0], method="lower")
        # Many products fill their margins with zeros and do not say so.
        signal = amplitude[amplitude != 0] if amplitude.any() else amplitude
        median, white = np.percentile(signal, [50, self.percentiles[1]], method="higher")
        if radar:
            # At sea even the top percentile is clutter: leave room above it for the ships.
            white = max(white, min(signal.max(), median / BACKGROUND_LEVEL))
        if white <= black:
            black, white = amplitude.min(), amplitude.max()
        if white <= black:
            return black - abs(black), black + (abs(black) or 1), 1.0  # flat: mid grey
        level = np.clip((median - black) / (white - black), 1e-6, BACKGROUND_LEVEL)
        # At most a square root, which is what turns intensity into amplitude.
        return black, white, max(np.log(BACKGROUND_LEVEL) / np.log(level), 0.5)


def _amplitude(values: np.ndarray, decibels: bool) -> np.ndarray:
    with np.errstate(over="ignore"):  # only fill values overflow, and they are masked
        real = (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float32)
    return 10 ** (np.clip(real, *DECIBEL_RANGE) / 20) if decibels else real


def _looks_like_decibels(values: np.ndarray) -> bool:
    if values.dtype.kind not in "fi":
        return False
    in_range = DECIBEL_RANGE[0] <= values.min() and values.max() <= DECIBEL_RANGE[1]
    return bool(in_range and (values < 0).mean() > 0.05)


def _eight_bit_white(values: np.ndarray) -> float | None:
    """The value that stands for 255, where this is an 8-bit picture kept in a wider type."""
    top = float(values.max())
    if values.min() < 0 or top == 0:
        return None
    for white in (1.0, 255.0, 65535.0):
        if white / 255 <= top <= white:
            levels = values.astype(np.float32) * np.float32(255 / white)
            if np.abs(levels - np.rint(levels)).max() < 1e-3:
                return white
    # Resampled 0..255 data is no longer whole. Calibrated backscatter has a median below 1.
    return 255.0 if 64 <= top <= 255 and np.median(values[values > 0]) >= 1 else None
