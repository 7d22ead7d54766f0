"""Deferring SIGINT and SIGTERM, so that training can save between two steps before it stops."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred_signals(received: list[int]) -> Iterator[None]:
    """Meanwhile, signals are added to `received`. Only the main thread can take signals."""
    first_at = math.inf

    def handle(number: int, _frame: Any) -> None:
        nonlocal first_at
        # A second Ctrl-C means now; but a wrapper such as `timeout` may pass one signal on twice.
        if number == signal.SIGINT and time.monotonic() - first_at > 1:
            raise KeyboardInterrupt
        first_at = min(first_at, time.monotonic())
        received.append(number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    # A handler that was not set from Python reads as None, and could not be put back.
    numbers = [number for number in SIGNALS if on_main_thread and signal.getsignal(number) is not None]
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def interruption(number: int) -> BaseException:
    """What to raise for a deferred signal, once the run is saved."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
