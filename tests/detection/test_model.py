from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.signal import correlate
from scipy.special import expit, softmax

from s2a_jax import S2ANet, S2ANetConfig, decode_detections, detection_loss
from s2a_jax.anchors import grid_anchors, level_shapes, trusted_levels
from s2a_jax.heads import HeadOutput, Outputs
from s2a_jax.loss import Targets
from s2a_jax.pyramid import BottomUpPath
from s2a_jax.sea import SEA
from tests.random_weights import random_variables

RNG = np.random.default_rng(0)


def parameters(config):
    shapes = jax.eval_shape(S2ANet(config, 15).init, jax.random.key(0), np.zeros((1, 64, 64, 3)))
    return sum(leaf.size for leaf in jax.tree.leaves(shapes["params"]))


def test_parameter_counts_are_the_papers():
    plain = parameters(S2ANetConfig(sea=False, hqfpn=False))
    assert plain == 38_825_320
    assert round((parameters(S2ANetConfig()) - plain) / 1e6, 2) == 2.61


def test_sea_follows_its_formula():
    x = RNG.normal(size=(1, 4, 5, 16)).astype(np.float32)
    variables = random_variables(SEA(), x)
    params, rows = variables["params"], x.reshape(20, 16)
    q, k, v = (
        rows @ params[n]["kernel"][0, 0] + params[n]["bias"] for n in ("query", "key", "value")
    )
    attended = softmax(q @ k.T, axis=1) @ v
    expected = rows + attended * expit(correlate(attended.mean(0), params["eca"], "same"))
    np.testing.assert_allclose(SEA().apply(variables, x).reshape(20, 16), expected, atol=1e-5)


def test_sea_starts_as_the_identity():
    x = RNG.normal(size=(1, 4, 5, 16)).astype(np.float32)
    np.testing.assert_array_equal(SEA(max_keys=4).init_with_output(jax.random.key(0), x)[0], x)


def test_hqfpn_follows_its_formula():
    c2, p3, p4, p5 = (RNG.normal(size=(1, n, n, 2)).astype(np.float32) for n in (16, 8, 4, 2))
    variables = random_variables(BottomUpPath(), c2, p3, p4, p5)

    def taps(x, stride, reach):
        side, padded = len(x), np.pad(x, ((reach, reach), (reach, reach), (0, 0)))
        starts = (0, reach, 2 * reach)
        return np.array(
            [[padded[i : i + side : stride, j : j + side : stride] for j in starts] for i in starts]
        )

    def conv(name, x, stride=1, dilation=1):
        layer = variables["params"][name]
        return (
            np.einsum("ijhwc,ijco->hwo", taps(x, stride, dilation), layer["kernel"]) + layer["bias"]
        )

    h4 = conv("out4", p4[0] + conv("down3", p3[0], 2, 2) + taps(p3[0], 2, 1).mean((0, 1)))
    h5 = conv("out5", p5[0] + conv("down4", h4, 2) + c2.reshape(2, 8, 2, 8, 2).mean((1, 3)))
    for ours, expected in zip(
        BottomUpPath().apply(variables, c2, p3, p4, p5), (p3[0], h4, h5), strict=True
    ):
        np.testing.assert_allclose(ours[0], expected, atol=1e-5)


def flat_outputs(logit, deltas=0.0, side=64):
    anchors = grid_anchors(level_shapes(side, side), scale=0.5)[None]
    head = HeadOutput(
        anchors, np.full((1, anchors.shape[1], 2), logit, np.float32), 0 * anchors + deltas
    )
    return Outputs(head, head)


def test_a_batch_with_no_objects_has_only_a_class_loss():
    config = S2ANetConfig(iou_loss_weight=1, positive_share=0.75)
    nothing = Targets(
        np.zeros((1, 3, 5), np.float32), np.zeros((1, 3), int), np.zeros((1, 3), bool)
    )

    def total(deltas):
        terms = detection_loss(flat_outputs(0.0, deltas), nothing, config)
        return sum(terms.values()), terms

    gradient, terms = jax.jit(jax.grad(total, has_aux=True))(0.1)
    assert gradient == terms["fam_box"] == terms["odm_box"] == 0
    cells = sum(rows * columns for rows, columns in level_shapes(64, 64))
    assert terms["odm_cls"] == pytest.approx(2 * cells * 0.75 * 0.25 * np.log(2), rel=1e-5)


def test_decoding_nothing_and_saying_what_a_cap_cut():
    def decode(logit, config):
        return decode_detections(flat_outputs(logit), (64, 64), np.array([[64, 64]]), config)

    config = S2ANetConfig(max_detections=200)
    assert not decode(-9, config).valid.any()
    every, capped = decode(0, config), decode(0, replace(config, max_detections=10))
    assert every.cut == 0
    assert capped.cut == every.valid.sum() - 10 > 100


@pytest.mark.parametrize(
    ("side", "trained", "levels"),
    [(512, 256, 4), (256, 256, 5), (512, 128, 3), (2048, 1024, 5), (512, None, 5)],
)
def test_levels_that_were_all_corners_in_training_are_not_used_on_larger_images(
    side, trained, levels
):
    assert trusted_levels(side, trained) == levels


def test_only_the_levels_asked_for_are_decoded():
    inputs = flat_outputs(0), (64, 64), np.array([[64, 64]]), S2ANetConfig(max_detections=200)
    found = decode_detections(*inputs, nms_iou=1.0, levels=3)
    assert set(np.asarray(found.boxes[found.valid][:, 2])) == {4, 8, 16}  # half of each stride
