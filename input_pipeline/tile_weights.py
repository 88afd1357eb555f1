"""How often a tile is drawn. Open water is soon learned; harbours and rare classes are not."""

import numpy as np
from PIL import Image

_COARSE = 16  # pixels averaged across, so that speckle does not count as structure
_FLAT = 4  # grey levels, so that a featureless tile is still drawn


def class_rarities(labels: np.ndarray, classes: int) -> np.ndarray:
    """[classes]: 1 for a class of average size, and 2 for one with a quarter of its objects."""
    counts = np.bincount(labels, minlength=classes)
    return np.sqrt(counts[counts > 0].mean() / np.maximum(counts, 1))


def tile_weight(pixels: np.ndarray, rarities: np.ndarray) -> float:
    """From a tile's [H, W, 3] uint8 pixels, and the [G] rarities of its objects."""
    contrast = np.asarray(Image.fromarray(pixels).convert("L").reduce(_COARSE)).std()
    return float((contrast + _FLAT) * np.sqrt(max(rarities.sum(), 1)))
