"""A narrow RT-DETR, with keys written out here as its repository and Hugging Face have them."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

import rs_jax
from rs_core.errors import UserError
from rs_core.layers.resnet import ResNetConfig
from tacmt_jax import TACMT, TACMTConfig
from tacmt_jax.bert import BertShape
from tacmt_jax.task import GroundingTask
from tests.core.torch_files import write_checkpoint

NARROW = TACMTConfig(
    backbone=ResNetConfig(50, width=2, vd=True, pretrained="not/fetched"),
    width=8,
    heads=2,
    feed_forward=12,
    fusion_depth=1,
    decoder_layers=1,
)
LAYER = "encoder.encoder.0.layers.0"


def rtdetr_weights():
    """The same weights under the repository's keys and under Hugging Face's."""
    rng, own, hub = np.random.default_rng(0), {}, {}

    def add(own_key, hub_key, *shape):
        own[own_key] = hub[f"model.{hub_key}"] = rng.random(shape, np.float32)

    def conv_norm(name, hub_name, outputs, inputs, size, parts=("conv", "norm")):
        hub_parts = ("convolution", "normalization") if "backbone" in name else parts
        add(
            f"{name}.{parts[0]}.weight",
            f"{hub_name}.{hub_parts[0]}.weight",
            outputs,
            inputs,
            size,
            size,
        )
        for leaf in ("weight", "bias", "running_mean", "running_var"):
            add(f"{name}.{parts[1]}.{leaf}", f"{hub_name}.{hub_parts[1]}.{leaf}", outputs)

    for i, shape in enumerate([(1, 3, 3), (1, 1, 3), (2, 1, 3)]):
        conv_norm(f"backbone.conv1.conv1_{i + 1}", f"backbone.model.embedder.embedder.{i}", *shape)
    inputs = 2
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = 2 * 2**stage
        for block in range(blocks):
            name = f"backbone.res_layers.{stage}.blocks.{block}"
            hub_name = f"backbone.model.encoder.stages.{stage}.layers.{block}"
            for i, shape in enumerate(
                [(width, inputs, 1), (width, width, 3), (4 * width, width, 1)]
            ):
                conv_norm(f"{name}.branch2{'abc'[i]}", f"{hub_name}.layer.{i}", *shape)
            if block == 0:
                short, hub_short = ("short.conv", "shortcut.1") if stage else ("short", "shortcut")
                conv_norm(f"{name}.{short}", f"{hub_name}.{hub_short}", 4 * width, inputs, 1)
            inputs = 4 * width
    for i in range(3):
        conv_norm(f"encoder.input_proj.{i}", f"encoder_input_proj.{i}", 8, 16 * 2**i, 1, "01")
    for i in range(2):
        layers = {f"lateral_convs.{i}": (8, 1), f"downsample_convs.{i}": (8, 3)}
        for block in (f"fpn_blocks.{i}", f"pan_blocks.{i}"):
            layers |= {f"{block}.conv1": (16, 1), f"{block}.bottlenecks.0.conv1": (8, 3)}
            layers |= {f"{block}.conv2": (16, 1), f"{block}.bottlenecks.0.conv2": (8, 1)}
        for name, shape in layers.items():
            conv_norm(f"encoder.{name}", f"encoder.{name}", 8, *shape)
    for name, hub_name, *shape in [
        ("linear1", "fc1", 6, 8),
        ("linear2", "fc2", 8, 6),
        ("norm1", "self_attn_layer_norm", 8),
        ("norm2", "final_layer_norm", 8),
        ("self_attn.out_proj", "self_attn.out_proj", 8, 8),
        *((p, f"self_attn.{p}_proj", 8, 8) for p in "qkv"),
    ]:
        add(f"{LAYER}.{name}.weight", f"{LAYER}.{hub_name}.weight", *shape)
        add(f"{LAYER}.{name}.bias", f"{LAYER}.{hub_name}.bias", shape[0])
    for leaf in ("weight", "bias"):
        packed = np.concatenate([own.pop(f"{LAYER}.{p}.{leaf}") for p in "qkv"])
        own[f"{LAYER}.self_attn.in_proj_{leaf}"] = packed
    add("decoder.input_proj.0.conv.weight", "decoder_input_proj.0.0.weight", 8, 8, 1, 1)
    return own, hub


def task_from(source):
    return GroundingTask(TACMT(replace(NARROW, rtdetr=str(source)), BertShape(20, 16, 1, 2, 16)))


@pytest.fixture(scope="module")
def blank():
    shapes = jax.eval_shape(task_from("a.pth").init, jax.random.key(0))
    return jax.tree.map(lambda leaf: np.full(leaf.shape, -1, np.float32), shapes)


def test_both_forms_start_the_backbone_and_the_fusion(blank, tmp_path, caplog):
    own, hub = rtdetr_weights()
    last_step = {key: 0 * x for key, x in own.items()}
    write_checkpoint(tmp_path / "a.pth", {"model": last_step, "ema": {"module": own, "updates": 9}})
    save_file(hub, tmp_path / "model.safetensors")
    started = task_from(tmp_path / "a.pth").with_pretrained(blank)
    jax.tree.map(np.testing.assert_array_equal, started, task_from(tmp_path).with_pretrained(blank))

    params = started["params"]
    shortcut = own["backbone.res_layers.2.blocks.0.short.conv.conv.weight"]
    assert params["backbone"]["layer3_0"]["shortcut"]["kernel"][0, 0, 3, 5] == shortcut[5, 3, 0, 0]
    key = params["fusion"]["transformer"]["self_attn"]["key"]["kernel"]
    np.testing.assert_array_equal(key, own[f"{LAYER}.self_attn.in_proj_weight"][8:16].T)

    exceptions = {
        jax.tree_util.keystr(path[1:], simple=True, separator=".")
        for path, leaf in jax.tree.leaves_with_path(started)
        if (leaf == -1).all() == (path[1].key in ("backbone", "fusion"))
    }
    wider = ("linear1.kernel", "linear1.bias", "linear2.kernel")
    assert exceptions == {f"fusion.transformer.{name}" for name in wider}
    assert f"{LAYER}.linear2.weight" in caplog.text


def test_a_backbone_that_does_not_fit_is_refused(blank, tmp_path):
    own, _ = rtdetr_weights()
    own["backbone.res_layers.2.blocks.6.branch2a.conv.weight"] = np.ones(1, np.float32)
    with pytest.raises(UserError, match=r"left over: backbone\.res_layers\.2\.blocks\.6"):
        task_from(write_checkpoint(tmp_path / "a.pth", own)).with_pretrained(blank)
    other = write_checkpoint(tmp_path / "b.pth", {"fc.weight": np.ones(3, np.float32)})
    with pytest.raises(UserError, match="not an RT-DETR"):
        task_from(other).with_pretrained(blank)
    with pytest.raises(UserError, match="depth of 50 or 101"):
        TACMTConfig(backbone=ResNetConfig(18, vd=True), rtdetr="a.pth")


def test_convert_points_to_the_setting(tmp_path):
    write_checkpoint(tmp_path / "a.pth", {"ema": {"module": rtdetr_weights()[0]}})
    with pytest.raises(UserError, match=r"--set model\.rtdetr="):
        rs_jax.convert(tmp_path / "a.pth", tmp_path / "run")
