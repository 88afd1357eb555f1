"""Progress with time left, on standard error."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 30


@cache
def _console() -> Console:
    """One for the process, so that a bar inside another is drawn below it."""
    return Console(stderr=True)


@contextmanager
def progress(what: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yields `advance(count=1, note="")`: a bar in a terminal, and occasional lines in a log."""
    console = _console()
    live = console.is_terminal or console.is_jupyter
    note_column = TextColumn("{task.fields[note]}", markup=False)
    columns = *Progress.get_default_columns()[1:], MofNCompleteColumn(), note_column
    with Progress(
        TextColumn("{task.description}", markup=False),
        *columns,
        console=console,
        disable=not live or total - done < 2,
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=300,
    ) as bar:
        task_id = bar.add_task(what, total=total, completed=done, note="")
        last_line = time.monotonic()

        def advance(count: int = 1, note: str = "") -> None:
            nonlocal last_line
            bar.update(task_id, advance=count, note=note)
            task = bar.tasks[0]
            due = time.monotonic() - last_line > _SECONDS_BETWEEN_LINES
            if due and not live and task.time_remaining is not None:
                left = timedelta(seconds=task.time_remaining)
                log.info(f"{what} {task.completed:.0f}/{total}, {left} left. {note}".strip())
                last_line = time.monotonic()

        yield advance


def tracked[T](what: str, items: Collection[T]) -> Iterator[T]:
    """The items, with `progress` over them."""
    with progress(what, len(items)) as advance:
        for item in items:
            yield item
            advance()
