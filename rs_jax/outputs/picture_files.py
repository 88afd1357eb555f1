"""PNG and JPEG: one picture for each image."""

import logging
from collections.abc import Sequence
from pathlib import Path

from rs_jax.outputs.names import file_safe, numbered_apart, refuse_sources
from rs_jax.pictures import SAVED_SIDE, save_picture
from rs_jax.results import Result

logger = logging.getLogger(__name__)


def write_pictures(results: Sequence[Result], path: Path) -> None:
    """Writes `path` for one image, and `<stem>_<image><ending>` beside it for several."""
    targets = [path]
    if len(results) != 1:
        names = numbered_apart(file_safe(result.source.name) for result in results)
        targets = [path.with_stem(f"{path.stem}_{name}") for name in names]
        logger.info("Drawing %d pictures as %s", len(names), path.with_stem(f"{path.stem}_*"))
    refuse_sources(targets, (result.source for result in results))
    for result, target in zip(results, targets, strict=True):
        save_picture(result.plot(SAVED_SIDE), target)
