"""Small checkpoints, with keys written out here as each code base has them."""

import re

import jax
import numpy as np
import pytest
from scipy.signal import correlate

import rs_jax
from rs_core.errors import UserError
from rs_core.layers.resnet import normalise
from rs_core.weights.porting import part_of
from s2a_jax.convert import convert_s2anet
from s2a_jax.heads import Heads
from tests.core.torch_files import write_checkpoint


def mmrotate_weights(classes):
    """A ResNet-18 of width 4 under a pyramid of 8 channels."""
    shapes = {}

    def conv(name, outputs, inputs, size=3):
        shapes.update({f"{name}.weight": (outputs, inputs, size, size), f"{name}.bias": (outputs,)})

    def conv_norm(name, norm, outputs, inputs, size):
        shapes[f"backbone.{name}.weight"] = outputs, inputs, size, size
        for part in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"backbone.{norm}.{part}"] = (outputs,)

    conv_norm("conv1", "bn1", 4, 3, 7)
    for stage, (inputs, width) in enumerate([(4, 4), (4, 8), (8, 16), (16, 32)], 1):
        for block, layer in np.ndindex(2, 2):
            name, first = f"layer{stage}.{block}", block == layer == 0
            conv_norm(
                f"{name}.conv{layer + 1}",
                f"{name}.bn{layer + 1}",
                width,
                inputs if first else width,
                3,
            )
        if stage > 1:
            conv_norm(
                f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", width, inputs, 1
            )
            conv(f"neck.lateral_convs.{stage - 2}.conv", 8, width, 1)
    for level in range(5):
        conv(f"neck.fpn_convs.{level}.conv", 8, 32 if level == 3 else 8)
        shapes[f"align_conv.ac.{level}.deform_conv.weight"] = 8, 8, 3, 3
    for head, last in (("fam_head", "retina"), ("odm_head", "odm")):
        for branch, outputs in (("cls", classes), ("reg", 5)):
            conv(f"{head}.{branch}_convs.0.conv", 8, 1 if (last, branch) == ("odm", "cls") else 8)
            conv(f"{head}.{branch}_convs.1.conv", 8, 8)
            conv(f"{head}.{last}_{branch}", outputs, 8)
    shapes |= {"odm_head.or_conv.weight": (1, 8, 1, 3, 3), "odm_head.or_conv.bias": (8,)}
    rng = np.random.default_rng(0)
    weights = {key: rng.normal(0, 0.1, shape).astype(np.float32) for key, shape in shapes.items()}
    return {key: np.exp(x) if key.endswith("_var") else x for key, x in weights.items()}


def as_mmrotate_1(weights):
    renamed = {}
    for key, x in weights.items():
        key = key.replace("align_conv.ac.0", "odm_head.feat_refine_module")
        key = key.replace("fam_head", "bbox_head_init").replace("head.odm_", "head.retina_")
        renamed[key.replace("odm_head", "bbox_head_refine.0")] = x
    return {key: x for key, x in renamed.items() if not key.startswith("align_conv")}


def as_csuhan(weights, head="bbox_head"):
    renamed = {f"{head}.or_pool.conv.0.weight": np.ones((8, 8, 1, 1), np.float32)}
    for key, x in weights.items():
        if re.fullmatch(r"fam_head\.retina_...\.weight", key):
            x = x[..., 1:2, 1:2]
        key = re.sub(r"(fam|odm)_head\.(?:retina_|odm_)?(cls|reg)", rf"{head}.\1_\2", key)
        key = key.replace("align_conv.ac.0", f"{head}.align_conv")
        renamed[key.replace("odm_head", head)] = x
    return {key: x for key, x in renamed.items() if not key.startswith("align_conv")}


def convolved(x, weights, name, stride=1):
    """PyTorch's convolution of an [H, W, C] map."""
    kernel = weights[f"{name}.weight"].transpose(0, 2, 3, 1)
    x = np.pad(x, [(kernel.shape[1] // 2,) * 2] * 2 + [(0, 0)])
    out = np.concatenate([correlate(x, one, "valid") for one in kernel], axis=-1)
    return out[::stride, ::stride] + weights.get(f"{name}.bias", 0)


def test_size_classes_and_weights_are_read_from_the_file(cli, tmp_path):
    weights = mmrotate_weights(2) | {"backbone.bn1.num_batches_tracked": np.array(7)}
    write_checkpoint(
        tmp_path / "a.pth", {"state_dict": weights, "meta": {"CLASSES": ("oil", "ship")}}
    )
    assert cli("convert", tmp_path / "a.pth", tmp_path / "run").status == 0
    model = rs_jax.load(tmp_path / "run")
    assert (model.class_names, model.config.model.backbone.depth) == (("oil", "ship"), 18)
    kernel = model.variables["params"]["heads"]["odm_cls"]["out"]["kernel"]
    assert kernel[0, 2, 5, 1] == weights["odm_head.odm_cls.weight"][1, 5, 0, 2]
    assert "already exists" in cli("convert", tmp_path / "a.pth", tmp_path / "run").err


def test_missing_and_spare_weights_are_named_and_nothing_is_written(tmp_path):
    weights = mmrotate_weights(15)
    weights["neck.extra.weight"] = weights.pop("fam_head.retina_reg.bias")
    write_checkpoint(tmp_path / "a.pth", weights)
    with pytest.raises(
        UserError, match=r"missing: fam_head.retina_reg.bias; left over: neck.extra"
    ):
        rs_jax.convert(tmp_path / "a.pth", tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["a.pth"]


def test_another_model_is_refused(tmp_path):
    write_checkpoint(tmp_path / "a.pth", {"model": {"fc.weight": np.ones(3, np.float32)}})
    with pytest.raises(UserError, match=r"neither .* fc\.weight"):
        rs_jax.convert(tmp_path / "a.pth", tmp_path / "run")


@pytest.mark.parametrize(
    ("rename", "layers", "anchor"),
    [
        (
            as_mmrotate_1,
            ("bbox_head_init.reg_convs", "bbox_head_init.retina_reg"),
            lambda stride: (0, 4 * stride, np.pi / 2),
        ),
        (
            as_csuhan,
            ("bbox_head.fam_reg_convs", "bbox_head.fam_reg"),
            lambda stride: ((stride - 1) / 2, 4 * stride, 0),
        ),
        (
            lambda weights: as_csuhan(weights, "rbox_head"),
            ("rbox_head.fam_reg_convs", "rbox_head.fam_reg"),
            lambda stride: ((stride - 1) / 2, 4 * stride - 1, 0),
        ),
    ],
    ids=["mmrotate 1.x", "csuhan", "csuhan's first"],
)
def test_other_code_bases_refine_their_own_anchors(rename, layers, anchor):
    original = mmrotate_weights(2)
    weights = rename(original)
    model, variables = convert_s2anet(weights, "a.pth")
    levels = np.random.default_rng(1).normal(size=(5, 1, 2, 3, 8)).astype(np.float32)
    heads = Heads(model.config, 2)
    refined = jax.jit(lambda *a: heads.apply(*a).odm.anchors)(
        part_of(variables, "heads"), [*levels]
    )

    row, column = np.indices((2, 3))
    for level, found in enumerate(refined.reshape(5, 2, 3, 5)):
        x, stride = levels[level, 0], 8 * 2**level
        for i in range(2):
            x = np.maximum(convolved(x, weights, f"{layers[0]}.{i}.conv"), 0)
        dx, dy, dw, dh, turn = np.moveaxis(convolved(x, weights, layers[1]), -1, 0)
        shift, side, angle = anchor(stride)
        expected = [
            column * stride + shift + side * (dx * np.cos(angle) - dy * np.sin(angle)),
            row * stride + shift + side * (dx * np.sin(angle) + dy * np.cos(angle)),
            side * np.exp(dw),
            side * np.exp(dh),
            (angle + np.pi * turn + np.pi / 4) % np.pi - np.pi / 4,
        ]
        np.testing.assert_allclose(found, np.stack(expected, axis=-1), atol=1e-3)

    ours, plain = (v["params"]["heads"] for v in (variables, convert_s2anet(original, "")[1]))
    for name in ("oriented", "odm_cls", "odm_reg"):
        jax.tree.map(np.testing.assert_array_equal, ours[name], plain[name])
    for level in range(5):
        np.testing.assert_array_equal(ours[f"align{level}"]["kernel"], plain["align0"]["kernel"])


def test_classes_and_anchors_are_read_from_mmrotate_1s_meta(tmp_path):
    settings = "anchor_generator=dict(scales=[\n    3,\n], angle_version=angle_version)"
    meta = {"cfg": settings, "dataset_meta": {"classes": ("oil", "ship")}}
    content = {"state_dict": as_mmrotate_1(mmrotate_weights(2)), "meta": meta}
    model = rs_jax.load(
        rs_jax.convert(write_checkpoint(tmp_path / "a.pth", content), tmp_path / "r")
    )
    assert (model.class_names, model.config.model.anchor_scale) == (("oil", "ship"), 3)


def test_csuhans_upgraded_files_keep_their_first_anchors():
    weights = as_csuhan(mmrotate_weights(2))
    model, _ = convert_s2anet(weights, "a.pth", "model = dict(rbox_head=dict(num_classes=3))")
    assert model.config.anchor_form == "centre_inset"


@pytest.mark.slow
def test_csuhans_files_may_lack_the_branch_that_only_training_uses(caplog):
    weights = {key: x for key, x in as_csuhan(mmrotate_weights(2)).items() if "fam_cls" not in key}
    _, variables = convert_s2anet(weights, "a.pth")
    assert "afresh: bbox_head.fam_cls" in caplog.text
    prior = jax.nn.sigmoid(variables["params"]["heads"]["fam_cls"]["out"]["bias"])
    np.testing.assert_allclose(prior, 0.01, rtol=1e-5)


@pytest.mark.parametrize(
    "setting", ["angle_version='le90'", "norm_factor=None", "edge_swap=True", "style='caffe'"]
)
def test_settings_that_change_what_weights_mean_are_refused(tmp_path, setting):
    meta = {"config": f"# angle_range='oc'\nmodel = dict(proj_xy=True, {setting})"}
    write_checkpoint(tmp_path / "a.pth", {"state_dict": mmrotate_weights(15), "meta": meta})
    with pytest.raises(UserError, match=f"trained with {setting}"):
        rs_jax.convert(tmp_path / "a.pth", tmp_path / "run")


@pytest.mark.parametrize(
    ("order", "bgr"),
    [("to_rgb=True", False), ("to_rgb=False", True), ("type='mmdet.DetDataPreprocessor'", True)],
)
def test_another_normalisation_is_folded_into_the_stem(caplog, order, bgr):
    weights, mean, deviation = mmrotate_weights(2), [20, 30, 40], [24.0, 25.0, 50.0]
    settings = f"dict(mean={mean}, std={deviation}, {order}), init_cfg=dict(std=0.01)"
    _, variables = convert_s2anet(weights, "a.pth", settings)
    assert "near an image's edge" in caplog.text

    image = np.random.default_rng(0).integers(0, 256, (12, 12, 3))
    theirs = ((image[..., ::-1] if bgr else image) - mean) / deviation
    expected = convolved(theirs, weights, "backbone.conv1") - weights["backbone.bn1.running_mean"]
    stem = part_of(part_of(variables, "backbone"), "stem1")
    kernel = {"stem.weight": stem["params"]["kernel"].transpose(3, 2, 0, 1)}
    found = convolved(normalise(image), kernel, "stem") - stem["batch_stats"]["norm"]["mean"]
    np.testing.assert_allclose(found[3:-3, 3:-3], expected[3:-3, 3:-3], atol=1e-4)
