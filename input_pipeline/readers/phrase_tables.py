"""Phrases in JSON Lines or CSV, one file for each split, with `image`, `phrase` and `box`."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.phrases import Phrases
from input_pipeline.readers.problems import BadLabel, noting
from input_pipeline.readers.split_names import own_split, split_named
from input_pipeline.records import Problem

_SUFFIXES = (".jsonl", ".ndjson", ".csv", ".tsv")
_CORNER_COLUMNS = ("x1", "y1", "x2", "y2")
_IMAGE = re.compile(r"\bimage\b", re.IGNORECASE)
_PHRASE_OR_BOX = re.compile(r"\b(phrase|box)\b", re.IGNORECASE)
# As European spreadsheets write 12.5. `1,300` may be either, so it is left to be refused.
_DECIMAL_COMMA = re.compile(r"^(-?\d+),(?!\d{3}$)(\d+)$")

type Row = dict[str, Any]


def find(folder: Folder) -> list[Path]:
    """Tables that name the columns, and those beside them that are named as splits."""
    tables = folder.files(*_SUFFIXES)
    if not folder.root.is_dir():
        return tables
    starts = {path: text.head(path) for path in tables}
    found = {
        p for p, start in starts.items() if _IMAGE.search(start) and _PHRASE_OR_BOX.search(start)
    }
    homes = {(path.parent, path.suffix) for path in found}
    # Beside named splits, another table may be predictions or all the splits together.
    named = [p for p in tables if (p.parent, p.suffix) in homes and _split_of(p, folder)]
    if any(str(_split_of(path, folder)).startswith("train") for path in named):
        return named
    return sorted(found.union(named))


def read(paths: list[Path], folder: Folder, options: ReadOptions) -> Phrases:
    phrases = Phrases(folder)
    for path in paths:
        split = _split_of(path, folder) or "train"
        with noting(phrases.problems, path):
            for line, row in table_rows(path, phrases.problems):
                with noting(phrases.problems, path, line):
                    phrases.add(
                        *_fields(row),
                        box_format=options.box_format or "xyxy",
                        split=split_named(str(row.get("split", ""))) or split,
                        source=path,
                        line=line,
                    )
    return phrases


def table_rows(path: Path, problems: list[Problem]) -> Iterator[tuple[int, Row]]:
    """Each row's line and its fields, by lower-case name. One that is not a row is a problem."""
    is_csv = path.suffix.lower() in (".csv", ".tsv")
    for line, written in _csv_rows(path) if is_csv else text.rows(path, text.MANY_IMAGES):
        with noting(problems, path, line):
            row = _json_row(written, line) if isinstance(written, str) else written
            if row.get(","):
                raise BadLabel("has more cells than the header; put quotes around text with commas")
            yield line, row


def _split_of(path: Path, folder: Folder) -> str | None:
    return own_split(path.stem) or folder.split_of(path)


def _json_row(written: str, line: int) -> Row:
    row = text.parse_json(written, line)
    if not isinstance(row, dict):
        raise BadLabel('expected {"image": ..., "phrase": ..., "box": [x1, y1, x2, y2]}')
    return {key.strip().lower(): value for key, value in row.items()}


def _csv_rows(path: Path) -> Iterator[tuple[int, Row]]:
    """The header is the first row to name `image` and `phrase`; it shows the delimiter too."""
    text.check_rows(path, text.MANY_IMAGES, header_rows=1)
    with text.opened(path, text.MANY_IMAGES) as file:
        header_line, delimiter, columns = _csv_header(file)
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
        numeric = {i for i, column in enumerate(columns) if column in _CORNER_COLUMNS}
        line = header_line + 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)) and not (cells[0][:1] == "#" and len(cells) == 1):
                    if delimiter != ",":
                        cells = [
                            _DECIMAL_COMMA.sub(r"\1.\2", cell) if i in numeric else cell
                            for i, cell in enumerate(cells)
                        ]
                    extra = [cell for cell in cells[len(columns) :] if cell.strip()]
                    yield line, dict(zip(columns, cells, strict=False)) | {",": extra}
                line = header_line + reader.line_num + 1
        except csv.Error as error:
            raise BadLabel(f"is not valid CSV: {error}; check the quotes", line) from None


def _csv_header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    for number, line in zip(range(1, 50), lines, strict=False):
        for delimiter in ",;\t|":
            columns = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
            if {"image", "phrase"} <= set(columns):
                columns = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                return number, delimiter, [column.strip().lower() for column in columns]
    raise BadLabel("has no header row; name the columns image, phrase and, in labels, x1 ... y2")


def _fields(row: Row) -> tuple[Any, Any, Any]:
    if "box" not in row and all(column in row for column in _CORNER_COLUMNS):
        row["box"] = [row[column] for column in _CORNER_COLUMNS]
    if missing := [key for key in ("image", "phrase", "box") if key not in row]:
        raise BadLabel(f"has no `{missing[0]}`; a row needs image, phrase and box (x1, y1, x2, y2)")
    box = row["box"]
    if isinstance(box, str):
        box = text.SEPARATOR.split(box.strip("[]() "))
    return row["image"], row["phrase"], box
