"""The three ways in which runs enter a campaign: asked for, queued and added."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from doe_engine.errors import DoeError
from doe_engine.loop.ledger import Ledger
from doe_engine.loop.matching import NEW, pair, pair_runs
from doe_engine.spec import limits
from doe_engine.spec.batch import Batch
from doe_engine.spec.columns import Array, Column, Indices
from doe_engine.spec.labelled import Labelled
from doe_engine.spec.trial import Trial
from doe_engine.store.records import (
    ADDED,
    ASKED,
    COST,
    DONE,
    EXCLUDED,
    FAILED,
    FROM_QUEUE,
    ORIGIN,
    PENDING,
    QUEUED,
    REASON,
    SOURCE,
    STATUS,
)
from doe_engine.store.status import affordable

logger = logging.getLogger(__name__)


def next_in_queue(ledger: Ledger, count: int, allowed: Column) -> Indices:
    """The ids of the first queued runs, of the allowed sources, that the budget pays for."""
    rows, layout, taken = ledger.records.rows, ledger.layout, list[int]()
    queued, spent = np.flatnonzero(rows[:, STATUS] == QUEUED), rows[:, COST].sum()
    queued = queued[allowed[layout.sources(rows[queued])]]
    for run, cost in zip(queued.tolist(), layout.costs(rows[queued]), strict=True):
        if len(taken) < count and affordable(spent + cost, ledger.settings.budget):
            taken.append(run)
            spent += cost
    return np.array(taken, dtype=np.int64)


def hand_out(
    ledger: Ledger, queued: Indices, origin: int, chosen: tuple[Array, Indices] | None = None
) -> list[Trial]:
    """Make pending runs of the queued ones and then of the chosen values and sources, within the budget."""
    stored, layout = ledger.records.rows, ledger.layout
    # While the points were being chosen, a queued run may have been cancelled, or a result come in dear.
    queued = queued[stored[queued, STATUS] == QUEUED]
    rows = np.concatenate([stored[queued], layout.rows(*chosen)]) if chosen else stored[queued]
    rows[:, [STATUS, ORIGIN, REASON]] = PENDING, origin, 0
    rows[: len(queued), ORIGIN] = ASKED if origin == ASKED else FROM_QUEUE
    rows[:, COST] = layout.costs(rows)
    totals = stored[:, COST].sum() + rows[:, COST].cumsum()
    rows = rows[: sum(affordable(total, ledger.settings.budget) for total in totals)]
    return [ledger.trial(run) for run in _write(ledger, queued[: len(rows)], rows).tolist()]


def queue(ledger: Ledger, values: Array, source: int) -> list[Trial]:
    """Put these points in the queue, but for those that wait there already."""
    stored, layout = ledger.records.rows, ledger.layout
    for rule, broken in ledger.settings.space.breaches(values).items():
        point = ledger.settings.space.point(values[broken.argmax()])
        raise DoeError(f"The point {point} breaks {rule}. Change it or the campaign. Nothing was queued.")
    rows = layout.rows(values, np.full(len(values), source))
    rows[:, [STATUS, ORIGIN, COST, REASON]] = QUEUED, FROM_QUEUE, 0, 0
    waiting, place = np.flatnonzero(stored[:, STATUS] == QUEUED), [SOURCE, *layout.inputs]
    ids = pair(layout.current(stored[waiting])[:, place], rows[:, place])
    new = ids == NEW
    ids[~new] = waiting[ids[~new]]
    ids[new] = _write(ledger, ids[:0], rows[new])
    return [ledger.trial(run) for run in ids.tolist()]


def add(ledger: Ledger, batch: Batch) -> int:
    """Enter the runs that are not yet known, and return their number. Known ones gain what they lacked."""
    stored, layout, results = ledger.records.rows, ledger.layout, batch.results
    rows = layout.rows(batch.values, batch.sources)
    rows[:, layout.results] = results.numbers
    rows[:, STATUS] = np.select([batch.excluded, results.empty], [EXCLUDED, FAILED], DONE)
    rows[:, [ORIGIN, COST, REASON]] = ADDED, 0, 0
    ended = np.flatnonzero(np.isin(stored[:, STATUS], (DONE, FAILED, EXCLUDED)))
    partners = pair_runs(layout.current(stored[ended]), rows, [SOURCE, *layout.inputs], layout.results)

    known, new = np.flatnonzero(partners != NEW), np.flatnonzero(partners == NEW)
    known = known[np.argsort(partners[known])]
    gains = (
        np.isnan(stored[ended[partners[known]]][:, layout.results]) & ~np.isnan(results.numbers[known])
    ).any(axis=1)
    known = known[gains]
    ids = ended[partners[known]]
    rows[known] = np.where(np.isnan(stored[ids]), rows[known], stored[ids])

    reasons = np.array(ledger.message_codes([batch.reasons[row] or results.remarks[row] for row in new]))
    rows[new, np.where(batch.excluded[new], layout.exclusion, REASON)] = reasons
    order = np.concatenate([known, new])
    _write(ledger, ids, rows[order], [results.arrays.get(row, {}) for row in order.tolist()])
    if unusable := [row for row in new if results.remarks[row] and rows[row, STATUS] == DONE]:
        logger.warning("%d added runs have unusable outputs. %s", len(unusable), results.remarks[unusable[0]])
    if len(known):
        logger.warning("%d runs that were there already gained results that they lacked.", len(known))
    return len(new)


def _write(
    ledger: Ledger, changed: Indices, rows: Array, arrays: Sequence[Mapping[str, Labelled]] = ()
) -> Indices:
    """Store rows, of which the first replace the `changed` runs and the others are new. Return their ids."""
    start, count = len(ledger.records.rows), len(rows) - len(changed)
    if start + count > limits.RUNS:
        raise DoeError(f"A campaign holds up to {limits.RUNS:,} runs. Give fewer than {count:,}.")
    ids = np.concatenate([changed, start + np.arange(count)])
    if len(ids):
        ledger.records.write(
            ids, rows, {run: own for run, own in zip(ids.tolist(), arrays, strict=False) if own}
        )
    return ids
