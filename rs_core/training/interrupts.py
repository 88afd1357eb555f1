"""Putting off Ctrl-C and SIGTERM until there is a checkpoint."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Yields an event that the first signal sets. A second one acts at once."""
    asked = threading.Event()
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    handlers = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def defer(number: int, frame: FrameType | None) -> None:
        asked.set()
        restore()

    for number in numbers:
        signal.signal(number, defer)
    try:
        yield asked
    finally:
        restore()
