"""YOLO-OBB: a YAML that names the splits and classes, and rows `id x1 y1 ... y4` in fractions.

An image with no label file is background, unless its whole split has none.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.classes import tidy_name
from input_pipeline.polygons import enclosing_rectangle
from input_pipeline.rasters import image_size
from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder, absolute, images_among, stem_key, walk
from input_pipeline.readers.objects import Draft, Reading, upright_corners
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.problems import BadLabel, noting
from input_pipeline.readers.row_files import row_files
from input_pipeline.readers.split_names import split_named
from input_pipeline.records import Problem
from rs_core.errors import UserError

_YAML = (".yaml", ".yml")
_NAMES_KEY = re.compile(r"""(^|[\r\n{,])\s*["']?names["']?\s*:""")
_YAML_LIMIT = text.Limit(megabytes=1, objects=0)
_FARTHEST = 2  # in image widths; beyond it, a row is in pixels

type Names = dict[int, str] | None  # None where the classes are known by number alone
type Pair = tuple[str | None, Path | None, Path | None]  # split, image, label file


def find(folder: Folder) -> list[Path]:
    """The YAML; or without one, label files that have YOLO's rows."""
    if described := [p for p in folder.files(*_YAML) if _NAMES_KEY.search(text.head(p, 2**16))]:
        return described
    kinds = folder.remembered(row_files)
    homes = {path.parent for path, kind in kinds.items() if kind == "yolo"}
    homes -= {path.parent for path, kind in kinds.items() if kind == "dota"}
    return [path for path in kinds if path.parent in homes]


def read(paths: list[Path], folder: Folder, options: ReadOptions) -> Reading:
    described = paths[0].suffix.lower() in _YAML
    if described and len(paths) > 1:
        raise UserError(
            f"Both {paths[0]} and {paths[1]} describe a data set. Give one as the data."
        )
    reading = Reading(uses_lists=not described)
    with noting(reading.problems, paths[0]):
        if described:
            description = _load(paths[0])
            names: Names = _names(description)
            pairs = list(_described_pairs(description, paths[0], reading.problems))
        else:
            names, pairs = _listed_names(folder), _found_pairs(paths, folder)
            if names is None:
                message = "no YAML or classes.txt names the classes, so they go by number"
                reading.problems.append(Problem(str(folder.root), None, message))
        reading.class_names = tuple(dict.fromkeys((names or {}).values()))
        for split, image, label in pairs:
            source = label or image or paths[0]
            draft = Draft((image or source).stem, source, image, split)
            reading.drafts.append(draft)
            if label:
                _read_file(draft, names, reading.problems)
    return reading


def _load(path: Path) -> dict[str, Any]:
    import yaml

    with text.opened(path, _YAML_LIMIT) as file:
        try:
            # Every value stays text: a class named `no` or `007` is not False or 7.
            description = yaml.load(file, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            mark, fault = getattr(error, "problem_mark", None), getattr(error, "problem", error)
            raise BadLabel(f"is not valid YAML: {fault}", mark and mark.line + 1) from None
    if not isinstance(description, dict):
        raise BadLabel("must hold the keys `train`, `val` and `names`")
    return description


def _names(description: dict[str, Any]) -> dict[int, str]:
    names = description.get("names")
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        index.isdecimal() and isinstance(name, str) for index, name in names.items()
    ):
        raise BadLabel("`names` must be a list of class names, or map numbers to them")
    return dict(sorted((int(index), tidy_name(name)) for index, name in names.items()))


def _listed_names(folder: Folder) -> Names:
    """From `classes.txt`, as labelling tools write it."""
    for path in folder.files(".txt"):
        if path.name.lower() == "classes.txt":
            return dict(enumerate(tidy_name(name) for _, name in text.rows(path, text.ONE_IMAGE)))
    return None


def _found_pairs(labels: list[Path], folder: Folder) -> list[Pair]:
    pairs: list[Pair] = [(None, folder.image_for(path.stem, path), path) for path in labels]
    labelled = {image for _, image, _ in pairs if image}
    homes = {image.parent for image in labelled} if folder.root.is_dir() else set()
    background = [i for i in folder.images if i.parent in homes and i not in labelled]
    return pairs + [(None, image, None) for image in background]


def _described_pairs(
    description: dict[str, Any], path: Path, problems: list[Problem]
) -> Iterator[Pair]:
    splits = {key: split for key in description if (split := split_named(key)) and key.isalpha()}
    if not splits:
        raise BadLabel("names no images; add `train: images/train`")
    for key, split in splits.items():
        entries = description[key] if isinstance(description[key], list) else [description[key]]
        for entry in entries:
            if entry in ("", "~", "null"):
                continue
            if place := _locate(entry, description.get("path", ""), path.parent):
                yield from _pairs_in(place, split)
            else:
                message = f"`{key}` is {text.excerpt(entry)}, which does not exist"
                problems.append(Problem(str(path), None, message, fatal=split != "test"))


def _locate(entry: Any, root: Any, beside: Path) -> Path | None:
    """`path` is often another machine's, and Roboflow's entries start with a stray `../`."""
    if not isinstance(entry, str) or not isinstance(root, str):
        raise BadLabel("`path` must be a folder, and each split a folder or a list of them")
    entry, root = entry.replace("\\", "/"), root.replace("\\", "/")
    starts = [beside / absolute(Path(root)) if root[:1] == "~" else beside / root, beside]
    places = [start / name for name in (entry.removeprefix("../"), entry) for start in starts]
    if root and entry.startswith("../"):
        places.reverse()
    found = (absolute(place) for place in places)
    return next((p for p in found if p.exists() or _label_folder(p).is_dir()), None)


def _pairs_in(place: Path, split: str) -> list[Pair]:
    if place.is_file():
        listed = (row.replace("\\", "/") for _, row in text.rows(place, text.MANY_IMAGES))
        images = [absolute(place.parent / row) for row in listed]
        homes = {_label_folder(image.parent) for image in images}
    else:
        images, homes = images_among(walk(place)) if place.is_dir() else [], {_label_folder(place)}
    labels = {
        (path.parent, stem_key(path.stem)): path
        for home in sorted(homes)
        for path in (walk(home) if home.is_dir() else ())
        if path.suffix.lower() == ".txt" and path.name.lower() != "classes.txt"
    }
    pairs: list[Pair] = [
        (split, image if image.is_file() else None, label)
        for image in images
        if (label := labels.get((_label_folder(image.parent), stem_key(image.stem))))
        or (labels and image.is_file())
    ]
    orphans = [] if place.is_file() else set(labels.values()) - {label for *_, label in pairs}
    return pairs + [(split, None, label) for label in sorted(orphans)]


def _label_folder(images: Path) -> Path:
    """The last `images` in the path becomes `labels`; with none, labels are beside the images."""
    for index in reversed(range(len(images.parts))):
        if images.parts[index] in ("images", "Images"):
            for name in ("labels", "Labels"):
                if (labels := Path(*images.parts[:index], name)).is_dir():
                    return labels.joinpath(*images.parts[index + 1 :])
            break
    return images


def _read_file(draft: Draft, names: Names, problems: list[Problem]) -> None:
    with noting(problems, draft.source):
        size = _size(draft, problems)
        for line, row in text.rows(draft.source, text.ONE_IMAGE):
            with noting(problems, draft.source, line):
                index, *values = map(text.number, text.SEPARATOR.split(row.strip(",;")))
                name, corners = _name(index, names), _corners(values, size or (1, 1))
                if size:
                    draft.add(corners, name, False, line)
                else:  # Fractions of an unknown size can be counted, but not placed.
                    draft.skipped.append(name)


def _size(draft: Draft, problems: list[Problem]) -> tuple[int, int] | None:
    try:
        return image_size(draft.image) if draft.image else None
    except UserError as error:
        problems.append(Problem(str(draft.source), None, str(error), fatal=True))
        return None


def _name(index: float, names: Names) -> str:
    if not index.is_integer() or index < 0:
        raise BadLabel(f"a row starts with a class number, not {index:g}")
    if names is not None and int(index) not in names:
        raise BadLabel(f"class {index:.0f} is not among the {len(names)} names, which count from 0")
    return str(int(index)) if names is None else names[int(index)]


def _corners(values: list[float], size: tuple[int, int]) -> list[float]:
    """Also reads YOLO's upright boxes, `cx cy w h`, and its outlines of more than four points."""
    if len(values) != 4 and (len(values) < 8 or len(values) % 2):
        raise BadLabel(f"expected a class and 8 coordinates, not {len(values)}")
    if any(_FARTHEST < abs(value) < np.inf for value in values):
        raise BadLabel("coordinates must be fractions of the image's size, not pixels")
    if len(values) == 4:
        x, y, w, h = values
        values = upright_corners(x - w / 2, y - h / 2, x + w / 2, y + h / 2)
    points = np.reshape(values, (-1, 2)) * size[::-1]
    return (points if len(points) == 4 else enclosing_rectangle(points)).ravel().tolist()
