"""Small rasters written for tests."""

import warnings

import numpy as np
import rasterio
from affine import Affine
from rasterio.control import GroundControlPoint

UTM = {"crs": "EPSG:32633", "transform": Affine(0.5, 0, 500000, 0, -0.5, 4650000)}


def write_raster(path, values, driver="GTiff", **profile):
    """Writes [H, W] or [H, W, bands] values."""
    bands = np.atleast_3d(values).transpose(2, 0, 1)
    count, height, width = bands.shape
    profile = {"dtype": bands.dtype, "count": count, "height": height, "width": width} | profile
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"), rasterio.open(path, "w", driver, **profile) as f:
        f.write(bands)
    return path


def curved_lonlat(x, y):
    return 10 + 1e-4 * x + 2e-8 * y * y, 50 - 1e-4 * y + 3e-8 * x * y


def control_points(side=400):
    """A profile whose points follow `curved_lonlat`, which no affine map does."""
    grid = np.linspace(0, side, 5)
    points = [GroundControlPoint(y, x, *curved_lonlat(x, y)) for x in grid for y in grid]
    return {"crs": "EPSG:4326", "gcps": points}
