"""Ctrl-C and SIGTERM, put off until the driver can stop cleanly."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

REPEAT_SECONDS = 1.0
"""Presses of Ctrl-C that come this close are one request. A further one would break into the clean stop."""


@contextmanager
def deferred_signals(on_signal: Callable[[], None]) -> Iterator[None]:
    """Call `on_signal` at the first request to stop, and let that request take effect on leaving.

    A later Ctrl-C acts at once. A signal that is ignored, as SIGHUP is under nohup, stays ignored.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if in_main_thread else ()
    earlier = {n: signal.getsignal(n) for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)}
    received: list[int] = []
    heeded_at = -math.inf

    def note(number: int, frame: FrameType | None) -> None:
        nonlocal heeded_at
        if time.monotonic() - heeded_at < REPEAT_SECONDS:
            return
        heeded_at = time.monotonic()
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)
        on_signal()

    for number in earlier:
        signal.signal(number, note)
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if received:
        if earlier[signal.Signals(received[0])] is signal.SIG_DFL:
            raise SystemExit(128 + received[0])
        signal.raise_signal(received[0])
