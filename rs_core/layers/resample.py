"""Changing the resolution of [B, H, W, C] maps."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array


def upsample_to(coarse: Array, fine: Array) -> Array:
    """Doubles `coarse` by nearest neighbour, and trims it to the size of `fine`."""
    doubled = jnp.repeat(jnp.repeat(coarse, 2, axis=1), 2, axis=2)
    return doubled[:, : fine.shape[1], : fine.shape[2]]


def average_blocks(x: Array, side: int) -> Array:
    """Averages side x side blocks. Those cut by the right or bottom edge average what they hold."""
    batch, height, width, channels = x.shape
    pads = ((0, -height % side), (0, -width % side))
    if pads == ((0, 0), (0, 0)):  # a plain reduction has a much cheaper gradient than a window
        blocks = x.reshape(batch, height // side, side, width // side, side, channels)
        if side == 2:  # and a sum of four is ten times quicker still
            top, bottom = jnp.unstack(blocks, axis=2)
            return sum(jnp.unstack(top + bottom, axis=3), jnp.zeros((), x.dtype)) / 4
        return blocks.mean((2, 4))
    pooled = nn.avg_pool(x, (side, side), (side, side), pads, count_include_pad=False)
    return pooled.astype(x.dtype)


def pool_to_at_most(x: Array, cells: int | None) -> Array:
    """Averages the smallest blocks that leave at most `cells` positions; None leaves them all."""
    side = 1
    while cells is not None and -(-x.shape[1] // side) * -(-x.shape[2] // side) > cells:
        side += 1
    return average_blocks(x, side) if side > 1 else x
