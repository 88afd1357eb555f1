"""DOTA label files: one for each image, with rows `x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]`."""

import math
import re
from pathlib import Path

from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder, in_label_folder
from input_pipeline.readers.objects import Draft, Reading
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.problems import BadLabel, noting
from input_pipeline.readers.split_lists import is_split_list
from rs_core.errors import UserError

_HEADER = re.compile(r"([A-Za-z][A-Za-z _]*):\s*(.*)")
# The download keeps upright boxes, and headers alone, under the same file names.
_OTHER_TASK = re.compile(r".*(_hbb|task2.*|reclabeltxt)|meta", re.IGNORECASE)
_VERSION = re.compile(r"v(1\.0|1\.5|2\.0)", re.IGNORECASE)
_NOTES = {"classes", "predefined_classes", "labels", "readme", "license", "notes"}
_ROW = "x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]"


def find(folder: Folder) -> list[Path]:
    """Text files with DOTA's rows, and any other that stands where a label file would."""
    paths = [
        p for p in label_texts(folder) if not any(map(_OTHER_TASK.fullmatch, folder.folders_of(p)))
    ]
    kinds = {path: kind_of_rows(path) for path in paths}
    if "yolo" in kinds.values() and "dota" not in kinds.values():
        return []
    # Empty files alone prove nothing, unless their folder is DOTA's own.
    if not any(kind or "labeltxt" in path.parent.name.lower() for path, kind in kinds.items()):
        return []
    homes = {path.parent for path, kind in kinds.items() if kind == "dota"}
    others = {path.parent for path, kind in kinds.items() if kind == "yolo"} - homes
    return [
        path
        for path, kind in kinds.items()
        if path.parent not in others
        and (kind or in_label_folder(path) or folder.has_image(path.stem))
    ]


def label_texts(folder: Folder) -> list[Path]:
    """The text files that are not notes, lists of classes or lists of a split's images."""
    return [
        path
        for path in folder.files(".txt")
        if (path.stem.lower() not in _NOTES or folder.has_image(path.stem))
        and not is_split_list(path, folder)
    ]


def kind_of_rows(path: Path) -> str | None:
    """ "dota" or "yolo", by the first row that starts with numbers; None if none does."""
    for line in text.head(path).splitlines():
        if line.lower().startswith(("imagesource:", "gsd:")):
            return "dota"
        fields = text.SEPARATOR.split(line.strip())
        if len(fields) >= 5 and all(map(text.is_number, fields[:4])):
            fractions = all(text.is_number(x) and not abs(float(x)) >= 2 for x in fields[1:])
            return "yolo" if fractions else "dota"
    return None


def read(paths: list[Path], folder: Folder, options: ReadOptions) -> Reading:
    reading = Reading()
    for path in _of_one_version(paths, folder, options.dota_version):
        with noting(reading.problems, path):
            draft = Draft(path.stem, path, folder.image_for(path.stem, path))
            reading.drafts.append(draft)
            for line, row in text.rows(path, text.ONE_IMAGE):
                with noting(reading.problems, path, line):
                    _read_row(row, line, draft)
    return reading


def _of_one_version(paths: list[Path], folder: Folder, wanted: float | None) -> list[Path]:
    named = [_VERSION.findall("/".join(folder.folders_of(path))) for path in paths]
    if not any(named):
        return paths
    versions = [float(found[-1]) if found else 1.0 for found in named]
    present = sorted(set(versions))
    if wanted not in present and (wanted or len(present) > 1):
        raise UserError(
            f"{folder.root} holds the labels of DOTA {' and '.join(f'v{v}' for v in present)}. "
            f"Choose with --set data.dota_version={present[0]}"
        )
    return [path for path, v in zip(paths, versions, strict=True) if v == (wanted or present[0])]


def _read_row(row: str, line: int, draft: Draft) -> None:
    if header := _HEADER.fullmatch(row):
        # DOTA writes `gsd:null` where it is unknown.
        if header[1].strip().lower() == "gsd" and text.is_number(header[2]):
            draft.gsd = float(header[2]) if 0 < float(header[2]) < math.inf else None
        return
    fields = text.SEPARATOR.split(row.strip(",;"), maxsplit=8)
    if len(fields) < 9 or not all(map(text.is_number, fields[:8])):
        raise BadLabel(f"expected `{_ROW}`, not {text.excerpt(row)}")
    draft.add(map(float, fields[:8]), *_class_and_flag(fields[8]), line)


def _class_and_flag(rest: str) -> tuple[str, bool]:
    """`Fishing Boat 1` is a difficult Fishing Boat; `Boeing 737` is a class."""
    words = text.SEPARATOR.split(rest)
    name, difficult = rest, False
    if len(words) > 1 and text.is_number(last := words[-1]):
        if float(last) in (0, 1, 2):
            name, difficult = rest.removesuffix(words.pop()).rstrip(" \t,;"), float(last) > 0
        elif not (last.isdigit() and len(last) > 1):
            raise BadLabel(f"difficult must be 0, 1 or 2, not {last}; a row is `{_ROW}`")
    if len(words) > 1 and text.is_number(words[0]):
        raise BadLabel(f"more than eight numbers come before the class; a row is `{_ROW}`")
    return name.strip('"'), difficult
