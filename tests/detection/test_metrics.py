import numpy as np
import pytest

from s2a_jax import metrics
from s2a_jax.metrics import FALSE_ALARM, HIT, IGNORED, average_precisions, match_detections
from tests.detection.plain_scoring import plain_ap


def outcomes_of(iou, scores, difficult):
    iou = np.array(iou, float).reshape(len(scores), len(difficult))
    labels, truth_labels = np.zeros(len(scores), int), np.zeros(len(difficult), int)
    return match_detections(iou, np.array(scores), labels, truth_labels, difficult).tolist()


@pytest.mark.parametrize(
    ("truths", "hits", "eleven_point", "area"),
    [(2, 1, 6 / 11, 0.5), (10, 3, 3 / 11, 0.3), (3, 2, 7 / 11, 2 / 3), (4, 0, 0, 0), (9, 9, 1, 1)],
)
def test_ap_as_the_official_script_has_it(truths, hits, eleven_point, area):
    found = np.ones(hits), np.zeros(hits, int), np.full(hits, HIT), [truths]
    assert average_precisions(*found) == pytest.approx([eleven_point])
    assert average_precisions(*found, kind="area") == pytest.approx([area])


def test_an_iou_of_exactly_one_half_misses():
    assert outcomes_of([0.5, 0.5001], [0.9, 0.8], [False]) == [FALSE_ALARM, HIT]


def test_a_detection_has_no_second_choice():
    assert outcomes_of([[0.9, 0.8], [0.7, 0]], [0.5, 0.6], [False] * 2) == [FALSE_ALARM, HIT]


def test_every_detection_of_a_difficult_object_is_ignored():
    assert outcomes_of([0.9, 0.8, 0.2], [0.9, 0.8, 0.7], [True]) == [IGNORED, IGNORED, FALSE_ALARM]


def test_images_with_no_objects_or_no_detections():
    assert outcomes_of([], [0.9], []) == [FALSE_ALARM]
    assert outcomes_of([], [], [False]) == []


def test_a_class_with_no_counted_object_has_no_ap():
    ap = average_precisions(np.ones(2), np.arange(2), np.array([HIT, FALSE_ALARM]), [1, 0])
    np.testing.assert_array_equal(ap, [1, np.nan])


@pytest.mark.parametrize("kind", ["11-point", "area"])
@pytest.mark.parametrize("seed", range(15))
def test_equals_a_plain_loop_with_ties_everywhere(seed, kind):
    rng = np.random.default_rng(seed)
    iou, scores = (rng.random((80, 36)) ** 12).round(1), rng.random(80).round(1)
    labels, truth_labels, difficult = (
        rng.integers(3, size=80),
        np.arange(36) % 3,
        rng.random(36) < 0.2,
    )
    outcomes = match_detections(iou, scores, labels, truth_labels, difficult)
    ours = average_precisions(
        scores, labels, outcomes, np.bincount(truth_labels[~difficult]), kind=kind
    )
    for label in range(3):
        rows, columns = labels == label, truth_labels == label
        detections = list(zip(scores[rows], iou[rows][:, columns], strict=True))
        assert ours[label] == pytest.approx(plain_ap(detections, difficult[columns], kind=kind))


@pytest.mark.parametrize("seed", range(10))
def test_best_f1_is_the_best_that_any_threshold_gives(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random(60).round(1)
    outcomes = np.where(rng.random(60) < scores, HIT, FALSE_ALARM)
    f1 = {t: 2 * outcomes[scores >= t].sum() / (50 + (scores >= t).sum()) for t in scores}
    point = metrics.best_f1(metrics.precision_recall(scores, outcomes, 50))
    assert point.f1 == pytest.approx(max(f1.values())) == f1[point.min_score]
