"""3x3 convolution by Winograd's F(4, 3) (Lavin and Gray, 2016): a quarter of the multiplications.

Each 4x4 block of the output comes from a 6x6 block of the input. Both that block and the kernel
are taken to 36 numbers a channel, among which the convolution is 36 plain matrix products.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_OF_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_OF_TAPS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_TO_ROW = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
_OF_KERNEL, _TO_BLOCK = (np.kron(m, m).astype(np.float32) for m in (_OF_TAPS, _TO_ROW))


@jax.custom_vjp
@jax.jit
def winograd_conv(x: Array, kernel: Array) -> Array:
    """Convolves float32 [B, H, W, in] with [3, 3, in, out], padding by 1."""
    batch, height, width, _ = x.shape
    products = _input_blocks(x) @ _mix(_OF_KERNEL, kernel.reshape(9, *kernel.shape[2:]))
    blocks = _mix(_TO_BLOCK, products).reshape(4, 4, batch, -(-height // 4), -(-width // 4), -1)
    out = blocks.transpose(2, 3, 0, 4, 1, 5).reshape(
        batch, 4 * blocks.shape[3], -1, kernel.shape[3]
    )
    return out[:, :height, :width]


@jax.jit
def _gradients(inputs: tuple[Array, Array], change: Array) -> tuple[Array, Array]:
    # The barrier makes XLA transform the input again, not keep 2.25 times its size until now.
    (x, kernel), change = jax.lax.optimization_barrier((inputs, change))
    batch, height, width, outputs = change.shape
    padded = jnp.pad(change, ((0, 0), (0, -height % 4), (0, -width % 4), (0, 0)))
    blocks = padded.reshape(batch, -1, 4, padded.shape[2] // 4, 4, outputs)
    spread = _mix(_TO_BLOCK.T, blocks.transpose(2, 4, 0, 1, 3, 5).reshape(16, -1, outputs))
    of_kernel = _mix(_OF_KERNEL.T, jnp.einsum("nti,nto->nio", _input_blocks(x), spread))
    of_input = winograd_conv(change, kernel[::-1, ::-1].swapaxes(2, 3))
    return of_input, of_kernel.reshape(kernel.shape)


winograd_conv.defvjp(lambda x, kernel: (winograd_conv(x, kernel), (x, kernel)), _gradients)


def _input_blocks(x: Array) -> Array:
    """[B, H, W, C] to [36, blocks, C]."""
    _, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (1, 1 + -height % 4), (1, 1 + -width % 4), (0, 0)))
    # Without the barriers, XLA works out each sum again wherever it is used.
    x = jax.lax.optimization_barrier(x)
    rows = jax.lax.optimization_barrier(_sums([x[:, i : i + height : 4] for i in range(6)], 0))
    return _sums([rows[..., i : i + width : 4, :] for i in range(6)], 1).reshape(36, -1, channels)


def _sums(lines: Sequence[Array], axis: int) -> Array:
    """The six sums of six lines, stacked. They are too sparse to gain from a matrix product."""
    terms = ([int(f) * line for f, line in zip(row, lines, strict=True) if f] for row in _OF_INPUT)
    return jnp.stack([sum(rest, first) for first, *rest in terms], axis)


def _mix(matrix: np.ndarray, x: Array) -> Array:
    """Multiplies along the first axis."""
    return (matrix @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])
