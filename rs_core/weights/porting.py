"""Filling a tree of Flax variables from a PyTorch state dict."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from rs_core.errors import UserError

type Variables = dict[str, Any]
type Tensors = Mapping[str, np.ndarray]

_LEAF_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "embedding": "weight",
    "mean": "running_mean",
    "var": "running_var",
}


def renamer(rules: Sequence[tuple[str, str]]) -> Callable[[str], str]:
    """A function that applies (regular expression, replacement) rules to a name, in order."""

    def rename(name: str) -> str:
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        return name

    return rename


def port(
    template: Variables,
    tensors: Tensors,
    torch_key: Callable[[str], str],
    *,
    source: str,
    unused: str = "",
) -> Variables:
    """Returns `template`, each leaf replaced by its tensor in Flax's axis order.

    Args:
        template: Collections of variables; only their shapes are read.
        tensors: The state dict.
        torch_key: From a leaf's dotted path, which already ends as PyTorch's would (`weight`,
            `running_mean`), to its key in `tensors`.
        source: Where the tensors came from, for messages.
        unused: Matches the keys, besides BatchNorm's counters, that are known to go unused.

    Raises:
        UserError: Naming the tensors that are missing, left over or of another shape.
    """
    leaves = flatten_dict(template)
    keys = {p: torch_key(".".join([*p[1:-1], _LEAF_NAMES.get(p[-1], p[-1])])) for p in leaves}
    ported = {p: _in_flax_order(tensors[k], p[-1]) for p, k in keys.items() if k in tensors}
    spare = sorted(set(tensors) - set(keys.values()))
    faults = {
        "missing": [key for key in keys.values() if key not in tensors],
        "left over": [k for k in spare if not re.fullmatch(f".*num_batches_tracked|{unused}", k)],
        "of another shape": [keys[p] for p, x in ported.items() if x.shape != leaves[p].shape],
    }
    if any(faults.values()):
        listed = "; ".join(f"{kind}: {some_of(names)}" for kind, names in faults.items() if names)
        raise UserError(f"The weights in {source} do not fit the model. Weights {listed}.")
    return unflatten_dict(ported)


def _in_flax_order(tensor: np.ndarray, leaf: str) -> np.ndarray:
    if leaf == "kernel" and tensor.ndim >= 2:  # [out, in, *space] to [*space, in, out]
        tensor = tensor.transpose(*range(2, tensor.ndim), 1, 0)
    return np.array(tensor, np.float32, order="C")


def some_of(names: list[str], most: int = 20) -> str:
    """A list of names that is short enough for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def part_of(variables: Variables, name: str) -> Variables:
    """The variables of the top-level submodule `name`."""
    return {kind: tree[name] for kind, tree in variables.items() if name in tree}


def with_part(variables: Variables, name: str, part: Variables) -> Variables:
    """`variables`, with those of the top-level submodule `name` replaced by `part`."""
    return variables | {kind: variables[kind] | {name: tree} for kind, tree in part.items()}


def length_of(tensors: Tensors, key: str) -> int:
    """The first dimension of a tensor from which a model's size is told."""
    if key not in tensors or tensors[key].ndim == 0:
        raise UserError(f"The checkpoint does not fit the model. Weights missing: {key}.")
    return len(tensors[key])


def count_of(tensors: Tensors, pattern: str) -> int:
    """How many repeated layers there are; the one group of `pattern` is a layer's index."""
    return 1 + max((int(m[1]) for key in tensors if (m := re.match(pattern, key))), default=0)
