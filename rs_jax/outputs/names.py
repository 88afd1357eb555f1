"""File names made from users' text, and the files that must not be replaced."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from rs_core.errors import UserError
from rs_jax.results import Source


def file_safe(text: str) -> str:
    """Escapes, as in a URL, what some system would read as a folder or refuse in a name."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|%]', lambda match: quote(match[0], safe=""), text)


def one_line(text: str) -> str:
    return " ".join(text.split())


def numbered_apart(names: Iterable[str]) -> list[str]:
    """The names, with -2, -3 ... added to repeats. Windows and macOS ignore letter case."""
    names = list(names)
    taken, seen, distinct = {name.casefold() for name in names}, Counter[str](), []
    for name in names:
        key, unique = name.casefold(), name
        seen[key] += 1
        if seen[key] > 1:
            while (unique := f"{name}-{seen[key]}").casefold() in taken:
                seen[key] += 1
            taken.add(unique.casefold())
        distinct.append(unique)
    return distinct


def require_distinct_stems(sources: Sequence[Source], path: Path) -> None:
    """For formats that know an image by its stem alone."""
    seen: dict[str, Source] = {}
    for source in sources:
        if (other := seen.get(source.name.casefold())) is not None:
            raise UserError(
                f"{other.path or other.name} and {source.path or source.name} have the same name, "
                f"so {path.name} could not tell them apart. Rename one, or write .json or .csv."
            )
        seen[source.name.casefold()] = source


def refuse_sources(targets: Iterable[Path], sources: Iterable[Source]) -> None:
    """Refuses a target that is one of the images, under any spelling or through any link."""
    images = {_identity(s.path) for s in sources if s.path and s.path.exists()}
    for target in targets:
        if target.exists() and _identity(target) in images:
            raise UserError(f"Writing {target} would replace the image itself. Use another name.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
