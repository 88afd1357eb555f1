"""Changing the resolution of [B, H, W, C] maps."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rs_core.hardware import on_cpu


def upsample_to(coarse: Array, fine: Array) -> Array:
    """Doubles `coarse` by nearest neighbour, and trims it to the size of `fine`."""
    doubled = jnp.repeat(jnp.repeat(coarse, 2, axis=1), 2, axis=2)
    return doubled[:, : fine.shape[1], : fine.shape[2]]


def three_taps(x: Array, axis: int, stride: int) -> tuple[Array, Array, Array]:
    """The cells before, at and after each one along `axis`; 0 off the map.

    With a stride of 2, every second one of an even number. On a CPU these have a far quicker
    gradient than a window.
    """

    def shifted(cells: Array, by: int) -> Array:
        pads = [(by, -by, 0) if i == axis else (0, 0, 0) for i in range(x.ndim)]
        return jax.lax.pad(cells, jnp.zeros((), x.dtype), pads)

    if stride == 1:
        return shifted(x, 1), x, shifted(x, -1)
    even, odd = jnp.unstack(x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :]), axis=axis + 1)
    return shifted(odd, 1), even, odd


def halves_evenly(x: Array) -> bool:
    return x.shape[1] % 2 == x.shape[2] % 2 == 0


def max_pool(x: Array) -> Array:
    """The 3x3 maximum at a stride of 2, of a map that is nowhere negative."""
    if not (on_cpu() and halves_evenly(x)):
        return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
    for axis in (1, 2):
        before, at, after = three_taps(x, axis, 2)
        x = jnp.maximum(jnp.maximum(before, at), after)
    return x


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
