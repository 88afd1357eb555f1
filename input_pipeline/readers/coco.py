"""COCO JSON. An outline gives its least-area rectangle; without one, `bbox` is used."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.polygons import enclosing_rectangle
from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder, image_stem
from input_pipeline.readers.objects import Draft, Reading, upright_corners
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.problems import BadLabel, noting
from input_pipeline.readers.split_names import own_split

_KEYS = re.compile(r'"(file_name|image_id|categories)"\s*:')


def find(folder: Folder) -> list[Path]:
    starts = {path: text.head(path, 2**16) for path in folder.files(".json")}
    # A list at the top is a file of detections.
    return [p for p, start in starts.items() if start.lstrip()[:1] != "[" and _KEYS.search(start)]


def lists_images_only(path: Path) -> bool:
    """As the `test_info.json` in DOTA's download does."""
    try:
        return not text.read_json(path, "image_id").get("annotations")
    except BadLabel:
        return False  # `read` says what is wrong with it


def read(paths: list[Path], folder: Folder, options: ReadOptions) -> Reading:
    reading = Reading()
    for path in paths:
        with noting(reading.problems, path):
            content = text.read_json(path, "image_id")
            if content.get("annotations"):  # Without any, it lists a test set's images.
                _read_file(content, path, folder, reading)
    return reading


def _read_file(content: dict[str, Any], path: Path, folder: Folder, reading: Reading) -> None:
    annotations = _entries(content, "annotations")
    text.MANY_IMAGES.check_count(len(annotations))
    names = _by_id(content, "categories", "name")
    split = own_split(path.stem)
    drafts = {
        key: Draft(image_stem(name), path, folder.image_named(name, path, split), split)
        for key, name in _by_id(content, "images", "file_name").items()
    }
    for draft in drafts.values():
        draft.item = "annotation"
    for place, annotation in enumerate(annotations, 1):
        with noting(reading.problems, path, item=f"annotation {place}"):
            draft = _referred(annotation, "image_id", drafts)
            name = _referred(annotation, "category_id", names)
            difficult = any(annotation.get(key) in (1, 2, "1") for key in ("iscrowd", "difficult"))
            draft.add(_corners(annotation), name, difficult, place)
    reading.drafts += drafts.values()


def _entries(content: dict[str, Any], key: str) -> list[dict[str, Any]]:
    entries = content.get(key)
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise BadLabel(f"`{key}` must be a list of objects")
    return entries


def _by_id(content: dict[str, Any], key: str, field: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for entry in _entries(content, key):
        if "id" not in entry or not isinstance(entry.get(field), str | int):
            raise BadLabel(f"each of `{key}` needs an `id` and a `{field}`: {text.excerpt(entry)}")
        if found.setdefault(text.as_name(entry["id"]), str(entry[field])) != str(entry[field]):
            raise BadLabel(f"two of `{key}` have the id {text.excerpt(entry['id'])}")
    return found


def _referred[Value](annotation: dict[str, Any], key: str, known: dict[str, Value]) -> Value:
    if (written := text.as_name(annotation.get(key))) not in known:
        raise BadLabel(f"its {key}, {text.excerpt(annotation.get(key))}, is not in the file")
    return known[written]


def _corners(annotation: dict[str, Any]) -> list[float]:
    outline, box = annotation.get("segmentation"), annotation.get("bbox")
    if isinstance(outline, list):  # A mask is a dictionary.
        parts = (part if isinstance(part, list) else [part] for part in outline)
        if values := [text.number(value) for part in parts for value in part]:
            if len(values) % 2:
                raise BadLabel("`segmentation` must hold pairs of x and y")
            return enclosing_rectangle(np.reshape(values, (-1, 2))).ravel().tolist()
    if not isinstance(box, list) or len(box) != 4:
        raise BadLabel(f"`bbox` must be x, y, width, height, not {text.excerpt(box)}")
    x, y, width, height = map(text.number, box)
    return upright_corners(x, y, x + max(width, 0), y + max(height, 0))
