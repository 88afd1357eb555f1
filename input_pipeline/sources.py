"""From a config's `data` section to the labelled records of each split."""

import logging
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from input_pipeline.config import DataConfig
from input_pipeline.fingerprint import fingerprint
from input_pipeline.generated import write_scenes
from input_pipeline.readers import ReadOptions, require_usable
from input_pipeline.records import Dataset, LabelledImage, Phrase
from input_pipeline.splits import also_in, with_validation
from rs_core.errors import UserError
from rs_core.files import cache_folder

log = logging.getLogger(__name__)


def open_dataset[Record: (LabelledImage, Phrase)](
    config: DataConfig, read: Callable[[Path, ReadOptions], Dataset[Record]]
) -> Dataset[Record]:
    """Reads the data, stops on a fatal problem, and cuts a validation split if it has none."""
    dataset = read(_root(config), config)
    require_usable(dataset)
    return with_validation(dataset, config.validation_share)


def records_of[Record: (LabelledImage, Phrase)](
    dataset: Dataset[Record], *splits: str
) -> list[Record]:
    """The records of these splits that have an image; there is at least one."""
    for split in splits:
        if split not in dataset.splits:
            names = ", ".join(dataset.splits)
            raise UserError(f"{dataset.root} has no labelled split '{split}'. It has: {names}.")
    records = {id(r): r for split in splits for r in dataset.splits[split] if r.image}
    if not records:
        raise UserError(f"{dataset.root} has no image with labels in '{', '.join(splits)}'.")
    return list(records.values())


def training_and_validation[Record: (LabelledImage, Phrase)](
    dataset: Dataset[Record], config: DataConfig
) -> tuple[list[Record], list[Record]]:
    """The records to train on, and those, if any, that pick the best checkpoint."""
    train = records_of(dataset, *config.train_splits)
    listed = [record for record in dataset.splits.get("val", []) if record.image]
    repeated = also_in(listed, train)
    validation = [record for record in listed if record.image not in repeated]
    if repeated:
        log.info(f"{len(repeated)} image(s) of `val` are trained on, so they are not validated on.")
    return train, validation


def _root(config: DataConfig) -> Path:
    if config.root is not None:
        return Path(config.root)
    if config.generated is None:
        raise UserError("No data is named. Add --set data.root=FOLDER.")
    folder = cache_folder("generated") / fingerprint(config.generated)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            log.info(f"Generating scenes in {folder}")
            write_scenes(folder, config.generated)
    return folder
