"""How far a campaign has come, from its records alone: no model is fitted and no plugin is loaded."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from doe_engine.store.records import (
    ADDED,
    ASKED,
    COST,
    DONE,
    EXCLUDED,
    FAILED,
    ORIGIN,
    QUEUED,
    REASON,
    SOURCE,
    STATUS,
    STATUSES,
    Array,
    Records,
)

RECENT_FAILURES = 5
FAILURES_IN_A_ROW = 10


@dataclass(frozen=True)
class Status:
    """A summary in plain JSON data."""

    counts: dict[str, int]
    """Runs by status."""
    sources: dict[str, dict[str, float]]
    """For each source, its runs by status, and under "cost" what they cost."""
    spent: float
    """With what pending runs hold."""
    budget: float | None
    errors: dict[str, float]
    """The latest estimate of each output's error, relative to its spread."""
    accuracy: dict[str, dict[str, Any]]
    """By output, that estimate with its interval, and what it rests on."""
    answer_error: float | None
    """Where a goal has a stop, the latest error of its answer, which is what the stop bounds."""
    curve: list[list[float]]
    """Pairs of the cost spent and the worst estimated error."""
    done: bool
    reason: str | None
    """Why no further run will be asked for."""
    failures: list[tuple[int, str]]
    """The id and the reason of the latest failed runs."""


def read_status(path: str | os.PathLike[str]) -> Status:
    """The status of the store at a path."""
    from doe_engine.store.disk import DiskRecords  # A campaign in memory needs no zarr.

    records = DiskRecords(path)
    with records.current():
        return summarise(records)


def summarise(records: Records) -> Status:
    """The status of records that are current."""
    assert records.header is not None
    rows, settings, verdict = records.rows, records.header.settings, records.note("verdict")
    counts, spent, budget = count(rows), float(rows[:, COST].sum()), settings["budget"]
    sources = {}
    for name in settings["sources"]:
        own = rows[rows[:, SOURCE] == records.header.labels["run_source"].index(name)]
        sources[name] = {**count(own), "cost": float(own[:, COST].sum())}
    reason = verdict.get("reason") if verdict.get("basis") == basis(rows) else None
    reason = failing(records) or (None if is_queue_open(records) else reason)
    cheapest = min(source["cost"] for source in settings["sources"].values())
    if reason is None and budget is not None and not affordable(spent + cheapest, budget):
        reason = f"The budget of {budget:g} is spent."
    failed = np.flatnonzero(rows[:, STATUS] == FAILED)[-RECENT_FAILURES:].tolist()
    return Status(
        counts=counts,
        sources=sources,
        spent=spent,
        budget=budget,
        errors=verdict.get("errors", {}),
        accuracy=verdict.get("accuracy", {}),
        answer_error=verdict.get("answer_error"),
        curve=verdict.get("curve", []),
        done=reason is not None and not counts["pending"],
        reason=reason,
        failures=[(run, records.messages[int(rows[run, REASON])]) for run in failed],
    )


def count(rows: Array) -> dict[str, int]:
    """Runs by status."""
    totals = np.bincount(rows[:, STATUS].astype(np.int64), minlength=len(STATUSES))
    return dict(zip(STATUSES, totals.tolist(), strict=True))


def affordable(cost: float, budget: float | None) -> bool:
    """Whether a total is within the budget, up to the rounding of a sum such as 0.1 + 0.1 + 0.1."""
    return budget is None or cost <= budget * (1 + 1e-12)


def basis(rows: Array) -> list[int]:
    """What a stored reason for stopping rests on. It lapses when a run is added, cancelled or excluded."""
    return [len(rows), count(rows)["cancelled"], *excluded_ids(rows)]


def excluded_ids(rows: Array) -> list[int]:
    ids: list[int] = np.flatnonzero(rows[:, STATUS] == EXCLUDED).tolist()
    return ids


def is_queue_open(records: Records) -> bool:
    """Whether the budget pays for a queued run, which is made even if the campaign would otherwise stop."""
    assert records.header is not None
    rows, settings, names = records.rows, records.header.settings, records.header.labels["run_source"]
    codes = np.unique(rows[rows[:, STATUS] == QUEUED, SOURCE]).astype(np.int64)
    costs = [settings["sources"][names[code]]["cost"] for code in codes]
    return bool(costs) and affordable(rows[:, COST].sum() + min(costs), settings["budget"])


def failing(records: Records) -> str | None:
    """The reason to stop if the latest runs taken with `ask` have all failed, as in a licence outage."""
    rows = records.rows
    ended = np.flatnonzero(np.isin(rows[:, STATUS], (DONE, FAILED)) & (rows[:, ORIGIN] != ADDED))
    latest = rows[ended[-FAILURES_IN_A_ROW:]]
    # A `run` has its own rule, and tries again when it is started again.
    if ((latest[:, STATUS] == FAILED) & (latest[:, ORIGIN] == ASKED)).sum() < FAILURES_IN_A_ROW:
        return None
    return (
        f"The last {FAILURES_IN_A_ROW} runs failed. Mend the cause, then retry or cancel them. "
        f"The last one said: {records.messages[int(latest[-1, REASON])]}"
    )
