"""From a campaign's settings and records to the numbers that the planner works on."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from doe_engine.design.planner import Planner
from doe_engine.design.problem import History, Memory, Output, Problem
from doe_engine.loop.layout import Layout
from doe_engine.plugin.registry import Registry
from doe_engine.spec.settings import Settings
from doe_engine.store.records import CANCELLED, COST, PENDING, STATUS, Records


@dataclass(frozen=True)
class Snapshot:
    """A campaign at one moment, which can be worked on without a lock."""

    settings: Settings
    planner: Planner
    history: History
    memory: Memory


def make_planner(settings: Settings, registry: Registry) -> Planner:
    """The planner for these settings."""
    sources = settings.source_names
    return Planner(
        Problem(
            domain=settings.space,
            outputs=tuple(Output(name, settings.outputs[name].encode_one) for name in settings.learnt),
            costs=np.array([settings.sources[name].cost for name in sources]),
            gives=np.array(
                [[name in settings.gives(source) for name in settings.learnt] for source in sources]
            ),
            surrogate=registry.surrogate(settings.surrogate),
            criterion=registry.criterion(settings.criterion),
            seed=settings.seed,
            budget=math.inf if settings.budget is None else settings.budget,
            stop_error=settings.stop.error if settings.stop else None,
        )
    )


def make_history(records: Records, layout: Layout) -> History:
    """Of records that are current."""
    settings, fields = layout.settings, layout.header.fields
    ids = np.flatnonzero(records.rows[:, STATUS] != CANCELLED)
    rows = records.rows[ids]
    Y = np.column_stack(
        [settings.outputs[name].encode(rows[:, fields.index(name)]) for name in settings.learnt]
    )
    pending = rows[:, STATUS] == PENDING
    return History(
        ids=ids,
        X=settings.space.encode(layout.values(rows)),
        sources=layout.sources(rows),
        Y=Y,
        pending=pending,
        # A run that gave only record-only outputs taught as little as one that failed.
        failed=~pending & np.isnan(Y).all(axis=1),
        spent=float(rows[:, COST].sum()),
    )
