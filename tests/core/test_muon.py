import jax
import numpy as np
import optax
import pytest

from rs_core.training.muon import orthogonalised, scale_by_muon

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(("shape", "rank"), [((144, 32), 32), ((24, 80), 24), ((288, 64), 2)])
def test_the_gram_form_agrees_with_optax(shape, rank):
    matrix = np.float32(RNG.normal(size=(shape[0], rank)) @ RNG.normal(size=(rank, shape[1])))
    theirs = optax.contrib.scale_by_muon(beta=0, nesterov=False)
    expected, _ = theirs.update(matrix, theirs.init(matrix))
    np.testing.assert_allclose(jax.jit(orthogonalised)(matrix), expected, atol=2e-3)


def test_only_wide_kernels_leave_adam():
    shapes = {"a/kernel": (3, 3, 16, 32), "out/kernel": (64, 5), "a/bias": (32,)}
    shapes |= {"words/embedding": (64, 32), "idle/kernel": (32, 32)}
    gradients = {path: np.float32(RNG.normal(size=shape)) for path, shape in shapes.items()}
    gradients["idle/kernel"] *= 0
    steps, _ = jax.jit(scale_by_muon().update)(gradients, scale_by_muon().init(gradients))

    values = np.linalg.svdvals(steps.pop("a/kernel").reshape(144, 32)) / (0.2 * 12)
    assert 0.6 < values.min() < values.max() < 1.25
    for path, step in steps.items():
        np.testing.assert_allclose(step, np.sign(gradients[path]), atol=1e-3)
