"""Between a scene's pixels and the ground. All in float64: float32 steps are 0.5 m in UTM."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from affine import Affine
from rasterio import warp
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.transform import GCPTransformer

from rs_core.errors import UserError

log = logging.getLogger(__name__)

LONLAT = "EPSG:4326"
WGS84_RADIUS = 6378137.0
WGS84_ECCENTRICITY_SQUARED = 6.69437999014e-3


class Unreachable(UserError):
    """Points that have no place in the coordinate system that they were to be moved to."""


@dataclass(frozen=True, eq=False)
class Georeference:
    """Where a scene lies. Points are [..., 2]: pixels as (x, y), from the top left corner.

    Attributes:
        crs: The scene's own coordinate system.
        transform: From pixels to that system: an affine map, or control points, through which
            GDAL fits the polynomial that QGIS draws the scene with.
        centre: The pixel at which the ground resolution is measured.
    """

    crs: CRS
    transform: Affine | tuple[GroundControlPoint, ...]
    centre: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def of(cls, dataset: Any) -> Georeference | None:
        """That of an open rasterio dataset, or None where it is not tied to the Earth."""
        centre = (dataset.width / 2, dataset.height / 2)
        affine, (points, points_crs) = dataset.transform, dataset.gcps
        if _on_earth(dataset.crs) and not (affine.is_identity or affine.is_degenerate):
            place = cls(dataset.crs, affine, centre)
        elif _on_earth(points_crs) and len(points) >= 3:
            place = cls(points_crs, _unbroken(points, points_crs), centre)
        else:
            return None
        try:
            place.to_lonlat(np.array(centre))
        except (CPLE_BaseError, Unreachable) as error:
            log.warning(f"The georeferencing of {dataset.name} cannot be used: {error}")
            return None
        return place

    def to_map(self, points: np.ndarray) -> np.ndarray:
        """Pixels to (x, y) in the scene's own system."""
        points = np.asarray(points, np.float64)
        if isinstance(self.transform, Affine):
            return _apply(self.transform, points)
        if not points.size:
            return points
        columns, rows = points.reshape(-1, 2).T
        with GCPTransformer(list(self.transform)) as fit:
            return np.stack(fit.xy(rows, columns, offset="ul"), axis=-1).reshape(points.shape)

    def to_crs(self, points: np.ndarray, crs: Any) -> np.ndarray:
        """Pixels to (x, y) in any system. Longitude comes first."""
        return reproject(self.to_map(points), self.crs, crs)

    def to_lonlat(self, points: np.ndarray) -> np.ndarray:
        """Pixels to (longitude, latitude) on WGS 84."""
        return self.to_crs(points, LONLAT)

    def to_pixels(self, points: np.ndarray, crs: Any = None) -> np.ndarray:
        """(x, y) in `crs`, by default the scene's own, to pixels. Longitude comes first."""
        points = reproject(points, self.crs if crs is None else crs, self.crs)
        if self.crs.is_geographic:
            points = near_longitude(points, self.to_map(np.array(self.centre))[0])
        if isinstance(self.transform, Affine):
            return _apply(~self.transform, points)
        # GDAL fits its inverse separately, which can be pixels away from undoing `to_map`.
        pixels = first_guess = self._fitted_inverse(points)
        for _ in range(4):
            pixels = pixels + first_guess - self._fitted_inverse(self.to_map(pixels))
        return pixels

    def ground_vectors(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Metres (east, north) on the ellipsoid between nearby pixels, whatever the projection."""
        first, second = self.to_lonlat(start), self.to_lonlat(end)
        step = np.radians(near_longitude(second, first[..., 0]) - first)
        latitude = np.radians(first[..., 1] + second[..., 1]) / 2
        flattening = 1 - WGS84_ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
        east = WGS84_RADIUS * np.cos(latitude) / np.sqrt(flattening)
        north = WGS84_RADIUS * (1 - WGS84_ECCENTRICITY_SQUARED) / flattening**1.5
        return step * np.stack([east, north], axis=-1)

    @property
    def metres_per_pixel(self) -> float:
        """The side of a square with the ground area of the central pixel."""
        centre = np.array([self.centre, self.centre])
        return float(np.sqrt(abs(np.linalg.det(self.ground_vectors(centre, centre + np.eye(2))))))

    def _fitted_inverse(self, points: np.ndarray) -> np.ndarray:
        if not points.size:
            return points
        with GCPTransformer(list(self.transform)) as fit:
            rows, columns = fit.rowcol(*points.reshape(-1, 2).T, op=np.positive)
        return np.stack([columns, rows], axis=-1).reshape(points.shape)


def reproject(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """[..., 2] points from one coordinate system to another, each as rasterio accepts it."""
    points = np.asarray(points, np.float64)
    if not points.size or CRS.from_user_input(source) == CRS.from_user_input(target):
        return points
    try:
        moved = warp.transform(source, target, *points.reshape(-1, 2).T)
    except CPLE_BaseError as error:
        raise Unreachable(str(error)) from error
    if not np.isfinite(moved).all():  # all that GDAL says, after its first 20 failures
        raise Unreachable("A point is outside the projection's domain")
    return np.stack(moved, axis=-1).reshape(points.shape)


def near_longitude(lonlat: np.ndarray, longitude: float | np.ndarray) -> np.ndarray:
    """The same places, written within 180 degrees of `longitude`: no jump at the antimeridian."""
    turns = np.rint((lonlat[..., 0] - longitude) / 360)
    return np.stack([lonlat[..., 0] - 360 * turns, lonlat[..., 1]], axis=-1)


def _unbroken(points: list[GroundControlPoint], crs: CRS) -> tuple[GroundControlPoint, ...]:
    """Control points with no jump at the antimeridian, which a polynomial could not follow."""
    if not crs.is_geographic:
        return tuple(points)
    places = near_longitude(np.array([(p.x, p.y) for p in points]), points[0].x)
    return tuple(
        GroundControlPoint(p.row, p.col, x, y) for p, (x, y) in zip(points, places, strict=True)
    )


def _apply(transform: Affine, points: np.ndarray) -> np.ndarray:
    a, b, c, d, e, f = transform[:6]
    return points @ np.array([[a, d], [b, e]]) + (c, f)


def _on_earth(crs: CRS | None) -> bool:
    return crs is not None and (crs.is_projected or crs.is_geographic)
