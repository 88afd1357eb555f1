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
from input_pipeline.splits import also_in
from rs_core.errors import UserError
from rs_core.progress import tracked
from rs_core.training.checkpoints import Which
from rs_jax.config import parse_overrides
from rs_jax.detector import Detector
from rs_jax.grounder import Grounder
from rs_jax.loading import load
from rs_jax.runs import open_run
from rs_jax.scoring import Report, ScoreOptions, score_results
from s2a_jax.decode import MIN_SCORE_FOR_AP
from tacmt_jax.metrics import grounding_metrics

log = logging.getLogger(__name__)
_FEW_PHRASES = 50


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
    own: DataConfig = open_run(run).config.data  # as it was trained, without the overrides
    config: DataConfig = model.config.data
    root = Path(named).expanduser().resolve() if (named := data or config.root) else None
    if root is None and config.generated is None:
        raise UserError(f"{run} has no data of its own. Add --data FOLDER.")
    is_own = root is None or str(root) == own.root
    if not is_own:
        config = _for_other_data(replace(config, root=str(root)), overrides)
    trained_on = own.train_splits if is_own else ()

    if isinstance(model, Grounder):
        if options not in (None, ScoreOptions()):
            raise UserError("This is a grounding run. DOTA's rules and AP are for detectors.")
        phrases = _chosen(open_dataset(config, read_grounding), split, trained_on)
        return _grounding_scores(model, phrases, shuffle_phrases)
    if shuffle_phrases:
        raise UserError("A detector has no phrases to shuffle.")
    images = _chosen(open_dataset(config, read_detection), split, trained_on)
    return _detection_report(model, images, options)


def _for_other_data(config: DataConfig, overrides: list[str]) -> DataConfig:
    """Other data is scored as it stands: nothing is held out of it, and it is read afresh."""
    stated = parse_overrides(overrides).get("data", {})
    fresh = {k: v for k, v in vars(ReadOptions()).items() if k not in {*stated, "classes"}}
    return replace(config, validation_share=0, **fresh)


def _chosen[Record: (LabelledImage, Phrase)](
    dataset: Dataset[Record], split: str | None, trained_on: tuple[str, ...]
) -> list[Record]:
    if split is None:
        names = [name for name, records in dataset.splits.items() if records]
        if "val" not in names and len(names) > 1:
            raise UserError(
                f"{dataset.root} has no `val` split. Pick one with --split: {', '.join(names)}."
            )
        split = "val" if "val" in names or not names else names[0]
    records = records_of(dataset, split)
    log.info(f"Scoring the split '{split}' of {dataset.root}.")
    training = [record for name in trained_on for record in dataset.splits.get(name, [])]
    if seen := also_in(records, training):
        log.warning(f"{len(seen)} of these images were trained on, which flatters the scores.")
    return records


def _detection_report(
    model: Detector, images: list[LabelledImage], options: ScoreOptions | None
) -> Report:
    results = []
    for image in tracked("Images", images):
        assert image.image is not None
        results.append(model.predict(image.image, min_score=MIN_SCORE_FOR_AP))
    return score_results(results, images, options)


def _grounding_scores(model: Grounder, phrases: list[Phrase], shuffle: bool) -> dict[str, float]:
    texts = [phrase.text for phrase in phrases]
    if shuffle:
        np.random.default_rng(0).shuffle(texts)
    rows_of = defaultdict(list)
    for row, phrase in enumerate(phrases):
        rows_of[phrase.image].append(row)
    log.info(f"It has {len(phrases):,} phrases, on {len(rows_of):,} images.")
    if len(phrases) < _FEW_PHRASES:
        log.warning("That is too few for a steady score. Label more images, or hold more out.")
    boxes = np.empty((len(phrases), 4))
    for image, rows in tracked("Images", rows_of.items()):
        boxes[rows] = model.predict(image, [texts[row] for row in rows]).boxes
    return grounding_metrics(boxes, np.array([phrase.box for phrase in phrases]))
