from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from rs_core.layers.attention import MultiHeadAttention
from rs_core.layers.resnet import ResNetConfig
from tacmt_jax import TACMT, TACMTConfig, grounding_loss
from tacmt_jax.bert import BertShape
from tacmt_jax.blocks import sine_positions
from tacmt_jax.cross_modal import CrossModalEncoder
from tacmt_jax.decoder import Decoder, DeformableAttention
from tacmt_jax.fusion import RepConv
from tacmt_jax.metrics import grounding_metrics
from tacmt_jax.selection import QuerySelection, anchor_logits, selection_target, token_anchors
from tests.random_weights import random_variables

TINY = TACMTConfig(
    backbone=ResNetConfig(10, width=8, vd=True),
    width=16,
    heads=2,
    feed_forward=16,
    fusion_width=8,
    fusion_depth=1,
    decoder_layers=1,
)
SHAPES = [(64, 64), (32, 32), (16, 16)]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    "form",
    [{}, {"variant": "released"}, {"selection_loss": True, "proposals": True, "coarse_text": True}],
    ids=["paper", "released", "ours"],
)
def test_an_answer_hangs_on_its_own_image_and_phrase_alone(form):
    model = TACMT(replace(TINY, **form), BertShape(20, 16, 1, 2, 16))
    images, tokens = normal(2, 64, 64, 3), np.zeros((2, 2, 48), int)
    tokens[..., :5] = np.random.default_rng(0).integers(1, 20, (2, 2, 5))
    variables, apply = random_variables(model, images, tokens), jax.jit(model.apply)
    together = apply(variables, images, tokens).boxes
    alone = apply(variables, images[1:], tokens[1:, 1:, :40]).boxes
    np.testing.assert_allclose(together[1, 1], alone[0, 0], atol=1e-5)
    assert np.abs(together[1, 1] - together[1, 0]).max() > 1e-4


def test_the_papers_encoder_follows_its_equations():
    level, words, mask = normal(1, 3, 4, 16), normal(1, 1, 5, 16), np.arange(5)[None, None] < 3
    encoder = CrossModalEncoder(TINY)
    variables = random_variables(encoder, level, words, mask)

    def run(module, name, *inputs):
        return np.asarray(module.apply({"params": variables["params"][name]}, *inputs))

    def unit(x):
        return x / np.abs(x).sum(-1, keepdims=True)

    v, real, attention = level.reshape(12, 16), words[0, 0, :3], MultiHeadAttention(2)
    g = run(attention, "text_attn1", v + sine_positions(3, 4, 16), real, real)
    difference = unit(run(nn.Dense(16), "image_proj", v)) - unit(run(nn.Dense(16), "text_proj", g))
    m = run(attention, "image_attn", g, g, v)
    mixed = run(nn.LayerNorm(1e-5), "norm_image", v) + run(nn.LayerNorm(1e-5), "norm_context", m)
    expected = np.exp(-variables["params"]["alpha"] * difference) * mixed
    out = encoder.apply(variables, level, words, mask)
    np.testing.assert_allclose(out.reshape(12, 16), expected, atol=1e-4)


@pytest.mark.parametrize("variant", ["paper", "released"])
def test_tokens_made_on_demand_equal_those_of_the_whole_map(variant):
    inputs = normal(2, 3, 4, 16), normal(2, 2, 5, 16), np.arange(5) < np.full((2, 2, 1), 3)
    encoder = CrossModalEncoder(replace(TINY, variant=variant))
    variables, apply = random_variables(encoder, *inputs), jax.jit(encoder.apply)
    cells = np.random.default_rng(0).integers(12, size=(2, 2, 7))
    whole = np.asarray(apply(variables, *inputs)).reshape(2, 2, 12, 16)
    expected = np.take_along_axis(whole, cells[..., None], axis=2)
    np.testing.assert_allclose(apply(variables, *inputs, cells), expected, atol=1e-5)


def test_anchors_of_both_variants():
    paper, released = (expit(anchor_logits(SHAPES, released=r)) for r in (False, True))
    token = 3 * 64 + 10  # row 3, column 10
    np.testing.assert_allclose(paper[token], [10.5 / 64, 3.5 / 64, 0.05, 0.05], rtol=1e-5)
    np.testing.assert_allclose(released[token], [3.5 / 64, 10.5 / 64, 0.05, 0.05], rtol=1e-5)
    np.testing.assert_allclose(paper[[4096, -1], 2], [0.1, 0.2], rtol=1e-5)
    assert (released == 1).all(axis=1).sum() == 4 * 63  # the finest level's border
    assert (paper < 1).all()


@pytest.mark.parametrize(("variant", "winner"), [("paper", 7), ("released", 9)])
def test_selection_scores_the_right_tokens_against_the_right_words(variant, winner):
    levels = [np.zeros((1, n, n, 16), np.float32) for n in (4, 2, 1)]
    enhanced = [level[:, None].copy() for level in levels]
    words = np.eye(16, dtype=np.float32)[None, None, :2]
    levels[0].reshape(16, 16)[9, 0] = enhanced[0].reshape(16, 16)[7, 0] = 1
    enhanced[0].reshape(16, 16)[3, 1] = 5  # matches only a padding word
    inputs = levels, enhanced, words, np.array([[[True, False]]])
    selection = QuerySelection(replace(TINY, variant=variant))
    assert selection.apply(random_variables(selection, *inputs), *inputs).token == winner


@pytest.mark.parametrize("side", [0.05, 0.2])
def test_the_selection_target_peaks_on_the_box_at_the_level_that_fits(side):
    target = np.exp(selection_target(SHAPES, jnp.array([0.3, 0.7, side, side])))
    anchors = token_anchors(SHAPES)
    assert target.sum() == pytest.approx(1, abs=1e-5)
    np.testing.assert_allclose(target @ anchors[:, :2], [0.3, 0.7], atol=0.01)
    assert target[np.isclose(anchors[:, 2], side)].sum() > 0.6


def test_a_layers_loss_reaches_one_box_head_back_and_no_further():
    decoder, levels = Decoder(replace(TINY, decoder_layers=3)), [normal(1, 4, 4, 16)]
    box, mask = np.full((1, 1, 4), 0.4, np.float32), np.ones((1, 1, 2), bool)
    inputs = normal(1, 1, 16), box, [levels], normal(1, 1, 2, 16), mask
    last_box = jax.jit(jax.grad(lambda v: decoder.apply(v, *inputs)[..., 2, :].sum()))
    gradients = last_box(random_variables(decoder, *inputs))["params"]
    reached = [bool(gradients[f"box_head{i}"]["linear2"]["bias"].any()) for i in range(3)]
    assert reached == [False, True, True]


def test_heads_start_looking_in_their_own_directions():
    inputs = normal(1, 1, 16), np.full((1, 1, 4), 0.5), [normal(1, 4, 4, 16)] * 3
    params = DeformableAttention(8).lazy_init(jax.random.key(0), *inputs)["params"]
    offsets = params["sampling_offsets"]["bias"].reshape(8, 3, 4, 2)
    np.testing.assert_allclose(offsets[3, 2], [[-n, n] for n in (1, 2, 3, 4)], atol=1e-6)
    assert not params["sampling_offsets"]["kernel"].any()
    assert not params["attention_weights"]["kernel"].any()


def test_repconv_folds_into_one_convolution():
    x = normal(64, 8, 8, 4)
    variables = random_variables(RepConv(TINY), x, False)
    step = jax.jit(lambda v: RepConv(TINY).apply(v, x, True, mutable="batch_stats"))
    for _ in range(120):  # until the stored statistics are this batch's
        trained, stats = step(variables)
        variables |= stats
    np.testing.assert_allclose(RepConv(TINY).apply(variables, x, False), trained, atol=2e-3)


def test_loss_sums_layers_and_skips_padding():
    target = np.float32([[[0.5, 0.5, 0.2, 0.2], [0, 0, 0, 0]]])
    boxes = np.broadcast_to(np.float32([0.5, 0.5, 0.2, 0.1]), (1, 2, 3, 4))
    terms = grounding_loss(boxes, target, np.array([[True, False]]))
    assert terms == pytest.approx({"l1": 3 * 5 * 0.1, "giou": 3 * 2 * 0.5}, rel=1e-5)


def test_accuracy_needs_more_than_the_threshold():
    boxes = np.array([[0, 0, 10, height] for height in (5, 7.5, 10, 0)])
    scores = grounding_metrics(boxes, np.tile([0, 0, 10, 10], (4, 1)))
    assert (scores["acc@0.5"], scores["acc@0.7"], scores["acc@0.9"]) == (0.5, 0.5, 0.25)
    assert scores["mean_iou"] == pytest.approx(0.5625)
