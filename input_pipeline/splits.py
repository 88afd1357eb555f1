"""Keeping splits apart: cutting one for validation, and finding images that are in two."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from pathlib import Path

from input_pipeline.records import Dataset, LabelledImage, Phrase, Problem

# As DOTA's devkit and MMRotate name tiles: P0001__1024__0___824.
_TILE_NAME = re.compile(r"(.+?)__[\d.]+__\d+___\d+")


def with_validation[Record: (LabelledImage, Phrase)](
    dataset: Dataset[Record], share: float = 0.1
) -> Dataset[Record]:
    """Where there is no `val` split, moves about `share` of `train`'s images into one.

    The choice hangs on the images' names alone, so it is the same on any machine. Identical
    images, and the tiles of one scene, stay on one side. Data that cannot be parted is unchanged.
    """
    if share == 0 or dataset.splits.get("val"):
        return dataset
    train = dataset.splits.get("train", [])
    held_out = _hold_out({record.image for record in train if record.image}, share)
    if not held_out:
        return dataset
    splits = {
        name: [record for record in records if record.image not in held_out]
        if name.startswith("train")
        else records
        for name, records in dataset.splits.items()
    }
    splits["val"] = [record for record in train if record.image in held_out]
    return replace(dataset, splits=splits)


def repeated_images(dataset: Dataset) -> list[Problem]:
    """One problem for each held-out image that is also, by content, in an earlier split."""
    train, val, test = (_images_in(dataset, prefix) for prefix in ("train", "val", "test"))
    if "trainval" in dataset.splits:  # It holds `val` by design.
        train -= val - {record.image for record in dataset.splits.get("train", [])}
    problems = []
    for copies in identical_files(train | val | test):
        found = [
            (name, path)
            for name, images in (("train", train), ("val", val), ("test", test))
            for path in copies
            if path in images
        ]
        first_split, first = found[0]
        for name, path in found:
            if name != first_split:
                where = first_split if path == first else f"{first_split}, as {first.name}"
                message = f"this {name} image is also in {where}, which flatters the scores"
                problems.append(Problem(str(path), None, message))
    return problems


def also_in[Record: (LabelledImage, Phrase)](
    records: Iterable[Record], others: Iterable[Record]
) -> set[Path]:
    """The images of `records` that are, by content, among those of `others`."""
    these, those = ({record.image for record in part if record.image} for part in (records, others))
    groups = identical_files(these | those)
    return {path for group in groups if those.intersection(group) for path in group} & these


def identical_files(paths: Iterable[Path]) -> list[list[Path]]:
    """Groups files by content. Only those alike in size and first bytes are read whole."""
    groups = [sorted(paths)]
    for key in (lambda path: path.stat().st_size, _head_digest, _digest):
        groups = [part for group in groups for part in _parted(group, key)]
    return sorted(groups)


def _images_in(dataset: Dataset, prefix: str) -> set[Path]:
    splits = (records for name, records in dataset.splits.items() if name.startswith(prefix))
    return {record.image for records in splits for record in records if record.image}


def _hold_out(images: set[Path], share: float) -> set[Path]:
    groups = sorted(_inseparable(images), key=_shuffle_key)
    if len(groups) < 2:
        return set()
    wanted = min(max(1, round(share * len(images))), len(images) - 1)
    held_out: set[Path] = set()
    for group in groups:
        if len(held_out) + len(group) <= wanted:
            held_out.update(group)
    smallest = min(groups, key=len)
    return held_out or set(smallest)


def _inseparable(images: set[Path]) -> list[list[Path]]:
    """Joins images that are identical or are tiles of one scene, and so on through both."""
    group_of = {path: group for group in identical_files(images) for path in group}
    first_of_scene: dict[str, Path] = {}
    for path in sorted(images):
        tile = _TILE_NAME.fullmatch(path.stem)
        first = first_of_scene.setdefault(tile[1] if tile else path.stem, path)
        if not (tile or _TILE_NAME.fullmatch(first.stem)):
            continue  # Two folders may each have their own 0001.png.
        small, large = sorted((group_of[first], group_of[path]), key=len)
        if small is not large:
            large.extend(small)
            group_of.update(dict.fromkeys(small, large))
    return list({id(group): group for group in group_of.values()}.values())


def _shuffle_key(group: list[Path]) -> bytes:
    name = min(path.stem for path in group)
    return hashlib.sha256(name.encode(errors="surrogateescape")).digest()


def _parted(group: list[Path], key: Callable[[Path], Hashable]) -> list[list[Path]]:
    if len(group) == 1:
        return [group]
    parts = defaultdict(list)
    for path in group:
        try:
            parts[key(path)].append(path)
        except OSError:  # Whatever reads the image reports it.
            parts[path].append(path)
    return list(parts.values())


def _head_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.sha256(file.read(2**16)).digest()


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
