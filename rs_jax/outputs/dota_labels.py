"""DOTA label files, to correct in a labelling tool and train on."""

import logging
from collections.abc import Sequence
from pathlib import Path

from rs_core.errors import UserError
from rs_core.files import written_whole
from rs_jax.outputs.names import one_line, require_distinct_stems
from rs_jax.outputs.task1 import corner_texts
from rs_jax.results import Detections

logger = logging.getLogger(__name__)


def write_labels(results: Sequence[Detections], path: Path) -> None:
    """Writes `path` for one image; for several, `<image>.txt` in a folder named as `path` is."""
    files = {path: _rows(results[0])} if len(results) == 1 else _in_folder(results, path)
    for target, text in files.items():
        with written_whole(target) as draft:
            draft.write_bytes(text)


def _in_folder(results: Sequence[Detections], path: Path) -> dict[Path, bytes]:
    require_distinct_stems([result.source for result in results], path)
    folder = path.with_suffix("")
    files = {folder / f"{result.source.name}.txt": _rows(result) for result in results}
    # The user named none of these files, and one that is there may hold hours of corrections.
    for target, text in files.items():
        if target.exists() and target.read_bytes() != text:
            raise UserError(
                f"{target} already holds other labels. Choose a name other than {path.name}, "
                f"or move {folder} away."
            )
    logger.info("Writing %d label files in %s", len(files), folder)
    return files


def _rows(result: Detections) -> bytes:
    pairs = zip(corner_texts(result.polygons), result.names, strict=True)
    return "".join(f"{corners} {one_line(name)} 0\n" for corners, name in pairs).encode()
