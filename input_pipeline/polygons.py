"""Quadrilaterals and rotated boxes on the host, in float64.

A box is (cx, cy, w, h, angle) in pixels and radians, with y down and the angle clockwise.
"""

import numpy as np
import shapely
from numpy.typing import ArrayLike

_CORNER_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def polygons_to_boxes(polygons: ArrayLike) -> np.ndarray:
    """The least-area rectangle around each quadrilateral, whatever the order of its corners.

    Args:
        polygons: [N, 4, 2].

    Returns:
        [N, 5], with w >= h and the angle in [-pi/4, 3pi/4); a square's is below pi/4.
    """
    points = _as_quadrilaterals(polygons)
    # Sorted, so that a tie between two rectangles does not hang on the order of the corners.
    order = np.lexsort((points[..., 1], points[..., 0]))
    points = np.take_along_axis(points, order[..., None], axis=1)
    origin = points[:, :1]
    points = points - origin

    # The best rectangle lies along an edge of the hull, which joins one of the six pairs.
    first, second = np.triu_indices(4, 1)
    pairs = points[:, second] - points[:, first]
    angles = np.arctan2(pairs[..., 1], pairs[..., 0])
    turned = _turn(points[:, None], -angles[..., None])
    low, high = turned.min(axis=2), turned.max(axis=2)
    best = np.arange(len(points)), (high - low).prod(axis=-1).argmin(axis=1)

    angle, (along, across) = angles[best], (high - low)[best].T
    centre = origin[:, 0] + _turn((low + high)[best] / 2, angle)
    period = np.where(np.isclose(along, across, rtol=1e-12, atol=0), np.pi / 2, np.pi)
    angle = _wrap(np.where(along >= across, angle, angle + np.pi / 2), period)
    return np.column_stack([centre, np.maximum(along, across), np.minimum(along, across), angle])


def boxes_to_polygons(boxes: ArrayLike) -> np.ndarray:
    """[N, 5] boxes as [N, 4, 2] corners, clockwise on screen from the box's own top left."""
    rows = np.asarray(boxes, np.float64).reshape(-1, 1, 5)
    return rows[..., :2] + _turn(_CORNER_SIGNS * rows[..., 2:4] / 2, rows[..., 4])


def upright_to_polygons(boxes: np.ndarray) -> np.ndarray:
    """[N, 4] xyxy boxes as [N, 4, 2] corners, clockwise on screen from the top left."""
    return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]


def polygon_bounds(polygons: np.ndarray) -> np.ndarray:
    """[..., 4] xyxy boxes around [..., 4, 2] corners."""
    return np.concatenate([polygons.min(axis=-2), polygons.max(axis=-2)], axis=-1)


def enclosing_rectangle(points: np.ndarray) -> np.ndarray:
    """[4, 2] corners of the least-area rectangle around [P, 2] points; NaN if any is not finite."""
    if not np.isfinite(points).all():
        return np.full((4, 2), np.nan)
    # About the first point, as GEOS loses precision far from the origin.
    outline = shapely.linestrings(np.concatenate([points, points[:1]]) - points[0])
    corners = shapely.get_coordinates(shapely.oriented_envelope(outline))
    return np.resize(corners, (4, 2)) + points[0]  # A line or a point repeats, and has no area.


def untangled(polygons: ArrayLike) -> np.ndarray:
    """[N, 4, 2] quadrilaterals with no crossing edges. Those that had none are unchanged."""
    points = _as_quadrilaterals(polygons).copy(order="F")  # each coordinate in one run of memory
    for crossing, mended in (([0, 1, 2, 3], [0, 2, 1, 3]), ([1, 2, 3, 0], [0, 1, 3, 2])):
        a, b, c, d = (points[:, corner] for corner in crossing)
        crossed = np.flatnonzero(_separates(a, b, c, d))
        crossed = crossed[_separates(c[crossed], d[crossed], a[crossed], b[crossed])]
        points[crossed] = points[crossed][:, mended]
    return np.ascontiguousarray(points)


def polygon_areas(polygons: ArrayLike) -> np.ndarray:
    """[N] areas of [N, 4, 2] quadrilaterals whose edges do not cross."""
    a, b, c, d = _as_quadrilaterals(polygons).swapaxes(0, 1)
    return np.abs(_cross(c - a, d - b)) / 2


def _as_quadrilaterals(polygons: ArrayLike) -> np.ndarray:
    return np.asarray(polygons, np.float64).reshape(-1, 4, 2)


def _turn(points: np.ndarray, angle: np.ndarray) -> np.ndarray:
    x, y, cos, sin = points[..., 0], points[..., 1], np.cos(angle), np.sin(angle)
    return np.stack([x * cos - y * sin, x * sin + y * cos], axis=-1)


def _wrap(angle: np.ndarray, period: np.ndarray) -> np.ndarray:
    offset = (angle + np.pi / 4) % period
    # Rounding can leave an angle a hair under the open end of the range, or on it.
    return np.where(offset > period - 1e-12, 0.0, offset) - np.pi / 4


def _cross(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]


def _separates(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Whether c and d lie on opposite sides of the line through a and b."""
    return _cross(b - a, c - a) * _cross(b - a, d - a) < 0
