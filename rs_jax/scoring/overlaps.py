"""Which detections overlap which objects, and by how much, on the polygons as drawn."""

from typing import NamedTuple

import numpy as np
import shapely

from input_pipeline.polygons import polygon_areas, untangled

BATCH_PAIRS = 2048  # keeps the working arrays in the processor's cache


class Shapes(NamedTuple):
    """The N quadrilaterals of many images: [N, 4, 2] corners, [N] image and class numbers."""

    polygons: np.ndarray
    images: np.ndarray
    labels: np.ndarray


def overlapping_pairs(
    found: Shapes, truth: Shapes, min_iou: float
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Every pair of one image and class whose IoU exceeds `min_iou`, and some whose does not.

    Returns:
        [K] indices into `found` and into `truth`, and their [K] IoU.
    """
    ours, theirs = _sound(found.polygons), _sound(truth.polygons)
    our_hulls, their_hulls = _upright_hulls(ours), _upright_hulls(theirs)
    i, j = _neighbours(found, our_hulls, truth, their_hulls)

    # Intersecting is the costly step: skip it where even the upright hulls share too little.
    area_i, area_j = polygon_areas(ours)[i], polygon_areas(theirs)[j]
    hull_i, hull_j = our_hulls[i], their_hulls[j]
    sides = np.minimum(hull_i, hull_j)[:, 1] - np.maximum(hull_i, hull_j)[:, 0]
    at_most, total = np.minimum(sides.prod(axis=1), np.minimum(area_i, area_j)), area_i + area_j
    possible = at_most > 0.999 * min_iou * (total - at_most)
    i, j, total = i[possible], j[possible], total[possible]

    shared = np.empty(len(i))
    for start in range(0, len(i), BATCH_PAIRS):
        batch = slice(start, start + BATCH_PAIRS)
        shared[batch] = shared_areas(ours[i[batch]], theirs[j[batch]])
    return (i, j), shared / (total - shared)


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The [K] areas in which [K, 4, 2] quadrilaterals meet; they may be concave.

    A polygon is a signed sum of the regions under its edges. Summed over all pairs of edges, that
    makes the shared area half the signed area between them. Nothing is clipped or sorted, so
    shared edges are no special case, and it is many times faster than GEOS.
    """
    a = np.ascontiguousarray((first - first[:, :1]).T)[:, :, None]  # [(x, y), edge, 1, K]
    b = np.ascontiguousarray((second - first[:, :1]).T)[:, None]  # [(x, y), 1, edge, K]
    a_end, b_end = np.roll(a, -1, axis=1), np.roll(b, -1, axis=2)
    left = np.maximum(np.minimum(a[0], a_end[0]), np.minimum(b[0], b_end[0]))
    right = np.minimum(np.maximum(a[0], a_end[0]), np.maximum(b[0], b_end[0]))
    width = np.maximum(right - left, 0) * np.sign(a_end[0] - a[0]) * np.sign(b_end[0] - b[0])

    gap_left, gap_right = (_y_at(x, a, a_end) - _y_at(x, b, b_end) for x in (left, right))
    gaps = np.abs(gap_left) + np.abs(gap_right)
    # Between edges that cross lie two triangles, which is less than the trapezoid.
    gaps += 2 * np.minimum(gap_left * gap_right, 0) / np.where(gaps > 0, gaps, 1)
    return np.abs((width * gaps).sum(axis=(0, 1))) / 4


def _y_at(x: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    run, rise = end - start
    return start[1] + (x - start[0]) * (rise / np.where(run == 0, 1, run))


def _sound(polygons: np.ndarray) -> np.ndarray:
    """Corners may come in any order. A polygon with one that is not finite meets nothing."""
    return untangled(np.where(np.isfinite(polygons).all(axis=(1, 2), keepdims=True), polygons, 0))


def _upright_hulls(polygons: np.ndarray) -> np.ndarray:
    """[N, (low, high), 2]."""
    corners = np.ascontiguousarray(polygons.swapaxes(0, 1))
    return np.stack([corners.min(axis=0), corners.max(axis=0)], axis=1)


def _neighbours(
    found: Shapes, our_hulls: np.ndarray, truth: Shapes, their_hulls: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of the same image and class whose upright hulls meet."""
    objects, pairs = _by_image(truth.images), [np.empty((2, 0), np.int64)]
    for image, here in _by_image(found.images).items():
        if (there := objects.get(image)) is not None:
            # The tree looks only at extents, and a diagonal is the cheapest shape to build.
            tree = shapely.STRtree(shapely.linestrings(their_hulls[there]))
            i, j = tree.query(shapely.linestrings(our_hulls[here]))
            same_class = found.labels[here[i]] == truth.labels[there[j]]
            pairs.append(np.stack([here[i], there[j]])[:, same_class])
    i, j = np.hstack(pairs)
    return i, j


def _by_image(images: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(images, kind="stable")
    numbers, starts = np.unique(images[order], return_index=True)
    return dict(zip(numbers.tolist(), np.split(order, starts)[1:], strict=True))
