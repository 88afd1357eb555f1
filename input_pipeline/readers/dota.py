"""DOTA label files: one for each image, with rows `x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]`."""

import math
import re
from functools import lru_cache
from pathlib import Path

from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder, in_label_folder
from input_pipeline.readers.objects import Draft, Reading
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.problems import BadLabel, noting
from input_pipeline.readers.row_files import row_files
from rs_core.errors import UserError

_HEADER = re.compile(r"([A-Za-z][A-Za-z _]*):\s*(.*)")
# The download keeps upright boxes, and headers alone, under the same file names.
_OTHER_TASK = re.compile(r".*(_hbb|task2.*|reclabeltxt)|meta", re.IGNORECASE)
_VERSION = re.compile(r"v(1\.0|1\.5|2\.0)", re.IGNORECASE)
_ROW = "x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]"


def find(folder: Folder) -> list[Path]:
    """Text files with DOTA's rows, and any other that stands where a label file would."""
    kinds = {
        path: kind
        for path, kind in folder.remembered(row_files).items()
        if not any(map(_OTHER_TASK.fullmatch, folder.folders_of(path)))
    }
    homes = {path.parent for path, kind in kinds.items() if kind == "dota"}
    others = {path.parent for path, kind in kinds.items() if kind == "yolo"} - homes
    # Files with no row that can be recognised prove nothing, unless their place does.
    if not homes and (others or not any(_is_placed_as_dota(path, folder) for path in kinds)):
        return []
    return [
        path
        for path, kind in kinds.items()
        if path.parent not in others
        and (kind or in_label_folder(path) or folder.has_image(path.stem))
    ]


def _is_placed_as_dota(path: Path, folder: Folder) -> bool:
    return path == folder.root or path.parent.name.lower() in ("labeltxt", "annfiles")


def read(paths: list[Path], folder: Folder, options: ReadOptions) -> Reading:
    reading = Reading()
    for path in _of_one_version(paths, folder, options.dota_version):
        with noting(reading.problems, path):
            draft = Draft(path.stem, path, folder.image_for(path.stem, path))
            reading.drafts.append(draft)
            for line, row in text.rows(path, text.ONE_IMAGE):
                with noting(reading.problems, path, line):
                    _read_row(row, line, draft, options)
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


def _read_row(row: str, line: int, draft: Draft, options: ReadOptions) -> None:
    if ":" in row and (header := _HEADER.fullmatch(row)):
        # DOTA writes `gsd:null` where it is unknown.
        if header[1].strip().lower() == "gsd" and text.is_number(header[2]):
            draft.gsd = float(header[2]) if 0 < float(header[2]) < math.inf else None
        return
    # The same split, where it can be, without a pattern: that is several times faster.
    plain = "," not in row and ";" not in row
    *numbers, rest = (
        row.split(None, 8) if plain else text.SEPARATOR.split(row.strip(",;"), maxsplit=8)
    )
    try:
        x1, y1, x2, y2, x3, y3, x4, y4 = map(float, numbers)
    except ValueError:
        raise BadLabel(f"expected `{_ROW}`, not {text.excerpt(row)}") from None
    name, difficult = _class_and_flag(rest, options.format == "dota")
    draft.add((x1, y1, x2, y2, x3, y3, x4, y4), name, difficult, line)


@lru_cache(maxsize=1024)
def _class_and_flag(rest: str, format_stated: bool) -> tuple[str, bool]:
    """`Fishing Boat 1` is a difficult Fishing Boat; `Boeing 737` is a class."""
    words = text.SEPARATOR.split(rest)
    name, difficult = rest, False
    if len(words) > 1 and text.is_number(last := words[-1]):
        if float(last) in (0, 1, 2):
            name, difficult = rest.removesuffix(last).rstrip(" \t,;"), float(last) > 0
        elif not (last.isdigit() and len(last) > 1):
            raise BadLabel(f"difficult must be 0, 1 or 2, not {last}; a row is `{_ROW}`")
    if not format_stated:
        _refuse_doubtful_class(name.strip('"'), rest)
    return name.strip('"'), difficult


def _refuse_doubtful_class(name: str, rest: str) -> None:
    """With the format stated, a class may be a number, or hold one where a field could be."""
    if text.is_number(rest):
        raise BadLabel(
            "nine numbers may be DOTA's row with a class number last (--set data.format=dota), "
            "or YOLO's with it first, whose coordinates must be fractions of the image's size"
        )
    words = text.SEPARATOR.split(name)
    remedy = f"a row is `{_ROW}`. If the class is {text.excerpt(name)}, use --set data.format=dota"
    if len(words) > 1 and text.is_number(words[0]):
        raise BadLabel(f"more than eight numbers come before the class; {remedy}")
    if name == rest and {"0", "1"} & set(words[1:-1]):
        raise BadLabel(f"more seems to follow the difficult flag; {remedy}")
