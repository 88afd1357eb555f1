"""DIOR-RSVG: XML objects with a `description`, and lists of running object numbers.

The numbers count from zero, through all the XML files in sorted order.
"""

from pathlib import Path
from xml.etree.ElementTree import Element

from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.phrases import Phrases
from input_pipeline.readers.problems import BadLabel, noting
from input_pipeline.readers.split_lists import Entry, read_split_lists
from input_pipeline.readers.voc import UPRIGHT_TAGS, annotation_files, has_descriptions
from input_pipeline.readers.xml_tree import numbers, parse_annotation
from input_pipeline.records import Problem


def find(folder: Folder) -> list[Path]:
    paths = folder.remembered(annotation_files)
    return paths if has_descriptions(paths) else []


def read(paths: list[Path], folder: Folder, options: ReadOptions) -> Phrases:
    phrases = Phrases(folder)
    objects = []
    for path in paths:
        with noting(phrases.problems, path):
            objects += [(path, line, element) for line, element in parse_annotation(path).objects]
    # After a file that cannot be read, every number would be off.
    lists = {} if phrases.problems else read_split_lists(folder, phrases.problems)
    splits = _splits_by_number(lists, len(objects), phrases.problems)
    for (path, line, element), names in zip(objects, splits, strict=True):
        for split in names if lists else [folder.split_of(path) or "train"]:
            with noting(phrases.problems, path, line):
                description, box = element.findtext("description", ""), _box(element)
                phrases.add(
                    path.stem,
                    description,
                    box,
                    box_format="xyxy",
                    split=split,
                    source=path,
                    line=line,
                )
    if lists and (unlisted := splits.count([])):
        message = (
            f"{unlisted:,} objects are in no list; an added XML file shifts every later number"
        )
        phrases.problems.append(Problem(str(folder.root), None, message))
    return phrases


def _splits_by_number(
    lists: dict[str, list[Entry]], count: int, problems: list[Problem]
) -> list[list[str]]:
    splits: list[list[str]] = [[] for _ in range(count)]
    for split, entries in lists.items():
        for path, line, row in entries:
            if not (row.isdecimal() and len(row) < 10 and int(row) < count):
                message = (
                    f"{text.excerpt(row)} is not an object's number; the XML files hold {count:,}"
                )
                problems.append(Problem(str(path), line, message, fatal=True))
                break
            splits[int(row)].append(split)
    return splits


def _box(element: Element) -> list[float]:
    if (box := element.find("bndbox")) is None:
        raise BadLabel("the object has no <bndbox>")
    return numbers(box, UPRIGHT_TAGS)
