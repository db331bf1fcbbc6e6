"""Choosing trials in the background, and how many to choose ahead of the free slots."""

from __future__ import annotations

import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from doe_engine.errors import DoeError
from doe_engine.run.protocol import Driven
from doe_engine.spec.trial import Trial

MARGIN = 2.0
"""The next ask may take this many times as long as the slowest so far."""
TOLERATED_WAIT = 0.02
"""A slot may wait this share of a run's time for a point that is chosen with every result."""
STALENESS_PER_SLOT = 1 / 32
"""For each slot after the first, the reserve may grow by this share of the runs made so far."""


class Pace:
    """Measured times of asks and runs, from which the size of the reserve follows."""

    def __init__(self) -> None:
        self._slowest_ask = 0.0
        self._runs: deque[float] = deque(maxlen=100)

    def asked(self, seconds: float) -> None:
        self._slowest_ask = max(self._slowest_ask, seconds)

    def ran(self, seconds: float) -> None:
        self._runs.append(seconds)

    def reserve(self, slots: int, known: int) -> int:
        """As many trials as the slots use up during a slow ask, given `known` runs finished or under way.

        A trial in reserve is chosen without the results that come in before it starts. So there is no
        reserve where asks are quick beside runs, a small one on few slots, and none on a single slot.
        """
        run = statistics.fmean(self._runs) if self._runs else 0.0
        if not run or self._slowest_ask < TOLERATED_WAIT * run:
            return 0
        needed = MARGIN * self._slowest_ask * slots / run
        return int(min(needed, known * max(0, slots - 1) * STALENESS_PER_SLOT))


class Answer(NamedTuple):
    """What came of an ask."""

    trials: list[Trial]
    wanted: int
    seconds: float
    error: Exception | None = None


class Asker(threading.Thread):
    """One ask, made apart from the thread that stores results and fills slots."""

    def __init__(
        self, campaign: Driven, count: int, sources: Sequence[str], on_end: Callable[[], None]
    ) -> None:
        # A daemon, so that Ctrl-C need not wait for a long fit.
        super().__init__(name="doe-ask", daemon=True)
        self._campaign, self._count, self._sources, self._on_end = campaign, count, sources, on_end
        self._lock = threading.Lock()
        self._unwanted = False
        self.answer = Answer([], count, 0.0)

    def run(self) -> None:
        start = time.monotonic()
        try:
            trials = self._campaign.ask(self._count, self._sources, driven=True)
            answer = Answer(trials, self._count, time.monotonic() - start)
        except Exception as error:  # The driver raises it once the runs under way are stored.
            answer = Answer([], self._count, 0.0, error)
        with self._lock:
            self.answer = answer
            if self._unwanted:
                refund(self._campaign, answer.trials)
        self._on_end()

    def dismiss(self, patience: float) -> None:
        """Have its trials refunded, now or when they come."""
        with self._lock:
            self._unwanted = True
            refund(self._campaign, self.answer.trials)
        self.join(patience)


def refund(campaign: Driven, trials: Sequence[Trial]) -> None:
    """Hand back trials that never started. One that cannot be is left for the next driver."""
    for trial in trials:
        with suppress(DoeError):
            campaign.release(trial)
