"""Progress on standard error: one live line in a terminal, and plain lines in a log."""

from __future__ import annotations

import logging
import math
import time
from contextlib import suppress
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from doe_engine.run.protocol import Driven
from doe_engine.store.status import Status

LIVE_SECONDS = 0.25
LOG_SECONDS = 2.0
"""The least time between two lines of a log. A line is written only when something has changed."""
NO_READER = (OSError, SystemExit)
"""A full log or a closed pipe, on which rich exits, is no reason to give up the runs under way."""


def describe(status: Status, running: int, slots: int) -> str:
    """Runs, cost, failures and the estimated error, in one line."""
    budget = "" if status.budget is None else f" of {status.budget:g}"
    if status.answer_error is not None:
        error = f"answer's error {status.answer_error:.3g}"
    elif status.errors:
        error = f"estimated error {max(status.errors.values()):.3g}"
    else:
        error = "estimated error not yet known"
    busy = f", {running} of {slots} workers busy" if running else ""
    return (
        f"{status.counts['done']} runs done, {status.counts['failed']} failed{busy}, "
        f"cost {status.spent:g}{budget}, {error}"
    )


class Display(logging.Handler):
    """Shows a campaign's progress, and above it what the runner logs, such as why a run failed."""

    def __init__(self, campaign: Driven) -> None:
        super().__init__()
        self._campaign = campaign
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False, force_jupyter=False)
        # Notebooks and CI ask for colour, which rich takes for a terminal, but cannot redraw a line.
        redraws = self._console.is_interactive and self._console.file.isatty()
        self._live = Live(console=self._console, auto_refresh=False) if redraws else None
        self._logger = logging.getLogger(__package__)
        self._began = time.monotonic()
        self._shown_at = -math.inf
        self._line = ""

    def __enter__(self) -> Self:
        self._earlier_level = self._logger.level
        self._logger.setLevel(logging.INFO)
        self._logger.addHandler(self)
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._logger.removeHandler(self)
        self._logger.setLevel(self._earlier_level)
        if self._live:
            self._live.stop()

    def emit(self, record: logging.LogRecord) -> None:
        self._print(record.getMessage())

    def show(self, running: int = 0, slots: int = 0, *, final: bool = False) -> None:
        """Update the display, unless that was done a moment ago."""
        now = time.monotonic()
        if not final and now - self._shown_at < (LIVE_SECONDS if self._live else LOG_SECONDS):
            return
        self._shown_at = now
        status = self._campaign.status
        line, elapsed = describe(status, running, slots), timedelta(seconds=int(now - self._began))
        if self._live:
            row = Table.grid(padding=(0, 1))
            bar = ProgressBar(status.budget, status.spent, width=12) if status.budget else ""
            row.add_row(bar, str(elapsed), Text(line))
            with suppress(*NO_READER):
                self._live.update(row, refresh=True)
        elif line != self._line:
            self._print(f"[{elapsed}] {line}")
        self._line = line

    def _print(self, text: str) -> None:
        with suppress(*NO_READER):
            self._console.print(text, soft_wrap=True)
