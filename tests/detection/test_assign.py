import jax
import numpy as np
import pytest

from rs_core.ops import rotated_iou
from s2a_jax import max_iou_hq_assign
from s2a_jax.anchors import grid_anchors, level_shapes
from s2a_jax.assign import assign_boxes, ignore_inside
from tests.boxes import random_boxes


def plain_assign(iou, factor):
    assigned = []
    for column in iou.T:
        best = column.max()
        assigned.append(column.argmax() if best >= 0.5 else -1 if best < 0.4 else -2)
    for g, row in enumerate(iou):
        for a in np.flatnonzero((row == row.max()) & (row > 0)):
            if iou[:, a].max() - row[a] < factor:
                assigned[a] = g
    return assigned


@pytest.mark.parametrize("factor", [0.3, 0.6, 2.0])
@pytest.mark.parametrize("seed", range(4))
def test_equals_a_plain_loop(seed, factor):
    rng = np.random.default_rng(seed)
    iou = rng.integers(0, 17, (12, 90)) / 16 * (rng.random((12, 90)) < 0.12)  # with ties
    iou[rng.integers(12)] = 0
    iou[rng.integers(12)] /= 8
    np.testing.assert_array_equal(max_iou_hq_assign(iou, factor), plain_assign(iou, factor))


@pytest.mark.parametrize(("weak", "owner"), [(0.1, 0), (0.3, 1)])
def test_a_poor_match_cannot_take_a_good_ones_anchor(weak, owner):
    assert max_iou_hq_assign(np.array([[0.75], [weak]])).tolist() == [owner]


def test_padding_and_no_objects_claim_nothing():
    iou = np.array([[0.2, 0.0], [0.9, 0.9]])
    assert max_iou_hq_assign(iou, valid=np.array([True, False])).tolist() == [0, -1]
    assert max_iou_hq_assign(np.zeros((0, 2))).tolist() == [-1, -1]


def test_chunks_of_boxes_equal_the_whole_matrix():
    anchors, boxes = random_boxes(0, 900, longest=30), random_boxes(1, 70, longest=50)
    valid = np.random.default_rng(0).random(70) < 0.7
    iou = np.asarray(rotated_iou(boxes, anchors)) * valid[:, None]
    assigned = np.asarray(jax.jit(assign_boxes)(anchors, boxes, valid))
    np.testing.assert_array_equal(assigned, plain_assign(iou, 0.6))


def test_every_one_of_3000_small_boxes_is_a_target():
    anchors = grid_anchors(level_shapes(1024, 1024))
    y, x = np.divmod(np.arange(3000), 55)
    boxes = np.stack(np.broadcast_arrays(18 * x + 20, 18 * y + 20, 12, 6, 0), -1).astype(np.float32)
    assigned = jax.jit(assign_boxes)(anchors, boxes, np.ones(3000, bool))
    assert set(assigned.tolist()) >= set(range(3000))


def test_a_thin_object_gets_more_anchors_with_positive_share():
    anchors, box = grid_anchors(level_shapes(128, 128)), np.float32([[61, 63, 70, 9, 0.6]])
    iou = np.asarray(rotated_iou(box, anchors))[0]
    assigned = assign_boxes(anchors, box, np.ones(1, bool), positive_share=0.75)
    np.testing.assert_array_equal(assigned == 0, iou >= 0.75 * iou.max())
    assert (assigned == 0).sum() > 3


def test_background_inside_a_cut_object_is_ignored():
    points = np.float32([[5, 5], [6, 6], [50, 50]])
    boxes = np.float32([[50, 50, 9, 9, 0], [5, 5, 9, 9, 0]])
    assigned = ignore_inside(np.array([-1, 0, -1]), points, boxes, np.array([False, True]))
    assert assigned.tolist() == [-2, 0, -1]
