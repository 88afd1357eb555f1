"""Where an attention layer's weights are in PyTorch's `MultiheadAttention`."""

import re

import numpy as np

from rs_core.weights.porting import Tensors

ATTENTION_RULES = [  # to the keys of `unpacked`
    (r"(attn\d?)\.out\.", r"\1.out_proj."),
    (r"(attn\d?)\.(query|key|value)\.(weight|bias)$", r"\1.in_proj_\3 (\2)"),
]


def unpacked(tensors: Tensors) -> Tensors:
    """PyTorch packs attention's three input projections into one tensor."""
    separate: dict[str, np.ndarray] = {}
    for key, tensor in tensors.items():
        if re.search(r"\.in_proj_(weight|bias)$", key):
            parts = zip(("query", "key", "value"), np.array_split(tensor, 3), strict=True)
            separate |= {f"{key} ({name})": part for name, part in parts}
        else:
            separate[key] = tensor
    return separate
