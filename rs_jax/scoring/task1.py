"""Reading any tool's DOTA Task 1 results.

They are files named `Task1_<class>.txt`, in a folder or a zip, with rows
`scene score x1 y1 x2 y2 x3 y3 x4 y4`.
"""

import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from rs_core.errors import UserError

logger = logging.getLogger(__name__)

MAX_BYTES = 2**30  # of text in all: about 13 million rows
FILE_NAME = re.compile(r"(?:^|[/\\])task1_([^/\\]+)\.txt$", re.IGNORECASE)
BATCH_ROWS = 200  # so few that rows, as strings, are freed before the garbage collector looks
_SEPARATORS = " \t,;"


class Submission(NamedTuple):
    """N detections: [N] indices into `scene_names` and `class_names`, [N] and [N, 4, 2] floats."""

    scene_names: list[str]
    class_names: list[str]
    scenes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    polygons: np.ndarray


def read_task1(path: Path) -> Submission:
    """Reads a folder, a zip or one class's file. Rows keep their order, which settles ties."""
    scene_numbers: dict[str, int] = {}
    files: dict[str, str] = {}
    scenes, labels, numbers = list[int](), list[int](), [np.empty((0, 9))]
    for file, text in _texts(path):
        name = unquote(FILE_NAME.findall(file)[0])
        if name in files:
            raise UserError(f"{files[name]} and {file} both hold {name}. Point at one set of them.")
        for names, values in _batches(file, text):
            scenes += [scene_numbers.setdefault(scene, len(scene_numbers)) for scene in names]
            labels += [len(files)] * len(names)
            numbers.append(values)
        files[name] = file
    if not files:
        raise UserError(f"{path} holds no Task1_<class>.txt file. Pass their folder or zip first.")
    if not scenes:
        logger.warning("Every Task1 file in %s is empty, so every AP is 0.", path)
    table = np.concatenate(numbers)
    indices = np.array(scenes, int), np.array(labels, int)
    return Submission(
        list(scene_numbers), list(files), *indices, table[:, 0], table[:, 1:].reshape(-1, 4, 2)
    )


def _texts(path: Path) -> Iterator[tuple[str, str]]:
    if not path.exists():
        raise UserError(f"There is nothing at {path}. Pass a Task1 folder or zip.")
    file = str(path)
    try:
        for file, data in _zipped(path) if _is_zip(path) else _loose(path):
            yield file, data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {error}. Copy or zip it again.") from error


def _is_zip(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".zip"


def _zipped(path: Path) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if FILE_NAME.search(member.filename)]
        _require_within_limit(path, sum(member.file_size for member in members))
        for member in sorted(members, key=lambda member: member.filename):
            with archive.open(member) as file:
                yield f"{path}/{member.filename}", file.read(member.file_size + 1)


def _loose(path: Path) -> Iterator[tuple[str, bytes]]:
    everything = path.rglob("*") if path.is_dir() else [path]
    files = sorted(file for file in everything if FILE_NAME.search(file.name))
    # Files at the top win over older sets kept in folders below.
    files = [file for file in files if file.parent == path] or files
    _require_within_limit(path, sum(file.stat().st_size for file in files))
    for file in files:
        yield str(file), file.read_bytes()


def _require_within_limit(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(
            f"{path} holds {size:,} bytes of detections; the limit is {MAX_BYTES:,}. "
            "Drop the lowest scores, or score a few classes at a time."
        )


def _batches(file: str, text: str) -> Iterator[tuple[list[str], np.ndarray]]:
    """Scene names and their [rows, 9] numbers."""
    lines = text.splitlines()
    # Most files have neither separator, and need not be searched for one row by row.
    split = _fields if "," in text or ";" in text else _spaced_fields
    for start in range(0, len(lines), BATCH_ROWS):
        rows = list(map(split, lines[start : start + BATCH_ROWS]))
        if (values := _numbers(rows)) is None:
            rows = [row for n, row in enumerate(rows, start) if _is_row(row, file, lines, n)]
            values = _numbers(rows)
        if values is not None:
            yield [row[0].strip() for row in rows], values


def _is_row(fields: list[str], file: str, lines: list[str], index: int) -> bool:
    """False for a blank line or a comment. Anything else that is not a row is refused."""
    if _numbers([fields]) is not None:
        return True
    if (line := lines[index].strip()).strip(_SEPARATORS) and line[0] != "#":
        raise UserError(
            f"{file}, line {index + 1}: expected an image name, a score and eight finite "
            f"coordinates, such as 'P0001 0.9 10 10 50 10 50 30 10 30', but found {line[:120]!r}."
        )
    return False


def _fields(line: str) -> list[str]:
    line = line.rstrip(_SEPARATORS)
    separator = ";" if line.count(";") >= 9 else "," if line.count(",") >= 9 else None
    return line.rsplit(separator, 9)


def _spaced_fields(line: str) -> list[str]:
    """Split from the right, since an image's name may hold spaces."""
    return line.rsplit(None, 9)


def _numbers(rows: list[list[str]]) -> np.ndarray | None:
    try:
        values = np.array([row[1:] for row in rows], np.float64)
    except ValueError:
        return None
    return values if values.shape[1:] == (9,) and np.isfinite(values).all() else None
