import jax
import numpy as np

from rs_core.ops import decode_deltas, encode_deltas, paired_rotated_iou
from s2a_jax.smooth_angles import deltas_to_stretch, least_turn, stretch_to_deltas

RNG = np.random.default_rng(0)
SQUARE = np.float32([50, 50, 24, 24, 0])
BOXES, ANCHORS = np.float32(RNG.uniform([40, 40, 5, 5, -4], [60, 60, 80, 80, 4], (2, 200, 5)))


def assert_same_boxes(a, b):
    np.testing.assert_allclose(paired_rotated_iou(a, b), 1, atol=2e-3)


def test_a_stretch_decodes_to_its_box():
    stretch = deltas_to_stretch(encode_deltas(SQUARE, BOXES))
    assert_same_boxes(decode_deltas(SQUARE, stretch_to_deltas(stretch)), BOXES)


def test_no_stretch_jumps_as_a_box_turns():
    turning = np.float32([[50, 50, 60, 15, angle] for angle in np.radians(np.arange(360))])
    deltas = encode_deltas(SQUARE, turning)
    assert np.abs(np.diff(deltas, axis=0)).max() > 0.9
    assert np.abs(np.diff(deltas_to_stretch(deltas), axis=0)).max() < 0.03


def test_an_untrained_head_has_a_gradient():
    gradient = jax.grad(lambda x: deltas_to_stretch(stretch_to_deltas(x)).sum())(np.zeros(5))
    np.testing.assert_allclose(gradient, 1, atol=1e-3)


def test_the_least_turn_reaches_the_same_box():
    deltas = least_turn(encode_deltas(ANCHORS, BOXES), ANCHORS)
    assert np.abs(deltas[:, 4]).max() <= 0.25
    assert_same_boxes(decode_deltas(ANCHORS, deltas), BOXES)
