from functools import partial

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy.special import softmax

from rs_core.errors import UserError
from rs_core.hardware import traced_for
from rs_core.layers import attention
from rs_core.layers.conv import ConvNorm, conv2d
from rs_core.layers.resample import average_blocks, max_pool, pool_to_at_most
from rs_core.weights.porting import port

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("size", [1, 3, 7])
def test_convolution_pads_both_sides_alike(size):
    x, kernel = RNG.random((1, 8, 6, 2), np.float32), RNG.random((size, size, 2, 3), np.float32)
    pad = size // 2
    padded = np.pad(x[0], ((pad, pad), (pad, pad), (0, 0)))
    expected = sum(
        padded[i:][:8:2][:, j:][:, :6:2] @ kernel[i, j] for i in range(size) for j in range(size)
    )
    out = conv2d(x, kernel, stride=2)
    np.testing.assert_allclose(out[0], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "stride"),
    [
        ((2, 13, 10, 32, 40), 1),
        ((1, 16, 16, 32, 32), 1),
        ((2, 5, 3, 32, 3), 1),
        ((2, 5, 1, 32, 32), 1),
        ((2, 6, 4, 32, 8), 2),
    ],
)
def test_a_cpus_forms_of_convolution_equal_the_plain_one_with_gradients(shape, stride):
    x = RNG.standard_normal(shape[:4], np.float32)
    kernel = RNG.standard_normal((3, 3, *shape[3:]), np.float32)
    convolve = partial(conv2d, stride=stride)
    assert "conv_general" not in str(jax.make_jaxpr(convolve)(x, kernel))

    @jax.jit
    def out_and_gradients(x, kernel):
        out, pull_back = jax.vjp(convolve, x, kernel)
        return out, *pull_back(out)

    with traced_for("tpu"):
        assert "conv_general" in str(jax.make_jaxpr(convolve)(x, kernel))
        plain = out_and_gradients(x, kernel)
    for ours, expected in zip(out_and_gradients(x, kernel), plain, strict=True):
        np.testing.assert_allclose(ours, expected, atol=3e-5 * np.abs(expected).max())


def test_a_cpus_max_pool_equals_the_plain_one():
    x = RNG.random((2, 6, 8, 3), np.float32)
    with traced_for("tpu"):
        plain = max_pool(x)
    np.testing.assert_array_equal(max_pool(x), plain)


@pytest.mark.parametrize("train", [False, True])
def test_batch_norm_equals_flaxs(train):
    x, layer = RNG.random((3, 6, 6, 2), np.float32), ConvNorm(4)
    shapes = jax.eval_shape(layer.init, jax.random.key(0), x)
    variables = jax.tree.map(lambda leaf: RNG.random(leaf.shape, np.float32), shapes)
    out, updated = layer.apply(variables, x, train=train, mutable="batch_stats")
    expected, theirs = nn.BatchNorm(not train, momentum=0.9).apply(
        {kind: tree["norm"] for kind, tree in variables.items()},
        conv2d(x, variables["params"]["kernel"]),
        mutable="batch_stats",
    )
    np.testing.assert_allclose(out, expected, atol=1e-4)
    mean = updated["batch_stats"]["norm"]["mean"]
    np.testing.assert_allclose(mean, theirs["batch_stats"]["mean"], atol=1e-5)


def test_attention_in_chunks_equals_attention_whole(monkeypatch):
    query, key, value = (RNG.normal(size=(2, n, 4)).astype(np.float32) for n in (23, 9, 9))
    mask = np.arange(9) < np.array([[9], [4]])
    logits = np.where(mask[:, None], query @ key.swapaxes(1, 2) / 2, -np.inf)

    def out_and_gradient():
        out, pull_back = jax.vjp(lambda key: attention.attend(query, key, value, mask=mask), key)
        return out, pull_back(out)[0]

    _, gradient = out_and_gradient()
    monkeypatch.setattr(attention, "_MAX_PAIRS", 50)
    out, chunked_gradient = out_and_gradient()
    np.testing.assert_allclose(out, softmax(logits, axis=-1) @ value, atol=1e-5)
    np.testing.assert_allclose(chunked_gradient, gradient, atol=1e-5)


def test_attention_is_laid_out_as_cudnn_takes_it(monkeypatch):
    shapes = (2, 3, 2, 23, 8), (2, 3, 2, 9, 8), (2, 1, 2, 9, 8)
    query, key, value = (RNG.normal(size=shape).astype(jax.numpy.bfloat16) for shape in shapes)
    plain, asked = jax.nn.dot_product_attention, []

    def stand_in(*inputs, implementation):
        asked.append(implementation)
        return plain(*inputs)

    monkeypatch.setattr(attention, "_MAX_PAIRS", 50)
    monkeypatch.setattr(attention, "has_fused_attention", lambda: True)
    monkeypatch.setattr(jax.nn, "dot_product_attention", stand_in)
    out = attention.attend(query, key, value).astype("f")
    logits = query.astype("f") @ key.astype("f").swapaxes(-1, -2) / 8**0.5
    np.testing.assert_allclose(out, softmax(logits, axis=-1) @ value.astype("f"), atol=0.03)
    assert asked == ["cudnn"]


def test_attention_dropout_drops_its_share_and_keeps_the_mean():
    query, key = np.zeros((400, 1), np.float32), np.zeros((50, 1), np.float32)
    weights = attention.attend(
        query, key, np.eye(50, dtype="f"), dropout=0.1, rng=jax.random.key(0)
    )
    assert (weights == 0).mean() == pytest.approx(0.1, abs=0.01)
    assert weights.sum(axis=1).mean() == pytest.approx(1, abs=0.01)


def test_blocks_cut_by_the_edge_average_what_they_hold():
    x = RNG.random((1, 5, 4, 1), np.float32)
    expected = [[x[0, i : i + 2, j : j + 2].mean() for j in (0, 2)] for i in (0, 2, 4)]
    np.testing.assert_allclose(average_blocks(x, 2)[0, ..., 0], expected, rtol=1e-6)
    assert pool_to_at_most(x, 6).shape == (1, 3, 2, 1)


def test_porting_names_what_does_not_fit():
    template = {"params": {name: {"kernel": np.zeros((2, 3))} for name in "abc"}}
    tensors = {"a.weight": np.ones((3, 2)), "b.weight": np.ones((2, 3)), "d.weight": np.ones(1)}
    message = r"missing: c\.weight; left over: d\.weight; of another shape: b\.weight"
    with pytest.raises(UserError, match=message):
        port(template, tensors, str, source="file")
