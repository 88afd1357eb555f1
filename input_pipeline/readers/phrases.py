"""From the phrases that a reader found to a checked grounding data set, for every format."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from input_pipeline.classes import tidy_name
from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder
from input_pipeline.readers.problems import BadLabel, problem_at
from input_pipeline.readers.split_names import with_train
from input_pipeline.records import Dataset, Phrase, Problem

MAX_PHRASE_CHARACTERS = 1000


class Phrases:
    """Gathers a reader's phrases, checking each."""

    def __init__(self, folder: Folder) -> None:
        self.problems: list[Problem] = []
        self._folder = folder
        self._image_named = cache(folder.image_named)
        self._splits: dict[str, list[Phrase]] = defaultdict(list)
        self._missing: dict[Path, Problem] = {}

    def add(
        self,
        image: Any,
        phrase: Any,
        box: Sequence[Any],
        *,
        box_format: str,
        split: str,
        source: Path,
        line: int | None,
        item: str = "",
    ) -> None:
        """Adds one phrase as it was written; `item` gives its place where there are no lines."""
        if not isinstance(image, str) or not image.strip() or "\0" in image:
            raise BadLabel(f"the image must be a file name, not {text.excerpt(image)}")
        phrase = checked_phrase(phrase)
        x1, y1, x2, y2 = corners = _checked_box(box, box_format)
        if not all(map(math.isfinite, corners)) or x2 <= x1 or y2 <= y1:
            message = "the box has no area, or a nan, and is skipped"
            self.problems.append(problem_at(source, line, item, message))
            return
        # Sets such as RefCOCO draw every split from one folder named `train2014`.
        path = self._image_named(image, source, None)
        if path is None:
            path = source.parent / image
            message = f"no image is named {text.excerpt(image)}; its phrases are not used"
            self._missing.setdefault(path, problem_at(source, line, item, message))
        self._splits[split].append(Phrase(path, phrase, corners, source, line))

    def dataset(self, format_name: str) -> Dataset[Phrase]:
        usable, without_image = {}, {}
        for split, phrases in with_train(self._splits).items():
            usable[split] = [phrase for phrase in phrases if phrase.image not in self._missing]
            if lost := [phrase for phrase in phrases if phrase.image in self._missing]:
                without_image[split] = lost
        missing = list(self._missing.values())
        if len(missing) > 1 and not any(usable.values()):
            message = f"none of the {len(missing):,} images named is here; see data.images"
            missing = [Problem(str(self._folder.root), None, message)]
        problems = self.problems + missing
        return Dataset(
            self._folder.root, format_name, usable, problems, without_image=without_image
        )


def checked_phrase(phrase: Any) -> str:
    if not isinstance(phrase, str):
        raise BadLabel(f"the phrase must be text, not {text.excerpt(phrase)}")
    if len(phrase) > MAX_PHRASE_CHARACTERS:
        raise BadLabel(f"the phrase is over the limit of {MAX_PHRASE_CHARACTERS:,} characters")
    if not phrase.strip():
        raise BadLabel("the phrase is empty; write one, or remove the row")
    return tidy_name(phrase)


def _checked_box(box: Any, box_format: str) -> tuple[float, float, float, float]:
    if not isinstance(box, list | tuple) or len(box) != 4:
        raise BadLabel(f"the box must be four numbers, not {text.excerpt(box)}")
    x1, y1, x2, y2 = map(text.number, box)
    if box_format == "xywh":
        return x1, y1, x1 + x2, y1 + y2
    # Skipping these would leave the file's other boxes misread.
    if (x2 < x1 or y2 < y1) and math.isfinite(x1 + y1 + x2 + y2):
        raise BadLabel(
            f"the box {text.excerpt(box)} is not x1, y1, x2, y2; "
            "if it is x, y, width, height, use --set data.box_format=xywh"
        )
    return x1, y1, x2, y2
