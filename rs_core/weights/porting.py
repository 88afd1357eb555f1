"""Filling a tree of Flax variables from a PyTorch state dict."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from rs_core.errors import UserError

log = logging.getLogger(__name__)

type Variables = dict[str, Any]
type Tensors = Mapping[str, np.ndarray]

_LEAF_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "embedding": "weight",
    "mean": "running_mean",
    "var": "running_var",
}


def state_dict_in(checkpoint: Any, source: str) -> Tensors:
    """The weights in what `torch.save` wrote: the averaged ones, if it holds both."""
    weights = checkpoint
    for name in ("ema", "state_dict", "model", "module"):
        if isinstance(weights, Mapping) and isinstance(weights.get(name), Mapping):
            weights = weights[name]
    if not (isinstance(weights, Mapping) and weights):
        raise UserError(f"{source} holds no weights: expected `state_dict` or `model` in it.")
    # DataParallel puts "module." before every key.
    return {str(k).removeprefix("module."): np.asarray(v) for k, v in weights.items()}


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
    optional: str = "",
) -> Variables:
    """Returns `template`, each leaf replaced by its tensor in Flax's axis order.

    Args:
        template: Collections of variables; only their shapes are read, but for `optional` ones.
        tensors: The state dict.
        torch_key: From a leaf's dotted path, which already ends as PyTorch's would (`weight`,
            `running_mean`), to its key in `tensors`.
        source: Where the tensors came from, for messages.
        unused: Matches the keys, besides BatchNorm's counters, that are known to go unused.
        optional: Matches the keys that may be missing or of another shape. Such a leaf keeps its
            value, and is named in a warning.

    Raises:
        UserError: Naming the tensors that are missing, left over or of another shape.
    """
    leaves = flatten_dict(template)
    keys = {p: torch_key(".".join([*p[1:-1], _LEAF_NAMES.get(p[-1], p[-1])])) for p in leaves}
    ported = {p: _in_flax_order(tensors[k], p[-1]) for p, k in keys.items() if k in tensors}
    spare = sorted(set(tensors) - set(keys.values()))
    unfit = [p for p, leaf in leaves.items() if p not in ported or ported[p].shape != leaf.shape]
    fresh = {p: leaves[p] for p in unfit if re.fullmatch(optional, keys[p])}
    needed = dict.fromkeys(keys[p] for p in unfit if p not in fresh)  # leaves may share a key
    faults = {
        "missing": [key for key in needed if key not in tensors],
        "left over": [k for k in spare if not re.fullmatch(f".*num_batches_tracked|{unused}", k)],
        "of another shape": [key for key in needed if key in tensors],
    }
    if any(faults.values()):
        listed = "; ".join(f"{kind}: {some_of(names)}" for kind, names in faults.items() if names)
        raise UserError(f"The weights in {source} do not fit the model. Weights {listed}.")
    if fresh:
        names = some_of([keys[p] for p in fresh])
        log.warning(f"These are not in {source} in the model's shape, and start afresh: {names}.")
    return unflatten_dict(ported | fresh)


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
