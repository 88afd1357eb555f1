"""Rematerialisation: keeping only a block's inputs, and redoing the rest for its gradient."""

from typing import Any

import flax.linen as nn
import jax
from jax import Array

rematerialising = jax.make_user_context(False)
"""`with rematerialising(True):` trades about a third more time for less memory in training."""


def recomputed(module: nn.Module, *arrays: Array, **static: Any) -> Array:
    """`module(*arrays, **static)`, as one block of rematerialisation where that is on."""
    if not rematerialising.value:
        return module(*arrays, **static)
    return nn.remat(lambda bound, *inputs: bound(*inputs, **static))(module, *arrays)
