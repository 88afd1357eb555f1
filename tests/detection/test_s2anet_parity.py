"""Against what MMRotate 0.3.4 computed."""

from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rs_jax
from rs_core import ops
from rs_core.layers.resnet import normalise
from s2a_jax import S2ANetConfig, decode_detections, detection_loss, max_iou_hq_assign
from s2a_jax.align_conv import AlignConv
from s2a_jax.anchors import cells_on_image, grid_anchors, level_shapes
from s2a_jax.assign import assign_boxes
from s2a_jax.convert import port_s2anet
from s2a_jax.decode import clip_centres
from s2a_jax.heads import Heads
from s2a_jax.loss import Targets
from s2a_jax.oriented import OrientedConv, pool_orientations, turned_filters
from s2a_jax.pyramid import Pyramid
from tests.core.torch_files import write_checkpoint
from tests.parity import assert_close, cells, drawn_weights, nhwc, under, vectors

NARROW = S2ANetConfig(channels=32, sea=False, hqfpn=False, max_iou_hq=False)


def hwio(kernel):
    return kernel.transpose(2, 3, 1, 0)


def as_ours(gt_inds):
    return np.where(gt_inds < 0, -2, gt_inds - 1)


def test_anchors(shared):
    peer = vectors(shared, "s2anet/anchors")
    shapes = level_shapes(*peer["image_hw"])
    np.testing.assert_array_equal(shapes, peer["feature_hw"])
    anchors = grid_anchors(shapes)
    np.testing.assert_array_equal(anchors, np.concatenate([peer[f"anchors_{i}"] for i in range(5)]))
    valid = np.concatenate([peer[f"valid_{i}"] for i in range(5)])
    np.testing.assert_array_equal(cells_on_image(anchors, peer["valid_pad_hw"]), valid)


def test_coder(shared):
    peer = vectors(shared, "s2anet/coder")
    assert_close(ops.encode_deltas(peer["anchors"], peer["gt"]), peer["encoded"])
    decoded = ops.decode_deltas(peer["anchors"], peer["deltas"])
    assert_close(decoded, peer["decoded"])
    assert_close(clip_centres(decoded, peer["max_shape_hw"]), peer["decoded_clipped"])


def test_iou_on_every_hard_family(shared):
    peer = vectors(shared, "s2anet/iou_hard")
    families = [key.removesuffix("/true") for key in peer if key.endswith("/true")]
    assert len(families) == 17
    for family in families:
        a, b, true = (peer[f"{family}/{name}"] for name in ("a", "b", "true"))
        for iou in (ops.rotated_iou(a, b), ops.rotated_iou(b, a)):
            np.testing.assert_allclose(np.diag(iou), true, atol=1e-4, err_msg=family)
        gradients = jax.grad(lambda a, b: ops.paired_rotated_iou(a, b).sum(), (0, 1))(a, b)
        assert np.isfinite(gradients).all(), family


@pytest.mark.parametrize("threshold", [0.1, 0.5])
def test_nms(shared, threshold):
    peer = vectors(shared, "s2anet/nms")
    keep = ops.rotated_nms(peer["boxes"], peer["scores"], threshold)
    assert set(np.flatnonzero(keep)) == set(peer[f"keep_{threshold}"])


@pytest.mark.parametrize("case", ["grid", "refined", "no_gt"])
def test_assignment(shared, case):
    peer = under(f"{case}/", vectors(shared, "s2anet/assign"))
    expected = as_ours(peer["gt_inds"])
    np.testing.assert_array_equal(max_iou_hq_assign(peer["iou"], constant_factor=2), expected)
    assert_close(ops.rotated_iou(peer["gt"], peer["anchors"]), peer["iou"])
    if case == "refined":  # the grid has exact ties, which rounding breaks
        valid = np.ones(len(peer["gt"]), bool)
        assigned = assign_boxes(peer["anchors"], peer["gt"], valid, constant_factor=2)
        np.testing.assert_array_equal(assigned, expected)


@pytest.mark.parametrize("case", ["big", "tiny"])
def test_align_conv(shared, case):
    peer = under(f"{case}/", vectors(shared, "s2anet/alignconv"))
    layer, anchors = AlignConv(6, int(peer["stride"])), peer["anchors"].reshape(2, -1, 5)
    out, pull_back = jax.vjp(
        jax.jit(lambda x, kernel: layer.apply({"params": {"kernel": kernel}}, x, anchors)),
        nhwc(peer["x"]),
        hwio(peer["weight"]),
    )
    assert_close(out, nhwc(peer["out"]))
    grad_x, grad_kernel = pull_back(nhwc(peer["cotangent"]))
    assert_close(grad_x, nhwc(peer["grad_x"]))
    assert_close(grad_kernel, hwio(peer["grad_weight"]))


def test_oriented_filters(shared):
    peer = vectors(shared, "s2anet/orconv")
    params = {"kernel": hwio(peer["weight"][:, :, 0]), "bias": peer["bias"]}
    assert_close(turned_filters(params["kernel"]), hwio(peer["rotated_weight"]))

    def oriented(params, x):
        return OrientedConv(24).apply({"params": params}, x)

    x = nhwc(peer["x"])
    assert_close(oriented(params, x), nhwc(peer["out"]))
    pooled, pull_back = jax.vjp(lambda *a: pool_orientations(oriented(*a)), params, x)
    assert_close(pooled, nhwc(peer["pooled"]))
    grads, grad_x = pull_back(nhwc(peer["cotangent"]))
    assert_close(grad_x, nhwc(peer["grad_x"]))
    assert_close(grads["kernel"], hwio(peer["grad_weight"][:, :, 0]))
    assert_close(grads["bias"], peer["grad_bias"])


class Narrow(nn.Module):
    @nn.compact
    def __call__(self, maps):
        levels = Pyramid(NARROW, name="pyramid")(maps)
        return levels, Heads(NARROW, 3, name="heads")(levels)


@pytest.fixture(scope="module")
def narrow(shared):
    peer = vectors(shared, "s2anet/narrow_s2anet")
    maps = [nhwc(peer[f"input/C{i}"]) for i in range(2, 6)]
    template = jax.eval_shape(Narrow().init, jax.random.key(0), maps)
    variables = port_s2anet(template, under("state/", peer), "parity")

    def padded(name):
        parts = [peer[f"{name}/{n}"] for n in range(2)]
        return np.stack(
            [np.concatenate([x, np.zeros((8 - len(x), *x.shape[1:]), x.dtype)]) for x in parts]
        )

    boxes = padded("gt_boxes")
    return peer, variables, maps, Targets(boxes, padded("gt_labels"), boxes[..., 2] > 0)


def test_narrow_network_and_detections(narrow):
    peer, variables, maps, targets = narrow
    (levels, outputs), state = jax.jit(lambda *a: Narrow().apply(*a, capture_intermediates=True))(
        variables, maps
    )
    for i, level in enumerate(levels):
        assert_close(level, nhwc(peer[f"fpn/{i}"]))
        aligned = state["intermediates"]["heads"][f"align{i}"]["__call__"][0]
        assert_close(aligned, nhwc(peer[f"aligned/{i}"]))
    assert_close(outputs.odm.anchors, np.concatenate([peer[f"refined/{i}"] for i in range(5)], 1))
    for name, head in outputs._asdict().items():
        assert_close(head.logits, cells(peer[f"{name}_cls/{i}"] for i in range(5)))
        assert_close(head.deltas, cells(peer[f"{name}_reg/{i}"] for i in range(5)))
        for n in range(2):
            assigned = assign_boxes(
                head.anchors[n], targets.boxes[n], targets.valid[n], constant_factor=2
            )
            np.testing.assert_array_equal(assigned, as_ours(peer[f"{name}_gt_inds/{n}"]))
    boxes = ops.decode_deltas(outputs.odm.anchors, outputs.odm.deltas)
    assert_close(clip_centres(boxes, np.array([128, 128])), peer["boxes"])
    assert_close(jax.nn.sigmoid(outputs.odm.logits), peer["scores"])

    capped = replace(NARROW, cells_per_level=20, max_detections=8)
    for config, suffix in ((NARROW, ""), (capped, "_pre20_max8")):
        found = jax.jit(decode_detections, static_argnums=(1, 3))(
            outputs, (128, 128), np.full((2, 2), 128), config
        )
        assert (found.cut > 0).all() if suffix else not found.cut.any()
        for n, valid in enumerate(found.valid):
            rows = np.column_stack([found.boxes[n], found.scores[n]])[valid]
            assert_close(rows, peer[f"dets{suffix}/{n}"])
            np.testing.assert_array_equal(found.labels[n][valid], peer[f"det_labels{suffix}/{n}"])


def test_narrow_losses_and_gradients(narrow, shared):
    peer, variables, maps, targets = narrow

    def total(variables, maps):
        terms = detection_loss(Narrow().apply(variables, maps)[1], targets, NARROW)
        return sum(terms.values()), terms

    (loss, terms), (grads, grad_maps) = jax.jit(jax.value_and_grad(total, (0, 1), has_aux=True))(
        variables, maps
    )
    assert_close(loss, peer["loss/total"])
    for head in ("fam", "odm"):
        assert_close(terms[f"{head}_cls"], peer[f"loss/{head}.loss_cls"])
        assert_close(terms[f"{head}_box"], peer[f"loss/{head}.loss_bbox"])
    expected = vectors(shared, "s2anet/narrow_s2anet_grads")
    jax.tree.map(assert_close, grads, port_s2anet(variables, under("grad/", expected), "parity"))
    for i in range(3, 6):
        assert_close(grad_maps[i - 2], nhwc(expected[f"grad_input/C{i}"]))


@pytest.mark.slow
def test_whole_model_through_convert_and_predict(shared, tmp_path):
    peer = vectors(shared, "s2anet/s2anet_r50")
    weights = drawn_weights(shared / "parity/s2anet/s2anet_r50.weights.json")
    write_checkpoint(tmp_path / "peer.pth", {"state_dict": weights})
    model = rs_jax.load(rs_jax.convert(tmp_path / "peer.pth", tmp_path / "run"))
    assert model.class_names[6] == "ship"

    outputs, state = jax.jit(lambda *a: model.module.apply(*a, capture_intermediates=True))(
        model.variables, normalise(jnp.asarray(peer["image"])[None])
    )
    for i, level in enumerate(state["intermediates"]["backbone"]["__call__"][0]):
        assert_close(
            level[:, ::2, ::2, :16],
            nhwc(peer[f"backbone/{i}"].reshape(1, 16, *level[0, ::2, ::2, 0].shape)),
        )
    ours = {
        "fam_reg": outputs.fam.deltas,
        "odm_cls": outputs.odm.logits,
        "odm_reg": outputs.odm.deltas,
    }
    for name, values in ours.items():
        assert_close(
            values,
            cells(
                peer[f"{name}/{i}"].reshape(1, *peer[f"{name}/{i}"].shape[-3:]) for i in range(5)
            ),
        )

    found = model.predict(peer["image"], min_score=0.05)
    assert_close(found.boxes, ops.long_side_first(peer["dets"][:, :5]))
    assert_close(found.scores, peer["dets"][:, 5])
    np.testing.assert_array_equal(found.labels, peer["det_labels"])
