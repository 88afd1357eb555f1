"""Reading label files as text, within the stated limits."""

import json
import re
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from input_pipeline.readers.problems import BadLabel

SEPARATOR = re.compile(r"[\s,;]+")
MAX_LINE_CHARACTERS = 1_000_000
_HEAD_BYTES = 4096
_PART_CHARACTERS = 2**24


@dataclass(frozen=True)
class Limit:
    """The most that one label file may hold."""

    megabytes: int
    objects: int

    def check_size(self, path: Path) -> None:
        if (size := path.stat().st_size) > self.megabytes * 10**6:
            raise BadLabel(
                f"{size / 1e6:,.0f} MB is over the limit of {self.megabytes:,} MB; split the file"
            )

    def check_count(self, count: int) -> None:
        if count > self.objects:
            raise BadLabel(f"holds more than the limit of {self.objects:,} objects; split the file")


# DOTA's most crowded scene has under 30,000 objects, and all of v2.0 under 2 million.
ONE_IMAGE = Limit(megabytes=32, objects=200_000)
MANY_IMAGES = Limit(megabytes=1000, objects=3_000_000)


@contextmanager
def opened(path: Path, limit: Limit) -> Iterator[TextIO]:
    """Opens a UTF-8 file, with or without a BOM, whose lines may end in any way."""
    limit.check_size(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise BadLabel("is not UTF-8 text; save it again as UTF-8") from None


def rows(path: Path, limit: Limit) -> Iterator[tuple[int, str]]:
    """Yields the number and stripped text of each line that is not blank or a # comment."""
    with opened(path, limit) as file:
        check_rows(path, limit)
        yield from _filled_lines(file)


def check_rows(path: Path, limit: Limit, header_rows: int = 0) -> None:
    """Counting first refuses too many rows, or too long a one, before any is parsed."""
    if path.stat().st_size > min(limit.objects, MAX_LINE_CHARACTERS):
        with opened(path, limit) as file:
            enough = islice(_filled_lines(file), header_rows, header_rows + limit.objects + 1)
            limit.check_count(sum(1 for _ in enough))


def _filled_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise BadLabel(f"is over the limit of {MAX_LINE_CHARACTERS:,} characters", number)
        if (row := line.strip()) and not row.startswith("#"):
            yield number, row


def head(path: Path, size: int = _HEAD_BYTES) -> str:
    """The start of a file, to tell its format by. It never fails: the reader reports faults."""
    try:
        with path.open("rb") as file:
            # Without its zero bytes a UTF-16 file is still recognised, and then explained.
            return file.read(size).replace(b"\0", b"").decode("utf-8-sig", errors="ignore")
    except OSError:
        return ""


def parse_json(text: str, first_line: int = 1) -> Any:
    """Parses JSON that starts on `first_line` of its file."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise BadLabel(f"is not valid JSON: {error.msg} at column {error.colno}", line) from None
    except (RecursionError, ValueError):
        raise BadLabel("is not valid JSON: it is nested too deeply, or a number is huge") from None


def read_json(path: Path, object_key: str) -> dict[str, Any]:
    """A file that is one JSON object, in which each labelled object has `object_key`."""
    with opened(path, MANY_IMAGES) as file:
        # Parsed, too many objects would fill gigabytes before they could be counted. This count
        # misses a key that lies across two parts, so readers also check the exact one.
        parts = iter(lambda: file.read(_PART_CHARACTERS), "")
        MANY_IMAGES.check_count(sum(part.count(f'"{object_key}"') for part in parts))
        file.seek(0)
        content = parse_json(file.read())
    if not isinstance(content, dict):
        raise BadLabel("must be one JSON object, in { and }")
    return content


def as_name(value: Any) -> str:
    """A field as text: "" for None, and "3" for 3.0, as whole numbers come from a table."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()


def number(value: Any, what: str = "a coordinate") -> float:
    """A float from a number or its text. NaN passes: such a box is reported later."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise BadLabel(f"{what} must be a number, not {excerpt(value)}") from None


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def excerpt(value: Any) -> str:
    """A user's value, quoted and short enough for a message."""
    return reprlib.Repr(maxlevel=2, maxlist=8, maxstring=80).repr(value)
