"""DOTA's rules for matching detections and for average precision, over any IoU. NumPy only."""

from typing import Literal, NamedTuple

import numpy as np

type APKind = Literal["11-point", "area"]

# What becomes of a detection. One that lies on a difficult object counts as neither.
HIT, FALSE_ALARM, IGNORED = 1, 0, -1

# As the official script makes them: three fall just above 0.3, 0.6 and 0.7, so a recall of
# exactly that misses its level. Published figures include this.
RECALL_LEVELS = np.arange(0.0, 1.1, 0.1)


class Curve(NamedTuple):
    """Precision and recall after each counted detection, by falling score."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


def match_detections(
    iou: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    truth_labels: np.ndarray,
    difficult: np.ndarray,
    *,
    iou_threshold: float = 0.5,
) -> np.ndarray:
    """Matches one image's D detections to its G objects, given their [D, G] IoU.

    Returns:
        [D] outcomes: HIT, FALSE_ALARM or IGNORED.
    """
    same_class = np.asarray(labels)[:, None] == np.asarray(truth_labels)
    pairs = np.nonzero(same_class & (np.asarray(iou) > iou_threshold))
    return match_pairs(
        pairs, np.asarray(iou)[pairs], scores, difficult, iou_threshold=iou_threshold
    )


def match_pairs(
    pairs: tuple[np.ndarray, np.ndarray],
    iou: np.ndarray,
    scores: np.ndarray,
    difficult: np.ndarray,
    *,
    iou_threshold: float = 0.5,
) -> np.ndarray:
    """Matches from a sparse list of overlaps.

    Each detection claims the object that it overlaps most, if by more than the threshold. The
    best-scoring claim wins, the earliest on a tie, and the others get no second choice.

    Args:
        pairs: [K] detection indices and [K] object indices, of the same image and class.
        iou: [K].
        scores: [D].
        difficult: [G] booleans.

    Returns:
        [D] outcomes.
    """
    close = iou > iou_threshold
    detections, objects = pairs[0][close], pairs[1][close]
    best = _first_of_each(detections, np.lexsort((objects, -iou[close])))
    detections, objects = detections[best], objects[best]
    winners = _first_of_each(objects, _by_falling(np.asarray(scores)[detections]))

    outcomes = np.full(len(scores), FALSE_ALARM, np.int8)
    outcomes[detections[winners]] = HIT
    outcomes[detections[np.asarray(difficult, bool)[objects]]] = IGNORED
    return outcomes


def precision_recall(scores: np.ndarray, outcomes: np.ndarray, truth_count: int) -> Curve:
    """The curve of [D] detections against `truth_count` counted objects, at least one."""
    order = _by_falling(scores)
    order = order[outcomes[order] != IGNORED]
    hits = np.cumsum(outcomes[order] == HIT)
    return Curve(scores[order], hits / np.arange(1, len(hits) + 1), hits / truth_count)


def average_precision(curve: Curve, kind: APKind = "11-point") -> float:
    """VOC 2007's mean over 11 recall levels, or the area under the curve's upper envelope."""
    envelope = np.maximum.accumulate(curve.precision[::-1])[::-1]
    if kind == "area":
        return float(np.sum(envelope * np.diff(curve.recall, prepend=0)))
    return float(np.append(envelope, 0)[np.searchsorted(curve.recall, RECALL_LEVELS)].mean())


def class_curves(
    scores: np.ndarray, labels: np.ndarray, outcomes: np.ndarray, truth_counts: np.ndarray
) -> dict[int, Curve]:
    """A curve for each class that has a counted object."""
    scores, labels, outcomes = np.asarray(scores), np.asarray(labels), np.asarray(outcomes)
    return {
        label: precision_recall(scores[labels == label], outcomes[labels == label], count)
        for label, count in enumerate(np.asarray(truth_counts))
        if count > 0
    }


def average_precisions(
    scores: np.ndarray,
    labels: np.ndarray,
    outcomes: np.ndarray,
    truth_counts: np.ndarray,
    *,
    kind: APKind = "11-point",
) -> np.ndarray:
    """AP by class, from [D] detections of all images and [C] counts of objects not difficult.

    Returns:
        [C], NaN for a class with no counted object.
    """
    precisions = np.full(len(truth_counts), np.nan)
    for label, curve in class_curves(scores, labels, outcomes, truth_counts).items():
        precisions[label] = average_precision(curve, kind)
    return precisions


class OperatingPoint(NamedTuple):
    """What keeping the detections that score `min_score` or more gives."""

    min_score: float
    f1: float
    precision: float
    recall: float


def best_f1(curve: Curve) -> OperatingPoint | None:
    """The score threshold of highest F1; None where nothing was hit."""
    if not curve.recall.any():
        return None
    f1 = 2 * curve.precision * curve.recall / np.maximum(curve.precision + curve.recall, 1e-12)
    # A threshold cannot part equal scores, so only the last of each run can be chosen.
    best = np.argmax(np.where(np.append(np.diff(curve.scores) != 0, True), f1, -1))
    return OperatingPoint(*(float(x[best]) for x in (curve.scores, f1, *curve[1:])))


def _by_falling(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores, kind="stable")


def _first_of_each(groups: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each group, by rising number, the index of its member that comes first in `order`."""
    return order[np.unique(groups[order], return_index=True)[1]]
