"""From the objects that a reader found to a checked detection data set, for every format."""

import difflib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress
from pathlib import Path

import numpy as np

from input_pipeline.classes import class_key, ordered_classes, tidy_name
from input_pipeline.polygons import polygon_areas, untangled
from input_pipeline.readers.folder import Folder, stem_key
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.problems import BadLabel, problem_at
from input_pipeline.readers.split_lists import listed_splits, read_split_lists
from input_pipeline.readers.split_names import with_train
from input_pipeline.readers.text import excerpt
from input_pipeline.records import Dataset, LabelledImage, Problem

MAX_CLASS_CHARACTERS = 200
_LEAST_AREA = 1e-6  # square pixels; what rounding leaves of four points in a line
_FARTHEST = 1e9  # pixels


@dataclass(eq=False)
class Draft:
    """One image's objects as written, before any check.

    Attributes:
        places: Each object's line, or its number where `item` says what is numbered.
        skipped: The classes of objects that the reader could not place on the image.
    """

    name: str
    source: Path
    image: Path | None = None
    split: str | None = None
    gsd: float | None = None
    item: str = ""
    corners: array = field(default_factory=lambda: array("d"))
    classes: list[str] = field(default_factory=list)
    difficult: list[bool] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def add(self, corners: Iterable[float], name: str, difficult: bool, place: int) -> None:
        """Adds an object by its corners, x1 y1 ... x4 y4, in pixels."""
        name = _checked_class(name)
        self.corners.extend(corners)
        self.classes.append(name)
        self.difficult.append(difficult)
        self.places.append(place)

    def problem(self, index: int, message: str) -> Problem:
        """A problem with the object at `index`."""
        if self.item:
            return problem_at(self.source, None, f"{self.item} {self.places[index]}", message)
        return problem_at(self.source, self.places[index], "", message)


@lru_cache(maxsize=1024)
def _checked_class(name: str) -> str:
    if not (name := tidy_name(name)):
        raise BadLabel("the object has no class; give it one")
    if len(name) > MAX_CLASS_CHARACTERS:
        raise BadLabel(f"the class name is over the limit of {MAX_CLASS_CHARACTERS} characters")
    if min(name) < " ":
        raise BadLabel(f"the class {excerpt(name)} holds a control character; remove it")
    return name


@dataclass
class Reading:
    """What a reader found.

    Attributes:
        class_names: Set by formats that list their classes.
        uses_lists: Whether files such as `train.txt` may give the splits.
    """

    drafts: list[Draft] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    class_names: tuple[str, ...] = ()
    uses_lists: bool = True


def upright_corners(x1: float, y1: float, x2: float, y2: float) -> list[float]:
    return [x1, y1, x2, y1, x2, y2, x1, y2]


def detection_dataset(
    reading: Reading, folder: Folder, format_name: str, options: ReadOptions
) -> Dataset[LabelledImage]:
    """Checks the objects, and sorts the images into splits."""
    problems = reading.problems
    lists = read_split_lists(folder, problems) if reading.uses_lists else {}
    drafts = _without_repeats(reading.drafts, folder, problems, by_name=bool(lists))
    kept_as = _kept_classes(drafts, options.classes, problems)
    records = _records(drafts, kept_as, problems)

    splits = listed_splits(records, lists, problems)
    listed = {record for members in splits.values() for record in members}
    # Images that no list names may be another split's, so they are not trained on unasked.
    rest = "unlisted" if any(name.startswith("train") for name in splits) else "train"
    for draft, record in zip(drafts, records, strict=True):
        if record not in listed:
            splits.setdefault(_split_of(draft, folder) or rest, []).append(record)
    if unlisted := splits.get("unlisted"):
        message = f"is in no split's list; {len(unlisted):,} such are in the split `unlisted`"
        problems.append(Problem(str(unlisted[0].source), None, message))

    unlabelled = _unpaired(reading.drafts, folder, problems)
    found = (name for record in records for name in record.classes)
    class_names = options.classes or reading.class_names or ordered_classes(found)
    return Dataset(
        folder.root, format_name, with_train(splits), problems, tuple(class_names), unlabelled
    )


def _split_of(draft: Draft, folder: Folder) -> str | None:
    return draft.split or folder.split_of(draft.source) or folder.split_of(draft.image)


def _without_repeats(
    drafts: list[Draft], folder: Folder, problems: list[Problem], *, by_name: bool
) -> list[Draft]:
    """Keeps one of an image's identical label files. Two that differ are a fatal problem."""
    kept: dict[object, Draft] = {}
    for draft in drafts:
        name = stem_key(draft.name)
        key = name if by_name else (draft.image or name, _split_of(draft, folder))
        first = kept.setdefault(key, draft)
        if (first.corners.tobytes(), first.classes) != (draft.corners.tobytes(), draft.classes):
            message = (
                f"labels {draft.name} differently from {first.source}; "
                "remove one, or give a folder that holds only one"
            )
            problems.append(Problem(str(draft.source), None, message, fatal=True))
    return list(kept.values())


def _kept_classes(
    drafts: list[Draft], wanted: Sequence[str] | None, problems: list[Problem]
) -> dict[str, str]:
    """Maps each name as written to the name it is kept under, and reports doubtful ones."""
    counts = Counter(name for draft in drafts for name in draft.classes)
    by_key: dict[str, str] = {}
    for name in wanted or [name for name, _ in counts.most_common()]:
        by_key.setdefault(class_key(name), name)
    kept_as, doubts = {}, {}
    for name, count in counts.items():
        usual = by_key.get(class_key(name))
        if usual is None:
            nearest = difflib.get_close_matches(name, wanted or (), n=1, cutoff=0)[0]
            doubts[name] = f"is not in data.classes (nearest: {nearest!r}); {count:,} left out"
        elif wanted:
            kept_as[name] = name if name in wanted else usual
        else:
            kept_as[name] = name
            if usual != name:
                doubts[name] = (
                    f"is kept apart from {usual!r}; list one in data.classes to join them"
                )
    for draft in drafts if doubts else ():
        for index, name in enumerate(draft.classes):
            if doubt := doubts.pop(name, None):
                problems.append(draft.problem(index, f"the class {excerpt(name)} {doubt}"))
    return kept_as


def _records(
    drafts: list[Draft], kept_as: dict[str, str], problems: list[Problem]
) -> list[LabelledImage]:
    """All the geometry is checked at once: file by file, NumPy's overhead would dominate."""
    written = np.frombuffer(b"".join(draft.corners for draft in drafts)).reshape(-1, 4, 2)
    finite = (np.abs(written) < _FARTHEST).all(axis=(1, 2))
    polygons = untangled(np.where(finite[:, None, None], written, 0.0))
    sound = (polygon_areas(polygons) > _LEAST_AREA).tolist()

    records, start = [], 0
    for draft in drafts:
        keep, skipped = [], list(draft.skipped)
        for index, name in enumerate(draft.classes):
            keep.append(name in kept_as and sound[start + index])
            if not keep[-1]:
                skipped.append(kept_as.get(name, name))
            if not sound[start + index]:
                fault = "no area" if finite[start + index] else "a corner that is nan or infinite"
                problems.append(draft.problem(index, f"the box has {fault}, and is skipped"))
        records.append(
            LabelledImage(
                name=draft.name,
                image=draft.image,
                polygons=polygons[start : start + len(keep)][np.array(keep, bool)],
                classes=tuple(kept_as[name] for name in compress(draft.classes, keep)),
                difficult=np.array(list(compress(draft.difficult, keep)), bool),
                gsd=draft.gsd,
                source=draft.source,
                skipped=tuple(skipped),
            )
        )
        start += len(keep)
    return records


def _unpaired(drafts: list[Draft], folder: Folder, problems: list[Problem]) -> tuple[Path, ...]:
    """Reports labels with no image and images with no labels, and returns those images."""
    missing = [draft for draft in drafts if draft.image is None]
    if len(missing) == len(drafts) > 1:
        message = f"none of the {len(drafts):,} labelled images is here; see data.images"
        problems.append(Problem(str(folder.root), None, message))
    else:
        problems += [Problem(str(d.source), None, f"no image is named {d.name}") for d in missing]
    if not folder.root.is_dir():
        return ()
    paired = {draft.image for draft in drafts}
    unlabelled = tuple(image for image in folder.images if image not in paired)
    by_folder = defaultdict(list)
    for image in unlabelled:
        if not (folder.split_of(image) or "").startswith("test"):  # Test labels are often withheld.
            by_folder[image.parent].append(image)
    for first, *others in by_folder.values():
        more = f" (like {len(others):,} more in its folder)" if others else ""
        problems.append(Problem(str(first), None, f"has no labels, and is not used{more}"))
    return unlabelled
