"""Turning a detection data set into grounding data, with rule-made phrases."""

import json
import logging
import os
import zlib
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.polygons import polygon_bounds
from input_pipeline.rasters import image_size
from input_pipeline.readers import ReadOptions, read_detection, require_usable
from input_pipeline.readers.split_names import own_split
from input_pipeline.records import Dataset, LabelledImage
from input_pipeline.rule_phrases import KINDS, facts_about
from rs_core.errors import UserError
from rs_core.files import written_whole
from rs_core.progress import tracked
from rs_jax.read_settings import read_settings

log = logging.getLogger(__name__)

type Row = dict[str, Any]


def make_phrases(
    data: str | Path,
    out: str | Path,
    *,
    kinds: Collection[str] = KINDS,
    per_image: int = 32,
    seed: int = 0,
    overrides: Iterable[str] = (),
) -> dict[str, int]:
    """Writes `<split>.jsonl` for each split of `data`, and returns how many phrases each has.

    Args:
        out: A new or empty folder. Its files point at the images where they are.
        kinds: Any of `class`, `position`, `size` and `relation`.
        per_image: The most phrases for one image; of more, a random choice is kept.
        seed: Picks the wordings, and that choice.
        overrides: How to read the labels, such as `["data.classes=[ship]"]`.
    """
    if not kinds or set(kinds) - set(KINDS):
        raise UserError(f"The kinds of phrase are {', '.join(KINDS)}, not {kinds}.")
    if per_image < 1 or seed < 0:
        raise UserError("--per-image must be 1 or more, and --seed 0 or more.")
    out = Path(out).expanduser().resolve()
    with written_whole(out, fresh=True) as draft:
        dataset = read_detection(Path(data), read_settings(ReadOptions, overrides))
        require_usable(dataset)
        splits = _splits_with_images(dataset)
        rows: dict[LabelledImage, list[Row]] = {r: [] for part in splits.values() for r in part}
        for record in tracked("Images", rows):
            rows[record] = _rows(record, out, kinds, per_image, seed)
        if not any(rows.values()):
            raise UserError(
                f"No phrase of the kinds {', '.join(kinds)} fits exactly one object in {data}. "
                "Allow more kinds, or cut crowded scenes into smaller images."
            )
        draft.mkdir()
        return {name: _write(draft, name, [rows[r] for r in part]) for name, part in splits.items()}


def _splits_with_images(dataset: Dataset[LabelledImage]) -> dict[str, list[LabelledImage]]:
    splits = {}
    for name, records in dataset.splits.items():
        if own_split(name):
            splits[name] = [record for record in records if record.image]
        else:
            log.warning(f"The {len(records):,} images of `{name}` are in no split: no phrases.")
    if not any(splits.values()):
        raise UserError(
            f"{dataset.root} has labels but none of their images, which phrases need. "
            "Name their folder with --set data.images=FOLDER."
        )
    return splits


def _rows(
    record: LabelledImage, out: Path, kinds: Collection[str], most: int, seed: int
) -> list[Row]:
    """An image's phrases. They are the same whatever other images there are."""
    assert record.image is not None
    height, width = image_size(record.image)
    facts = [fact for fact in facts_about(record, height, width) if fact.kind in kinds]
    rng = np.random.default_rng([seed, zlib.crc32(os.fsencode(record.name))])
    image = Path(os.path.relpath(record.image, out)).as_posix()
    rows = []
    for index in sorted(rng.permutation(len(facts))[:most]):
        kind, target, wordings = facts[index]
        corners = record.polygons[target].clip(0, (width, height))
        box = polygon_bounds(corners).round(2).tolist()
        rows.append({"image": image, "phrase": str(rng.choice(wordings)), "box": box, "kind": kind})
    return rows


def _write(folder: Path, split: str, rows_by_image: list[list[Row]]) -> int:
    rows = [row for part in rows_by_image for row in part]
    if rows:
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    described = sum(map(bool, rows_by_image))
    log.info(f"{split}: {len(rows):,} phrases, on {described:,} of {len(rows_by_image):,} images")
    for kind, count in Counter(row["kind"] for row in rows).most_common():
        log.info(f"  {kind}: {count:,}")
    return len(rows)
