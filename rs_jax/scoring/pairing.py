"""Pairing a submission's scenes with labelled images, by name."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from input_pipeline.classes import tidy_name
from input_pipeline.records import Dataset, LabelledImage
from rs_core.errors import UserError
from rs_jax.scoring.overlaps import Shapes
from rs_jax.scoring.scorer import Candidates
from rs_jax.scoring.task1 import Submission

logger = logging.getLogger(__name__)

_ENDING = re.compile(r"\.(png|jpe?g|tiff?|bmp|webp|jp2)$", re.IGNORECASE)


def labels_to_score(
    dataset: Dataset[LabelledImage], scenes: Sequence[str], split: str | None
) -> list[LabelledImage]:
    """The split that was asked for, or else the only one that the scenes can be from."""
    splits = dataset.splits
    if split is None:
        split = _split_of(splits, scenes)
    if split in splits:
        return splits[split]
    if split == "all":
        return list({(t.name, t.image): t for part in splits.values() for t in part}.values())
    raise UserError(f"{dataset.root} has no split {split!r}. It has {', '.join(splits)}.")


def paired(
    submission: Submission, truths: Sequence[LabelledImage], skip_unlabelled: bool = False
) -> Candidates:
    """The detections, with their scenes numbered as `truths` are."""
    names = [truth.name for truth in truths]
    if len(set(names)) < len(names):
        twice = next(a for a, b in zip(sorted(names), sorted(names)[1:], strict=False) if a == b)
        raise UserError(f"Two labelled images are named {twice}. Pick one with --split.")
    positions = _positions(submission.scene_names, truths)
    if unknown := [s for s, at in zip(submission.scene_names, positions, strict=True) if at < 0]:
        share = f"{len(unknown)} of {len(positions)}"
        what = f"{share} detected scenes, such as {unknown[0]!r}, have no labels"
        if len(unknown) == len(positions):
            raise UserError(
                f"{what}. The labelled images have names such as {(names or ['none'])[0]!r}: "
                "check the labels and --split, and that tiles were merged into scenes."
            )
        if not skip_unlabelled:
            raise UserError(f"{what}. Check --split, or leave them out with --skip-unlabelled.")
        logger.warning("%s and are left out.", what)
    images = positions[submission.scenes]
    keep = images >= 0
    shapes = Shapes(submission.polygons[keep], images[keep], submission.labels[keep])
    return Candidates(shapes, submission.scores[keep], submission.class_names)


def _positions(scenes: Sequence[str], truths: Sequence[LabelledImage]) -> np.ndarray:
    """Each scene's place among the truths, or -1. Some tools keep the image's ending."""
    place = {tidy_name(truth.name): index for index, truth in enumerate(truths)}
    names = map(tidy_name, scenes)
    return np.array([place.get(n, place.get(_ENDING.sub("", n), -1)) for n in names], int)


def _split_of(splits: dict[str, list[LabelledImage]], scenes: Sequence[str]) -> str:
    if len(splits) == 1:
        return next(iter(splits))
    known = {name: _positions(scenes, truths) >= 0 for name, truths in splits.items()}
    anywhere = np.any([*known.values()], axis=0)
    fitting = [name for name, here in known.items() if np.array_equal(here, anywhere)]
    if len(fitting) != 1:
        counts = ", ".join(f"{name} ({here.sum()})" for name, here in known.items())
        raise UserError(
            f"The {len(scenes)} detected scenes fit no single split of the labels: {counts}. "
            "Pick one with --split NAME, or all with --split all."
        )
    logger.info("Scoring against the %s split, which holds the detected scenes.", fitting[0])
    return fitting[0]
