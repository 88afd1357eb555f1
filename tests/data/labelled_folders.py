"""Small data sets for the readers' tests."""

import zlib

import numpy as np
import rasterio
from PIL import Image

from input_pipeline.polygons import polygons_to_boxes

SHIP = "10 10 50 10 50 30 10 30 ship"
SHIP_BOX = [30, 20, 40, 20, 0]
EAST, NORTH, UTM = 500_000, 4_650_000, "EPSG:32633"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def image(path, width=200, height=100, mode="RGB", **saving):
    """Noise that differs from path to path."""
    rng = np.random.default_rng(zlib.crc32("/".join(path.parts[-3:]).encode()))
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = rng.integers(0, 100, (height, width, 3), np.uint8)
    Image.fromarray(pixels).convert(mode).save(path, **saving)
    return path


def geotiff(path, east=EAST, crs=UTM):
    transform = rasterio.Affine(0.5, 0, east, 0, -0.5, NORTH)
    with rasterio.open(path, "w", "GTiff", 200, 100, 1, crs, transform, "uint8") as file:
        file.write(np.ones((1, 100, 200), np.uint8))
    return path


def dota(root, name="a", rows=SHIP, **size):
    image(root / "images" / f"{name}.png", **size)
    return write(root / "labelTxt" / f"{name}.txt", rows)


def only(dataset, split="train"):
    [record] = dataset.splits[split]
    return record


def names(dataset):
    return {split: [record.name for record in records] for split, records in dataset.splits.items()}


def fatal(dataset):
    [problem] = [problem for problem in dataset.problems if problem.fatal]
    return problem


def assert_boxes(record, expected, atol=1e-6):
    np.testing.assert_allclose(polygons_to_boxes(record.polygons), expected, atol=atol)
