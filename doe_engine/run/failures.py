"""Telling a simulator that has stopped working from one that fails in a region."""

from __future__ import annotations

import math
from bisect import bisect
from dataclasses import dataclass

from doe_engine.run.outcome import Finished

SHORTEST_STRING = 8
LONGEST_STRING = 30
FALSE_ALARM = 1e-3


@dataclass
class _Run:
    started: float
    result: Finished | None = None
    ended: float = math.inf


class FailureWatch:
    """Watches one source for a string of failures that its earlier rate of failure does not explain.

    Runs count in the order in which they started. Failures tend to be quick and successes slow, so in
    the order of their ends a failing region would look like a string.
    """

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._runs: dict[int, _Run] = {}
        self._success_times: list[float] = []
        self._failures = 0

    def started(self, run: int, now: float) -> None:
        self._runs[run] = _Run(now)

    def interrupted(self, run: int) -> None:
        del self._runs[run]

    def ended(self, run: int, result: Finished, now: float) -> None:
        self._runs[run].result, self._runs[run].ended = result, now
        if result.outputs:
            self._success_times.append(now)
        else:
            self._failures += 1

    def alarm(self, now: float) -> list[Finished]:
        """The latest failures, last first, if they are too many to start another run."""
        string: list[Finished] = []
        slowest, since = 0.0, now
        for run in reversed(self._runs.values()):
            if run.result is None:
                # A run that has far outlasted the failures has got past whatever stops them.
                if now - run.started > 2 * slowest + 1:
                    break
            elif run.result.outputs:
                break
            else:
                string.append(run.result)
                slowest, since = max(slowest, run.result.seconds), min(since, run.ended)
        return string if string and len(string) >= self._allowed(len(string), since) else []

    def _allowed(self, length: int, since: float) -> int:
        if self._limit is not None:
            return self._limit
        successes, failures = len(self._success_times), self._failures - length
        rate = (failures + 1) / (failures + successes + 3)
        unlikely = min(max(SHORTEST_STRING, math.ceil(math.log(FALSE_ALARM, rate))), LONGEST_STRING)
        # Each older run that has succeeded since the string began earns one more try.
        return unlikely + min(successes - bisect(self._success_times, since), SHORTEST_STRING)
