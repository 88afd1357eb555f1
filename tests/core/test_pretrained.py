"""Weights from the hub give what they give in PyTorch."""

import jax
import numpy as np
import pytest

from rs_core.layers.resnet import ResNet, ResNetConfig
from rs_core.weights.hub import fetching
from rs_core.weights.porting import part_of
from rs_core.weights.resnet import with_pretrained_backbone
from tacmt_jax.bert import Bert
from tacmt_jax.bert_weights import pretrained_bert
from tacmt_jax.config import TACMTConfig, TextConfig
from tacmt_jax.text import new_text
from tests.parity import assert_close, nhwc

pytestmark = pytest.mark.torch


@pytest.mark.parametrize(
    "config",
    [
        ResNetConfig(18, pretrained="timm/resnet18.tv_in1k"),
        ResNetConfig(50, pretrained="timm/resnet50.tv_in1k"),
        ResNetConfig(50, vd=True, pretrained="timm/resnet50d.ra2_in1k"),
    ],
    ids=lambda config: config.pretrained,
)
def test_resnet(config):
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    images = np.random.default_rng(0).normal(size=(2, 3, 96, 72)).astype(np.float32)
    with fetching(config.pretrained):
        name = f"hf-hub:{config.pretrained}"
        theirs = timm.create_model(name, pretrained=True, features_only=True)
    with torch.no_grad():
        expected = theirs.eval()(torch.from_numpy(images))[1:]

    model = ResNet(config)
    shapes = jax.eval_shape(model.init, jax.random.key(0), nhwc(images))
    loaded = with_pretrained_backbone({k: {"backbone": v} for k, v in shapes.items()}, config)
    maps = jax.jit(model.apply)(part_of(loaded, "backbone"), nhwc(images))
    for ours, level in zip(maps, expected, strict=True):
        assert_close(ours, nhwc(level.numpy()), 2e-4)


@pytest.mark.parametrize(
    "name", ["google-bert/bert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2"]
)
def test_bert(name):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    phrases = ["The ship", "the northernmost pylon, north-east of the café"]
    text = new_text(TextConfig(pretrained=name), [])
    tokens = text.tokenize(phrases, TACMTConfig())
    inputs = transformers.AutoTokenizer.from_pretrained(name)(
        phrases, padding="max_length", max_length=tokens.shape[1], return_tensors="pt"
    )
    np.testing.assert_array_equal(tokens, inputs["input_ids"])
    with torch.no_grad():
        theirs = transformers.AutoModel.from_pretrained(name).eval()
        expected = theirs(**inputs, output_hidden_states=True).hidden_states[1:]

    model = Bert(text.bert)
    shapes = jax.eval_shape(model.init, jax.random.key(0), tokens, tokens != 0)
    layers = jax.jit(model.apply)(pretrained_bert(shapes, name), tokens, tokens != 0)
    for ours, layer in zip(layers, expected, strict=True):
        assert_close(ours, layer.numpy())
