"""Collecting what is wrong in label files, and stopping on what is fatal."""

import logging
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType

from input_pipeline.records import Dataset, Problem
from rs_core.errors import UserError

_log = logging.getLogger(__name__)
_SHOWN = 5


class BadLabel(Exception):
    """A row or a file that cannot be read. `line` overrides the line being read."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class noting:
    """Turns a BadLabel, OSError or MemoryError in its block into a fatal problem; reading goes on.

    A class, because it wraps every row and a generator costs several times as much.
    """

    def __init__(
        self, problems: list[Problem], file: Path, line: int | None = None, item: str = ""
    ) -> None:
        self.problems, self.file, self.line, self.item = problems, file, line, item

    def __enter__(self) -> None:
        return None

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> bool:
        if isinstance(error, BadLabel):
            line, message = error.line or self.line, str(error)
        elif isinstance(error, OSError):
            line, message = None, f"cannot be read: {error.strerror or error}"
        elif isinstance(error, MemoryError):
            line, message = None, "does not fit in the free memory; split the file"
        else:
            return False
        self.problems.append(problem_at(self.file, line, self.item, message, fatal=True))
        return True


def problem_at(
    file: Path, line: int | None, item: str, message: str, *, fatal: bool = False
) -> Problem:
    """`item`, such as "feature 3", gives the place in a format that has no lines."""
    return Problem(str(file), line or None, f"{item}: {message}" if item else message, fatal)


def require_usable(dataset: Dataset) -> None:
    """Raises UserError if any problem is fatal, and otherwise logs the first few."""
    if fatal := [problem for problem in dataset.problems if problem.fatal]:
        raise UserError(f"The labels cannot be used as they are:\n{_first_few(fatal, dataset)}")
    if dataset.problems:
        _log.warning("In the labels:\n%s", _first_few(dataset.problems, dataset))


def _first_few(problems: Sequence[Problem], dataset: Dataset) -> str:
    lines = [f"  {problem}" for problem in problems[:_SHOWN]]
    if (rest := len(problems) - _SHOWN) > 0:
        lines.append(f"  and {rest:,} more; `rs-jax inspect {dataset.root}` lists them all")
    return "\n".join(lines)
