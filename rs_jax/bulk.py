"""Predicting on many images: finding them, and going on past one that fails."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from input_pipeline.rasters import open_scene
from input_pipeline.readers.folder import images_among, walk
from input_pipeline.readers.queries import read_queries
from rs_core.errors import UserError
from rs_core.progress import tracked
from rs_jax.area import as_area
from rs_jax.detector import Detector
from rs_jax.grounder import Grounder
from rs_jax.outputs import check_source, check_target
from rs_jax.outputs.names import require_distinct_stems
from rs_jax.results import Source

log = logging.getLogger(__name__)


def images_in(paths: Sequence[Path]) -> list[Path]:
    """The files given, and the images at any depth in the folders given, each once."""
    images = []
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist. Give an image or a folder of images.")
        found = images_among(walk(path)) if path.is_dir() else [path]
        if not found:
            raise UserError(f"There is no image in {path}.")
        images += found
    return list(dict.fromkeys(images))


def predict_all(
    model: Detector | Grounder,
    images: Sequence[Path],
    *,
    texts: Sequence[str],
    table: Path | None,
    area: Path | None,
    options: Mapping[str, Any],
    targets: Sequence[Path],
) -> tuple[list[Any], list[Path]]:
    """The results, and the images that failed. Mistakes common to all images are raised first.

    Args:
        texts: Phrases to ask of every one of `images`.
        table: A file of more images, each with its own phrases.
        options: For `Detector.predict`.
        targets: The files that the results are for.
    """
    for target in targets:
        check_target(target, grounding=isinstance(model, Grounder))
        if target.exists() and any(f and f.exists() and target.samefile(f) for f in (area, table)):
            raise UserError(f"Writing {target} would replace an input. Use another name.")
        if target.suffix.lower() in (".zip", ".txt"):
            require_distinct_stems([Source(image.stem, image, 0, 0) for image in images], target)
    region, asked = as_area(area), defaultdict(list, {image: list(texts) for image in images})
    if isinstance(model, Detector):
        if texts or table:
            raise UserError("This run is a detector, and takes no phrases. --class picks classes.")
        model.check_options(**options)
    else:
        _check_grounding(model, images, texts, options)
        for image, phrase in read_queries(table) if table else ():
            asked[image].append(phrase)

    def predict(image: Path) -> Any:
        # Only the header is read here, so that no scene is searched and then found unmappable.
        with open_scene(image, model.config.data.radiometry) as scene:
            for target in targets:
                check_source(target, Source.of(scene))
        if isinstance(model, Detector):
            return model.predict(image, area=region, **options)
        return model.predict(image, asked[image], area=region)

    return _for_each_image(list(asked), predict)


def _check_grounding(
    model: Grounder, images: Sequence[Path], texts: Sequence[str], options: Mapping[str, Any]
) -> None:
    if options:
        names = ", ".join(name.replace("_", "-") for name in options)
        raise UserError(f"This is a grounding run. These options are for detectors: {names}.")
    if texts and not images:
        raise UserError("--text is asked of the images named after the run, and there is none.")
    if images and not texts:
        raise UserError("A grounding run needs a phrase about the images. Add --text PHRASE.")
    model.text.tokenize(texts, model.config.model)


def _for_each_image[Result](
    images: Sequence[Path], predict: Callable[[Path], Result]
) -> tuple[list[Result], list[Path]]:
    """The results, and the images that failed. Each failure is logged; a lone image's is raised."""
    if len(images) == 1:
        return [predict(images[0])], []
    results, failed = [], []
    for image in tracked("Images", images):
        try:
            results.append(predict(image))
        except UserError as error:
            log.error(str(error) if image.stem in str(error) else f"{image}: {error}")
            failed.append(image)
    return results, failed
