"""From a config to a task and its stores. Only training needs this, and TensorFlow with it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from input_pipeline.batches import evaluation_batches, training_batches
from input_pipeline.fingerprint import fingerprint
from input_pipeline.phrase_store import PhraseImages
from input_pipeline.rasters import open_scene
from input_pipeline.readers import read_detection, read_grounding
from input_pipeline.records import LabelledImage, Phrase
from input_pipeline.sources import open_dataset, training_and_validation
from input_pipeline.store import Store
from input_pipeline.tile_store import DetectionTiles
from rs_core.errors import UserError
from rs_core.training.config import TrainConfig
from rs_core.training.hosts import own_rows
from rs_core.training.loop import TrainingData
from rs_jax.fitting import with_length, with_scale
from rs_jax.runs import Manifest, Run, open_run
from rs_jax.schema import Config, DetectionConfig, GroundingConfig
from rs_jax.tasks import detection_task, grounding_task
from s2a_jax.task import DetectionTask
from tacmt_jax.task import GroundingTask
from tacmt_jax.text import Text, new_text, read_text

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Preparation:
    """The stores are not built until they are asked to be `prepared`."""

    config: Config  # with what it left to the data filled in
    task: DetectionTask | GroundingTask
    manifest: Manifest
    train: Store
    validation: Store | None
    text: Text | None = None

    def batches(self, config: TrainConfig) -> TrainingData:
        """Builds the stores, and reads this host's share of them."""
        train, validation = self.train.prepared(), self.validation and self.validation.prepared()
        size = config.batch_size
        return TrainingData(
            train.count,
            partial(training_batches, train, size, config.seed, rows=own_rows(size)),
            (lambda n: evaluation_batches(validation, n, rows=own_rows(n))) if validation else None,
        )


def prepare_detection(config: DetectionConfig) -> Preparation:
    dataset = open_dataset(config.data, read_detection)
    train, validation = training_and_validation(dataset, config.data)
    if not (objects := sum(len(image.classes) for image in train)):
        raise UserError(f"The training images of {dataset.root} have no objects.")
    names = dataset.class_names
    log.info(
        f"{len(train)} images to train on and {len(validation)} to validate on; "
        f"classes: {', '.join(names)}."
    )
    config = replace(with_scale(config, train), train=with_length(config.train, objects))
    labels = [
        [(_identity(i.image), i.polygons, i.classes, i.difficult) for i in split]
        for split in (train, validation)
    ]
    manifest = Manifest(
        class_names=names,
        resolutions=_resolutions(train, config),
        data_digest=fingerprint([names, labels]),
    )
    visible = config.augment.min_visible
    # Validation counts false alarms on empty tiles, even if training skips them.
    every_tile = replace(config.data, empty_tiles=True, favour_busy_tiles=False)
    return Preparation(
        config,
        detection_task(config, manifest),
        manifest,
        DetectionTiles(train, names, config.data, visible),
        DetectionTiles(validation, names, every_tile, visible) if validation else None,
    )


def prepare_grounding(config: GroundingConfig, resumed: Run | None) -> Preparation:
    dataset = open_dataset(config.data, read_grounding)
    train, validation = training_and_validation(dataset, config.data)
    log.info(f"{len(train)} phrases to train on and {len(validation)} to validate on.")
    earlier = resumed or (open_run(config.start_from) if config.start_from else None)
    if earlier and earlier.config.task == "grounding":
        text = read_text(earlier.text_folder)
    else:
        text = new_text(config.model.text, [phrase.text for phrase in train])

    def store(phrases: Sequence[Phrase]) -> Store:
        return PhraseImages(phrases, config.data, lambda texts: text.tokenize(texts, config.model))

    labels = [[(_identity(p.image), p.text, p.box) for p in split] for split in (train, validation)]
    return Preparation(
        replace(config, train=with_length(config.train, len(train))),
        grounding_task(config, text),
        Manifest(data_digest=fingerprint(labels)),
        store(train),
        store(validation) if validation else None,
        text,
    )


def _identity(image: Path | None) -> tuple[str, int] | None:
    """What stays the same when data is moved or copied, and is quick to read."""
    return (image.name, image.stat().st_size) if image else None


def _resolutions(
    images: list[LabelledImage], config: DetectionConfig
) -> tuple[float, float] | None:
    """The range of ground resolutions trained on, if most images state theirs."""
    if config.data.ground_resolution:
        return config.data.ground_resolution, config.data.ground_resolution
    stated = [metres for image in images if (metres := image.gsd or _on_map(image, config))]
    return (min(stated), max(stated)) if 2 * len(stated) > len(images) else None


def _on_map(image: LabelledImage, config: DetectionConfig) -> float | None:
    assert image.image is not None
    with open_scene(image.image, config.data.radiometry) as scene:
        return scene.georeference.metres_per_pixel if scene.georeference else None
