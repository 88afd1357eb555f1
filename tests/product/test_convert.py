"""Small checkpoints, with keys written out here as MMRotate has them."""

import numpy as np
import pytest

import rs_jax
from rs_core.errors import UserError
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
    return {
        key: np.random.default_rng(0).random(shape, np.float32) for key, shape in shapes.items()
    }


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
