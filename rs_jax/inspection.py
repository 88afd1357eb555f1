"""What a data set holds and what is wrong with it, found by opening every labelled image."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.polygons import polygons_to_boxes
from input_pipeline.radiometry import Radiometry
from input_pipeline.rasters import open_scene
from input_pipeline.readers import ReadOptions
from input_pipeline.readers.objects import upright_corners
from input_pipeline.records import Dataset, LabelledImage, Phrase, Problem
from input_pipeline.splits import repeated_images
from rs_core.errors import UserError
from rs_core.files import reporting_failure
from rs_core.progress import tracked
from rs_jax.pictures import SAVED_SIDE, draw_phrases, draw_polygons, save_picture, shrunk_size

_READERS = 4  # threads, each of which may hold a whole decoded image

type Record = LabelledImage | Phrase


@dataclass(frozen=True)
class InspectOptions(ReadOptions):
    """The part of a config's `data` section that bears on reading."""

    radiometry: Radiometry = field(default_factory=Radiometry)


def inspect_dataset(
    dataset: Dataset, radiometry: Radiometry, draw: Path | None = None
) -> dict[str, Any]:
    """The report that `rs-jax inspect --json` prints.

    Counts are of what the label files hold: they include skipped objects and missing images.
    With `draw`, each image is also saved in that folder with its labels on it.
    """
    splits = {
        name: [*records, *dataset.without_image.get(name, [])]
        for name, records in dataset.splits.items()
    }
    records = _distinct(splits.values())
    by_image = defaultdict(list)
    for record in _distinct(dataset.splits.values()):
        if record.image:
            by_image[record.image].append(record)
    sizes, image_problems = _open_images(by_image, dataset.class_names, radiometry, draw)
    problems = [*dataset.problems, *image_problems, *repeated_images(dataset)]

    labelled = [record for record in records if isinstance(record, LabelledImage)]
    classes = Counter(name for record in labelled for name in (*record.classes, *record.skipped))
    polygons = np.concatenate([np.zeros((0, 4, 2)), *map(_polygons, records)])
    counts = _counts(records)
    return {
        "root": str(dataset.root),
        "format": dataset.format,
        **counts,
        "missing_images": counts["images"] - len(by_image),
        "unlabelled_images": len(dataset.unlabelled),
        "skipped_objects": counts["objects"] - len(polygons),
        "difficult_objects": sum(int(record.difficult.sum()) for record in labelled),
        "classes": {name: classes[name] for name in dataset.class_names if name in classes}
        | dict(classes),
        "splits": {name: _counts(members) for name, members in splits.items()},
        "sizes": {
            "image_width": _spread([width for _, width in sizes]),
            "image_height": _spread([height for height, _ in sizes]),
            "object_length": _spread(_lengths(polygons)),
        },
        "problems": [asdict(p) for p in sorted(problems, key=lambda problem: not problem.fatal)],
    }


def report_lines(report: dict[str, Any]) -> Iterator[str]:
    """The same report, for reading."""
    yield f"{report['root']} ({report['format']})"
    yield f"images: {report['images']:,}, objects: {report['objects']:,}"
    for key in ("missing_images", "skipped_objects", "difficult_objects"):
        if report[key]:
            yield f"  {key.replace('_', ' ')}: {report[key]:,}"
    if bare := report["unlabelled_images"]:
        yield f"further images, with no labels: {bare:,} (in a test split, or named under problems)"
    splits = {name: counts.values() for name, counts in report["splits"].items()}
    sizes = {key.replace("_", " "): s.values() for key, s in report["sizes"].items() if s}
    yield from _table(("split", "images", "objects"), splits)
    yield from _table(("class", "objects"), {name: [n] for name, n in report["classes"].items()})
    yield from _table(("pixels", "least", "median", "most"), sizes)
    yield f"\nproblems: {len(report['problems']) or 'none'}"
    for problem in report["problems"]:
        yield f"  {'error' if problem['fatal'] else 'warning'}: {Problem(**problem)}"


def _table(header: tuple[str, ...], rows: dict[str, Any]) -> Iterator[str]:
    if rows:
        width = max(map(len, [header[0], *rows]))
        yield f"\n{header[0]:<{width}}" + "".join(f"{title:>10}" for title in header[1:])
        for name, values in rows.items():
            yield f"{name:<{width}}" + "".join(f"{value:>10,.0f}" for value in values)


def _distinct(splits: Iterable[list[Record]]) -> list[Record]:
    """Each record once, though it may be in several splits."""
    return list({id(record): record for records in splits for record in records}.values())


def _counts(records: list[Record]) -> dict[str, int]:
    objects = (1 if isinstance(r, Phrase) else len(r.classes) + len(r.skipped) for r in records)
    return {"images": len({r.image or id(r) for r in records}), "objects": sum(objects)}


def _polygons(record: Record) -> np.ndarray:
    if isinstance(record, Phrase):
        return np.reshape(upright_corners(*record.box), (1, 4, 2))
    return record.polygons


def _lengths(polygons: np.ndarray) -> np.ndarray:
    parts = np.array_split(polygons, 1 + len(polygons) // 20_000)  # to bound the memory
    return np.concatenate([polygons_to_boxes(part)[:, 2] for part in parts])


def _spread(values: Any) -> dict[str, float] | None:
    if not len(values):
        return None
    least, median, most = np.percentile(values, [0, 50, 100]).round(1).tolist()
    return {"min": least, "median": median, "max": most}


def _open_images(
    by_image: dict[Path, list[Record]],
    class_names: tuple[str, ...],
    radiometry: Radiometry,
    draw: Path | None,
) -> tuple[list[tuple[int, int]], list[Problem]]:
    """The (height, width) of each readable image, and the problems that opening them shows."""
    pictures = _picture_paths(by_image, draw) if draw else {}

    def look_at(image: Path) -> tuple[int, int] | Problem:
        try:
            size, pixels = _read(image, radiometry, whole=image in pictures)
        except UserError as error:
            return Problem(str(image), None, str(error).removeprefix(f"{image} "), fatal=True)
        if image in pictures:
            _draw(pixels, size, by_image[image], class_names, pictures[image])
        return size

    sizes, problems = [], []
    with ThreadPoolExecutor(_READERS) as pool:
        labels = tracked("Opening images", by_image.values())
        for records, result in zip(labels, pool.map(look_at, by_image), strict=True):
            if isinstance(result, Problem):
                problems.append(result)
            else:
                sizes.append(result)
                problems += filter(None, (_outside(record, *result) for record in records))
    return sizes, problems


def _read(
    image: Path, radiometry: Radiometry, *, whole: bool
) -> tuple[tuple[int, int], np.ndarray]:
    with open_scene(image, radiometry) as scene:
        size = height, width = scene.height, scene.width
        if not whole:  # The last pixel shows a download that was cut short.
            return size, scene.read((width - 1, height - 1, 1, 1))[0]
        return size, scene.read(size=shrunk_size(height, width, SAVED_SIDE))[0]


def _outside(record: Record, height: int, width: int) -> Problem | None:
    polygons = _polygons(record)
    beyond = (polygons.max(axis=1) <= 0) | (polygons.min(axis=1) >= (width, height))
    if not (count := int(beyond.any(axis=1).sum())):
        return None
    message = f"boxes wholly outside the {width} x {height} image: {count:,}; was it resized?"
    line = record.line if isinstance(record, Phrase) else None
    return Problem(str(record.source or record.image), line, message)


def _picture_paths(images: Iterable[Path], folder: Path) -> dict[Path, Path]:
    """Never an image's own stem, so that drawing into the data's folder does no harm."""
    paths, seen = {}, Counter[str]()
    for image in images:
        seen[key := image.stem.casefold()] += 1
        paths[image] = folder / f"{image.stem}.labels{seen[key] if seen[key] > 1 else ''}.jpg"
    return paths


def _draw(
    pixels: np.ndarray,
    size: tuple[int, int],
    records: list[Record],
    class_names: tuple[str, ...],
    path: Path,
) -> None:
    written = [n for r in records for n in ((r.text,) if isinstance(r, Phrase) else r.classes)]
    polygons = np.concatenate([_polygons(record) for record in records])
    polygons = polygons * np.divide(pixels.shape[:2], size)[::-1]
    if isinstance(records[0], Phrase):
        picture = draw_phrases(pixels, polygons, written)
    else:
        index = {name: i for i, name in enumerate(dict.fromkeys([*class_names, *written]))}
        labels = np.array([index[name] for name in written])
        picture = draw_polygons(pixels, polygons, labels, list(index))
    with reporting_failure(path):
        save_picture(picture, path)
