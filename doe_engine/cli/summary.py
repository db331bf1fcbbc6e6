"""A campaign's status, for people."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from doe_engine.grades import basis, grade

if TYPE_CHECKING:
    from doe_engine.store.status import Status


def summary(status: Status, store: Path) -> str:
    """A few aligned lines."""
    budget = "" if status.budget is None else f" of {status.budget:g}"
    errors = [line for name in status.errors for line in _error_lines(status, name)]
    sources = [f"{name}: {_counts(own)}; cost {own['cost']:g}" for name, own in status.sources.items()]
    sections = {
        "Store": [min(str(store), os.path.relpath(store), key=len)],
        "Runs": [_counts(status.counts)],
        "Sources": sources if len(sources) > 1 else [],
        "Cost": [f"{status.spent:g}{budget}"],
        "Answer's error": [] if status.answer_error is None else [f"{status.answer_error:.3g}"],
        "Estimated error": errors or ["not yet known"],
        "Latest failures": [f"run {run}: {' '.join(reason.split())}" for run, reason in status.failures],
        "State": [f"finished. {status.reason}" if status.done else "not finished"],
    }
    return "\n".join(
        f"{'' if position else title:<17}{line}"
        for title, lines in sections.items()
        for position, line in enumerate(lines)
    )


def _error_lines(status: Status, name: str) -> list[str]:
    """A store of an earlier release holds no interval until the campaign goes on."""
    line = f"{name}: {status.errors[name]:.3g} of its spread"
    if not (found := status.accuracy.get(name)):
        return [line]
    return [
        f"{line} ({found['low']:.2g} to {found['high']:.2g}): {grade(found['high'])}",
        f"  It rests on {basis(int(found['forecasts']), int(found['checks']))}.",
        *([f"  {found['gap']}"] if found.get("gap") else []),
    ]


def _counts(counts: dict[str, int] | dict[str, float]) -> str:
    shown = (
        "done",
        "failed",
        *(name for name in ("pending", "queued", "cancelled", "excluded") if counts[name]),
    )
    return ", ".join(f"{counts[name]} {name}" for name in shown)
