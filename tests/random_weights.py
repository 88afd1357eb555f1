import jax
import numpy as np


def random_variables(module, *inputs, seed=0):
    """Every weight random, those that start at zero too, and drawn without compiling anything."""
    rng = np.random.default_rng(seed)

    def draw(path, leaf):
        if path[-1].key in ("var", "scale"):
            return rng.uniform(0.8, 1.2, leaf.shape).astype(np.float32)
        inputs = np.prod(leaf.shape[:-1]) if leaf.ndim > 1 else 25
        return rng.normal(0, inputs**-0.5, leaf.shape).astype(np.float32)

    return jax.tree.map_with_path(
        draw, jax.eval_shape(lambda: module.init(jax.random.key(0), *inputs))
    )
