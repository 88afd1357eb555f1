"""PNG and JPEG: one picture for each image."""

import logging
from collections.abc import Sequence
from pathlib import Path

from rs_core.files import written_whole
from rs_jax.outputs.names import file_safe, numbered_apart, refuse_sources
from rs_jax.results import Result

logger = logging.getLogger(__name__)

MAX_SIDE = 4096


def write_pictures(results: Sequence[Result], path: Path) -> None:
    """Writes `path` for one image, and `<stem>_<image><ending>` beside it for several."""
    targets = [path]
    if len(results) != 1:
        names = numbered_apart(file_safe(result.source.name) for result in results)
        targets = [path.with_stem(f"{path.stem}_{name}") for name in names]
        logger.info("Drawing %d pictures as %s", len(names), path.with_stem(f"{path.stem}_*"))
    refuse_sources(targets, (result.source for result in results))
    for result, target in zip(results, targets, strict=True):
        with written_whole(target) as draft:
            # JPEG's usual colour subsampling would wash out lines one pixel wide.
            result.plot(MAX_SIDE).save(draft, quality=92, subsampling=0, compress_level=1)
