"""From detections and labels to a report."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from input_pipeline.classes import class_key
from input_pipeline.records import LabelledImage
from rs_core.errors import UserError
from rs_jax.results import Detections
from rs_jax.scoring.options import ScoreOptions
from rs_jax.scoring.overlaps import Shapes, overlapping_pairs
from rs_jax.scoring.report import Report
from s2a_jax import metrics


class Candidates(NamedTuple):
    """Detections over many images. `shapes` numbers images as the truths do, classes as here."""

    shapes: Shapes
    scores: np.ndarray
    class_names: Sequence[str]


def score_results(
    results: Sequence[Detections],
    truths: Sequence[LabelledImage],
    options: ScoreOptions | None = None,
) -> Report:
    """Scores each image's detections against the labels at the same position."""
    if len(results) != len(truths):
        raise UserError(f"Got {len(results)} results for {len(truths)} labelled images.")
    names = list(dict.fromkeys(name for result in results for name in result.class_names))
    shapes = _joined([r.polygons for r in results], [r.names for r in results], names)
    scores = np.concatenate([np.empty(0), *(result.scores for result in results)])
    return score_candidates(Candidates(shapes, scores, names), truths, options or ScoreOptions())


def score_candidates(
    found: Candidates, truths: Sequence[LabelledImage], options: ScoreOptions
) -> Report:
    names = sorted({name for truth in truths for name in truth.classes})
    truth = _joined([t.polygons for t in truths], [t.classes for t in truths], names)
    names, renumbered = _merged_classes(names, found.class_names)
    labels = renumbered[found.shapes.labels]
    difficult = np.concatenate([np.empty(0, bool), *(t.difficult for t in truths)]).astype(bool)
    difficult &= not options.counts_difficult
    counts = np.bincount(truth.labels[~difficult], minlength=len(names))
    if not counts.any():
        hint = "Pass --rules v1.5 to count difficult ones" if len(difficult) else "Check the split"
        raise UserError(f"The labels hold no object to score against. {hint}.")

    pairs, iou = overlapping_pairs(found.shapes._replace(labels=labels), truth, min_iou=0.5)
    outcomes = {
        threshold: metrics.match_pairs(pairs, iou, found.scores, difficult, iou_threshold=threshold)
        for threshold in options.iou_thresholds
    }
    return Report(options, len(truths), names, counts, found.scores, labels, outcomes)


def _joined(
    polygons: Sequence[np.ndarray], classes: Iterable[Sequence[str]], names: Sequence[str]
) -> Shapes:
    number = {name: index for index, name in enumerate(names)}
    return Shapes(
        np.concatenate([np.empty((0, 4, 2)), *(part.reshape(-1, 4, 2) for part in polygons)]),
        np.repeat(np.arange(len(polygons)), np.array([len(part) for part in polygons], int)),
        np.array([number[name] for part in classes for name in part], int),
    )


def _merged_classes(labelled: list[str], detected: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The labels' classes, then the others, and each detected class's place among them.

    Task 1 file names spell `Storage Tank` as `storage-tank`, so that much difference is none.
    """
    alike = {class_key(name): name for name in labelled}
    spelled = [name if name in labelled else alike.get(class_key(name), name) for name in detected]
    number = {name: index for index, name in enumerate(dict.fromkeys(labelled + spelled))}
    return list(number), np.array([number[name] for name in spelled], int)
