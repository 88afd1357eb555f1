"""From the detections of overlapping tiles to one box for each object."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from input_pipeline.polygons import (
    boxes_to_polygons,
    enclosing_rectangle,
    polygon_bounds,
    polygons_to_boxes,
)
from rs_core.ops import paired_rotated_intersection, paired_rotated_iou

_SAME_OBJECT = 0.5  # IoU of two pieces, where both tiles can see
_CUT_TRUST = 0.6  # a whole view leads unless it scores below this share of a cut one
_PAIRS_AT_ONCE = 8192


class Pieces(NamedTuple):
    """Detections in a scene's pixels, each with the tile that it was found in."""

    boxes: np.ndarray  # [N, 5]
    scores: np.ndarray  # [N]
    labels: np.ndarray  # [N]
    windows: np.ndarray  # [N, 4] xyxy

    @property
    def bounds(self) -> np.ndarray:
        return polygon_bounds(boxes_to_polygons(self.boxes))

    def take(self, index: np.ndarray) -> "Pieces":
        return Pieces(*(part[index] for part in self))


def joined(parts: Sequence[Pieces]) -> Pieces:
    nothing = Pieces(np.empty((0, 5)), np.empty(0), np.empty(0, int), np.empty((0, 4)))
    return Pieces(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def suppress(pieces: Pieces, iou_threshold: float) -> Pieces:
    """Greedy NMS within each class, best first. Only neighbours are compared."""
    pieces = pieces.take(np.argsort(-pieces.scores, kind="stable"))
    better, worse = _neighbours(pieces, pieces.bounds, np.arange(len(pieces.scores)))
    better, worse = better[better < worse], worse[better < worse]
    clash = _paired(paired_rotated_iou, pieces.boxes, better, pieces.boxes, worse) > iou_threshold
    better, worse, keep = better[clash], worse[clash], np.ones(len(pieces.scores), bool)
    # Pairs come ordered by their better box, whose own fate is settled by then.
    starts = np.flatnonzero(np.diff(better, prepend=-1, append=-1)).tolist()
    for start, end in pairwise(starts):
        if keep[better[start]]:
            keep[worse[start:end]] = False
    return pieces.take(keep)


def rejoin(pieces: Pieces, height: int, width: int) -> Pieces:
    """Mends objects that a tile's edge cut, which overlap too little for NMS to deal with.

    A cut piece gives way to a tile that saw the object whole. If none did, the pieces are joined.
    """
    bounds = pieces.bounds
    cut = _touches_seam(pieces, bounds, height, width)
    a, b = _neighbours(pieces, bounds, np.flatnonzero(cut))
    other_tile = (pieces.windows[a] != pieces.windows[b]).any(axis=1)
    a, b = a[other_tile], b[other_tile]
    same, covered = _overlap_in_common_view(pieces.take(a), pieces.take(b))

    links = coo_array((np.ones(same.sum()), (a[same], b[same])), shape=(len(cut), len(cut)))
    _, group = connected_components(links, directed=False)
    # A sliver is too rough to match by IoU, but it lies on a larger box that scores better.
    slivers = a[covered & (pieces.scores[b] >= pieces.scores[a]) & (group[a] != group[b])]
    slivers = slivers[~np.isin(group[slivers], np.delete(group, slivers))]  # with no larger part
    return _one_for_each_group(pieces, group, cut, slivers)


def _one_for_each_group(
    pieces: Pieces, group: np.ndarray, cut: np.ndarray, dropped: np.ndarray
) -> Pieces:
    order = np.lexsort((-pieces.scores * np.where(cut, _CUT_TRUST, 1), group))
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    sizes, leaders = np.diff(starts, append=len(order)), order[starts]
    merged = pieces.take(leaders)
    if len(starts):
        merged.scores[:] = np.maximum.reduceat(pieces.scores[order], starts)
    for i in np.flatnonzero(cut[leaders] & (sizes > 1)):
        merged.boxes[i] = _spanning(pieces.take(order[starts[i] : starts[i] + sizes[i]]))
    return merged.take(~np.isin(leaders, dropped))


def _spanning(pieces: Pieces) -> np.ndarray:
    """The box for one object's pieces that agrees best with what each tile saw of it."""
    windows = shapely.box(*pieces.windows.T)
    seen = shapely.intersection(_shapes(pieces.boxes), windows)
    largest, *others = np.argsort(-shapely.area(seen) * pieces.scores, kind="stable")
    # A cut end is drawn roughly, so a piece adds only what no larger one's tile could see.
    whole, looked_at = seen[largest], windows[largest]
    for i in others:
        whole, looked_at = whole | (seen[i] - looked_at), looked_at | windows[i]
    if not whole.area:
        return pieces.boxes[largest]
    points = shapely.get_coordinates(whole)
    around = polygons_to_boxes(enclosing_rectangle(points)[None])[0]
    options = np.array([pieces.boxes[largest], _lengthened(pieces.boxes[largest], points), around])

    in_view = shapely.intersection(_shapes(options)[:, None], windows)
    shared = shapely.area(shapely.intersection(in_view, seen)) @ pieces.scores
    union = (shapely.area(in_view) + shapely.area(seen)) @ pieces.scores - shared
    return options[np.argmax(shared / union)]


def _lengthened(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A box, stretched along its long side to reach as far as [N, 2] points do."""
    angle = box[4] + (np.pi / 2 if box[2] < box[3] else 0)
    axis = np.array([np.cos(angle), np.sin(angle)])
    along = (points - box[:2]) @ axis
    centre = box[:2] + axis * (along.min() + along.max()) / 2
    return np.array([*centre, np.ptp(along), box[2:4].min(), angle])


def _shapes(boxes: np.ndarray) -> np.ndarray:
    return shapely.polygons(boxes_to_polygons(boxes))


def _touches_seam(pieces: Pieces, bounds: np.ndarray, height: int, width: int) -> np.ndarray:
    """Whether a box reaches an edge of its tile that is not an edge of the scene."""
    margin = 2 + 0.1 * pieces.boxes[:, 2:4].max(axis=1, keepdims=True)
    gaps = (bounds - pieces.windows) * [1, 1, -1, -1]
    return ((gaps < margin) & (pieces.windows != [0, 0, width, height])).any(axis=1)


def _neighbours(
    pieces: Pieces, bounds: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a `chosen` box and another of its class whose bounds meet, ordered by the first."""
    frames = shapely.box(*bounds.T)
    first, second = shapely.STRtree(frames).query(frames[chosen])
    first = chosen[first]
    alike = (pieces.labels[first] == pieces.labels[second]) & (first != second)
    return first[alike], second[alike]


def _overlap_in_common_view(a: Pieces, b: Pieces) -> tuple[np.ndarray, np.ndarray]:
    """Whether each pair matches where both tiles see, and whether a lies on a much larger b."""
    low = np.maximum(a.windows[:, :2], b.windows[:, :2])
    high = np.maximum(np.minimum(a.windows[:, 2:], b.windows[:, 2:]), low)
    every = np.arange(len(low))

    def shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return _paired(paired_rotated_intersection, first, every, second, every)

    view = _upright(low, high)
    both, seen_a, seen_b = (
        shared_area(*x) for x in ((a.boxes, b.boxes), (a.boxes, view), (b.boxes, view))
    )
    # What three shapes share is slow to find, so only where this bound leaves a match possible.
    shared = np.minimum.reduce([both, seen_a, seen_b])
    close = shared > _SAME_OBJECT * (seen_a + seen_b - shared)
    overlap = shapely.intersection(_shapes(a.boxes[close]), _shapes(b.boxes[close]))
    shared[close] = shapely.area(shapely.intersection(overlap, _shapes(view[close])))
    same = shared > _SAME_OBJECT * (seen_a + seen_b - shared)
    own = shared_area(a.boxes, _upright(a.windows[:, :2], a.windows[:, 2:]))
    return same, (both > own / 2) & (b.boxes[:, 2] * b.boxes[:, 3] > 2 * own)


def _upright(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """[N, 5] boxes, from their [N, 2] corners."""
    return np.column_stack([(low + high) / 2, high - low, np.zeros(len(low))])


def _paired(
    measure: Callable[..., Any], a: np.ndarray, in_a: np.ndarray, b: np.ndarray, in_b: np.ndarray
) -> np.ndarray:
    """`measure(a[in_a], b[in_b])`, around a's centres so that float32 is enough, in one shape."""
    parts = [np.empty(0)]
    for start in range(0, len(in_a), _PAIRS_AT_ONCE):
        rows = np.arange(start, start + _PAIRS_AT_ONCE).clip(max=len(in_a) - 1)
        first, second = a.take(in_a[rows], axis=0), b.take(in_b[rows], axis=0)
        second[:, :2] -= first[:, :2]
        first[:, :2] = 0
        parts.append(np.asarray(measure(first.astype(np.float32), second.astype(np.float32))))
    return np.concatenate(parts)[: len(in_a)]
