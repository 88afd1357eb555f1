"""Scoring a run on labelled data, through the same path as prediction."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from input_pipeline.config import DataConfig
from input_pipeline.readers import ReadOptions, read_detection, read_grounding
from input_pipeline.records import Dataset, LabelledImage, Phrase
from input_pipeline.sources import open_dataset, records_of
from rs_core.errors import UserError
from rs_core.progress import progress
from rs_core.training.checkpoints import Which
from rs_jax.detector import MIN_SCORE_FOR_AP, Detector
from rs_jax.grounder import Grounder
from rs_jax.loading import load
from rs_jax.scoring import Report, ScoreOptions, score_results
from tacmt_jax.metrics import grounding_metrics

log = logging.getLogger(__name__)


def evaluate(
    run: str | Path,
    data: str | Path | None = None,
    split: str | None = None,
    *,
    checkpoint: Which = "best",
    overrides: Iterable[str] = (),
    options: ScoreOptions | None = None,
    shuffle_phrases: bool = False,
) -> Report | dict[str, float]:
    """A detector's `Report`, or a grounding model's accuracies.

    Args:
        data: The run's own if not given.
        split: `val` if not given; or, of other data that has no `val`, its only split.
        overrides: Settings to change, such as `["data.dota_version=1.5"]`.
        shuffle_phrases: Deals the phrases out at random, to show what the text is worth.
    """
    overrides = list(overrides)
    model = load(run, checkpoint, overrides)
    config: DataConfig = model.config.data
    if data is not None:
        config = _for_other_data(config, Path(data), overrides)
    elif config.root is None and config.generated is None:
        raise UserError(f"{run} has no data of its own. Add --data FOLDER.")
    if isinstance(model, Grounder):
        phrases = _chosen(open_dataset(config, read_grounding), split, own=data is None)
        return _grounding_scores(model, phrases, shuffle_phrases)
    if shuffle_phrases:
        raise UserError("A detector has no phrases to shuffle.")
    images = _chosen(open_dataset(config, read_detection), split, own=data is None)
    return _detection_report(model, images, options)


def _for_other_data(config: DataConfig, root: Path, overrides: list[str]) -> DataConfig:
    """Other data is scored as it stands: nothing is held out of it, and it is read afresh."""
    if config.root and root.expanduser().resolve() == Path(config.root):
        return config
    stated = {override.partition("=")[0].removeprefix("data.") for override in overrides}
    fresh = {k: v for k, v in vars(ReadOptions()).items() if k not in {*stated, "classes"}}
    return replace(config, root=str(root), validation_share=0, **fresh)


def _chosen[Record: (LabelledImage, Phrase)](
    dataset: Dataset[Record], split: str | None, *, own: bool
) -> list[Record]:
    if split is None:
        names = [name for name, records in dataset.splits.items() if records]
        if "val" not in names and len(names) > 1:
            raise UserError(
                f"{dataset.root} has no `val` split. Pick one with --split: {', '.join(names)}."
            )
        split = "val" if "val" in names or not names else names[0]
        if own and split != "val":
            log.warning("Nothing was held out, so these scores are of the images trained on.")
    log.info(f"Scoring the split '{split}' of {dataset.root}.")
    return records_of(dataset, split)


def _detection_report(
    model: Detector, images: list[LabelledImage], options: ScoreOptions | None
) -> Report:
    results = []
    with progress("Images", len(images)) as advance:
        for image in images:
            assert image.image is not None
            results.append(model.predict(image.image, min_score=MIN_SCORE_FOR_AP))
            advance()
    return score_results(results, images, options)


def _grounding_scores(model: Grounder, phrases: list[Phrase], shuffle: bool) -> dict[str, float]:
    texts = [phrase.text for phrase in phrases]
    if shuffle:
        np.random.default_rng(0).shuffle(texts)
    rows_of = defaultdict(list)
    for row, phrase in enumerate(phrases):
        rows_of[phrase.image].append(row)
    boxes = np.empty((len(phrases), 4))
    with progress("Images", len(rows_of)) as advance:
        for image, rows in rows_of.items():
            boxes[rows] = model.predict(image, [texts[row] for row in rows]).boxes
            advance()
    return grounding_metrics(boxes, np.array([phrase.box for phrase in phrases]))
