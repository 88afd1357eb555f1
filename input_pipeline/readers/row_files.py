"""Telling DOTA's and YOLO's label files from each other, and from other text files."""

import re
from pathlib import Path
from typing import Literal

from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder
from input_pipeline.readers.split_lists import is_split_list

# Notes, lists of classes, and detections in DOTA's submission format.
_NOT_LABELS = re.compile(
    r"(predefined_)?classes|labels|license|notes|readme.*|task[12]_.*", re.IGNORECASE
)

type Kind = Literal["dota", "yolo"] | None


def row_files(folder: Folder) -> dict[Path, Kind]:
    """Each text file that is not a note or a list, and whose rows it has, if anyone's."""
    return {
        path: _kind_of_rows(path)
        for path in folder.files(".txt")
        if folder.has_image(path.stem)
        or not (_NOT_LABELS.fullmatch(path.stem) or is_split_list(path, folder))
    }


def _kind_of_rows(path: Path) -> Kind:
    """By the first header, or row that starts with numbers."""
    for line in text.head(path).splitlines():
        if line.lower().startswith(("imagesource:", "gsd:")):
            return "dota"
        fields = text.SEPARATOR.split(line.strip(" \t,;"))
        if len(fields) >= 5 and all(map(text.is_number, fields[:4])):
            fractions = all(text.is_number(x) and not abs(float(x)) >= 2 for x in fields[1:])
            return "yolo" if fractions else "dota"
    return None
