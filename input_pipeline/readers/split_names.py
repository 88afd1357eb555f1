"""Telling the split from the name of a folder or a file."""

import re
from collections.abc import Sequence

_ALIASES = {
    "train": "train",
    "training": "train",
    "trainval": "trainval",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_WORDS = "|".join(sorted(_ALIASES, key=len, reverse=True))
_SPLIT = re.compile(rf"(?<![a-z])({_WORDS})(?:sets?|split)?((?-i:[AB]))?(?![a-z])", re.IGNORECASE)


def split_named(name: str) -> str | None:
    """`val` for `valid` or `instances_val2017`, `testA` for `unc_testA`, None for `harbour`."""
    found = _SPLIT.findall(re.sub(r"(?i)train[_-]val\b", "trainval", name))
    if not found:
        return None
    word, letter = found[-1]
    return _ALIASES[word.lower()] + letter


def split_along(folders: Sequence[str]) -> str | None:
    """The split that the innermost of these nested folders names, if any does."""
    return next(filter(None, map(split_named, reversed(folders))), None)


def own_split(stem: str) -> str | None:
    """The split of a file that is one: as `split_named`, but `test_inshore` stays whole."""
    start = _SPLIT.match(stem)
    if start and (rest := stem[start.end() :]).startswith(("_", "-")):
        split = split_named(stem)
        return split if split != split_named(start[0]) else f"{split}{rest}"
    return split_named(stem)


def with_train[Record](splits: dict[str, list[Record]]) -> dict[str, list[Record]]:
    """Sorts splits as train, val, test. Where there is no `train`, its parts make one up."""
    splits = dict(splits)
    if "train" not in splits:
        # Beside a `val`, `trainval` holds it, and must not be trained on unasked.
        parts = [name for name in splits if name.startswith("train") and name != "trainval"]
        if not parts and "trainval" in splits and "val" not in splits:
            parts = ["trainval"]
        if parts:
            splits["train"] = list(dict.fromkeys(r for name in parts for r in splits.pop(name)))
    order = {"tra": 0, "val": 1, "tes": 2}
    return dict(sorted(splits.items(), key=lambda item: (order.get(item[0][:3], 3), item[0])))
