"""Files such as `ImageSets/Main/train.txt`, which list the images of a split."""

from collections import defaultdict
from pathlib import Path

from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder, image_stem, stem_key
from input_pipeline.readers.problems import noting
from input_pipeline.readers.split_names import own_split
from input_pipeline.records import LabelledImage, Problem

type Entry = tuple[Path, int, str]  # file, line, text


def is_split_list(path: Path, folder: Folder) -> bool:
    """By name, unless it is the label file of an image such as `test.png`."""
    split = own_split(path.stem)
    if not split or not path.stem.lower().startswith(split[:3]) or folder.has_image(path.stem):
        return False
    lines = text.head(path).splitlines()
    return all(len(text.SEPARATOR.split(line)) < 7 for line in lines)


def read_split_lists(folder: Folder, problems: list[Problem]) -> dict[str, list[Entry]]:
    """The rows of every list, by split."""
    paths = [path for path in folder.files(".txt") if is_split_list(path, folder)]
    # VOC keeps the lists of its other tasks, under the same names, beside `Main`.
    paths = [path for path in paths if path.parent.name == "Main"] or paths
    lists: dict[str, list[Entry]] = defaultdict(list)
    for path in paths:
        with noting(problems, path):
            entries = [(path, line, row) for line, row in text.rows(path, text.MANY_IMAGES)]
            if entries:
                lists[str(own_split(path.stem))] += entries
            else:
                problems.append(Problem(str(path), None, "is named as a split, but is empty"))
    return lists


def listed_splits(
    records: list[LabelledImage], lists: dict[str, list[Entry]], problems: list[Problem]
) -> dict[str, list[LabelledImage]]:
    """The records that each list names."""
    by_name = {stem_key(record.name): record for record in records}
    splits = {}
    for split, entries in lists.items():
        found = [by_name.get(stem_key(image_stem(row))) for _, _, row in entries]
        if missing := [entry for entry, record in zip(entries, found, strict=True) if not record]:
            path, line, row = missing[0]
            more = f", nor have {len(missing) - 1:,} more in this list" if missing[1:] else ""
            problems.append(Problem(str(path), line, f"{text.excerpt(row)} has no labels{more}"))
        if any(found):
            splits[split] = list(dict.fromkeys(filter(None, found)))
    return splits
