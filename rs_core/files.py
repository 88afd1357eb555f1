"""Writing a file whole or not at all, and where caches go."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rs_core.errors import UserError


@contextmanager
def written_whole(path: Path, *, fresh: bool = False) -> Iterator[Path]:
    """Yields a scratch path of the same name, which replaces `path` if the block succeeds.

    With `fresh`, `path` must be a new or empty folder.
    """
    if fresh and path.exists() and (path.is_file() or any(path.iterdir())):
        raise UserError(f"{path} already exists. Give a new or empty folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as scratch:
        draft = Path(scratch) / path.name
        yield draft
        draft.replace(path)


@contextmanager
def reporting_failure(path: Path) -> Iterator[None]:
    """Reports a failure to write by the name that the user gave, not by a scratch file's."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise UserError(f"Cannot write {path}: {reason}. Choose another place.") from error


def cache_folder(name: str) -> Path:
    """A folder for things that can be made again: under $RS_JAX_CACHE, or the user's cache."""
    from platformdirs import user_cache_path  # here, so that the models import without it

    return Path(os.environ.get("RS_JAX_CACHE") or user_cache_path("rs-jax")).resolve() / name
