"""Muon (Jordan et al., 2024): a layer steps along its momentum with all singular values near 1."""

import math
from collections.abc import Mapping
from functools import reduce

import jax
import jax.numpy as jnp
import optax
from jax import Array

_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
_ADAM_RMS = 0.2  # so that one rate suits both (Liu et al., 2025)
_NARROWEST = 16


def scale_by_muon() -> optax.GradientTransformation:
    """For parameters by path. Kernels take Muon's direction; narrow ones and the rest, Adam's."""

    def kinds(params: Mapping[str, Array]) -> dict[str, str]:
        return {
            path: "muon" if path.endswith("kernel") and min(_sides(w)) >= _NARROWEST else "adam"
            for path, w in params.items()
        }

    def direction(momentum: Array, _: Array | None) -> Array:
        sides = _sides(momentum)
        even = orthogonalised(momentum.reshape(sides))
        return even.reshape(momentum.shape) * _ADAM_RMS * math.sqrt(max(sides))

    muon = optax.chain(optax.trace(0.95, nesterov=True), optax.stateless_with_tree_map(direction))
    return optax.partition({"muon": muon, "adam": optax.scale_by_adam()}, kinds)


def orthogonalised(matrix: Array) -> Array:
    """Newton-Schulz iteration, as in `optax.contrib`, but on the small Gram matrix.

    A 3x3 kernel is nine times as tall as it is wide, and this form takes under half the products.
    """
    if matrix.shape[0] < matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix /= jnp.linalg.norm(matrix) + 1e-8
    a, b, c = _QUINTIC
    # The Gram matrix squares the condition number, which an accelerator's short products ruin.
    with jax.default_matmul_precision("highest"):
        gram, steps = matrix.T @ matrix, []
        for _ in range(_ITERATIONS):
            step = a * jnp.eye(len(gram)) + b * gram + c * (gram @ gram)
            gram = step @ gram @ step
            steps.append(step)
        return matrix @ reduce(jnp.matmul, steps)


def _sides(kernel: Array) -> tuple[int, int]:
    """(inputs, outputs), with a convolution's taps among its inputs."""
    return kernel.size // kernel.shape[-1], kernel.shape[-1]
