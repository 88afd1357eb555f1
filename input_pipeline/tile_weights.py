"""How often a tile is drawn. Open water is soon learned; harbours and rare classes are not."""

import numpy as np
from PIL import Image

_COARSE = 16  # pixels averaged across, so that speckle does not count as structure
_FLAT = 4  # grey levels, so that a featureless tile is still drawn


def class_rarities(labels: np.ndarray, classes: int) -> np.ndarray:
    """[classes]: 1 for a class of average size, and 2 for one with a quarter of its objects."""
    counts = np.bincount(labels, minlength=classes)
    return np.sqrt(counts[counts > 0].mean() / np.maximum(counts, 1))


def busyness(pixels: np.ndarray) -> float:
    """The large-scale contrast of [H, W, 3] uint8 pixels, in grey levels, and never 0."""
    return float(np.asarray(Image.fromarray(pixels).convert("L").reduce(_COARSE)).std() + _FLAT)


def tile_weight(pixels: np.ndarray, rarities: np.ndarray) -> float:
    """From a tile's pixels, and the [G] rarities of its objects."""
    return float(busyness(pixels) * np.sqrt(max(rarities.sum(), 1)))
