"""From a campaign's settings and records to the numbers that the planner works on."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from doe_engine.design.memory import Memory
from doe_engine.design.planner import Planner
from doe_engine.design.problem import Array, History, Indices, Problem
from doe_engine.errors import DoeError
from doe_engine.loop.goals import planned_goal
from doe_engine.loop.layout import Layout
from doe_engine.loop.quantities import axes_of, formula_output, measured_output
from doe_engine.loop.runs import stacked
from doe_engine.plugin.hooks import CriterionPlugin
from doe_engine.plugin.registry import Registry
from doe_engine.spec import limits
from doe_engine.spec.inputs import Continuous
from doe_engine.spec.settings import Settings
from doe_engine.store.records import COST, DONE, FAILED, PENDING, QUEUED, STATUS, Records


@dataclass(frozen=True)
class Snapshot:
    """A campaign at one moment, which can be worked on without a lock."""

    settings: Settings
    planner: Planner
    history: History
    memory: Memory


def served_outputs(settings: Settings, criterion: CriterionPlugin) -> tuple[str, ...]:
    """Those of the goal that the criterion chooses runs for."""
    if criterion.goal not in (None, settings.goal.kind):
        raise DoeError(
            f"The criterion {criterion.name!r} needs a `goal` of the kind {criterion.goal!r}. "
            "Declare one, or leave the criterion out."
        )
    wanted = settings.goal.outputs(settings)
    if not (names := [name for name in wanted if criterion.takes_fields or not axes_of(settings, name)]):
        raise DoeError(
            f"The criterion {criterion.name!r} serves one number, and {wanted[0]!r} has axes. "
            f"Declare a formula such as max({wanted[0]}), and name it in `goal: {{learn: [...]}}`."
        )
    return tuple(criterion.outputs(names))


def make_planner(settings: Settings, registry: Registry) -> Planner:
    """The planner for these settings."""
    sources, measured = settings.source_names, settings.learnt + settings.learnt_fields
    criterion = registry.criterion(settings.criterion).serving(settings.goal.kind)
    return Planner(
        Problem(
            domain=settings.space,
            outputs=tuple(measured_output(settings, registry, name) for name in measured),
            costs=np.array([settings.sources[name].cost for name in sources]),
            gives=np.array([[name in settings.gives(source) for name in measured] for source in sources]),
            takes=settings.taken.repeat([kind.width for kind in settings.space.inputs.values()], axis=1),
            surrogate=registry.surrogate(settings.surrogate),
            criterion=criterion,
            seed=settings.seed,
            budget=math.inf if settings.budget is None else settings.budget,
            stop_error=settings.stop.error if settings.stop else None,
            served=served_outputs(settings, criterion),
            formulas=tuple(name for name in settings.predicted if name in settings.formulas),
            express=lru_cache(maxsize=limits.OUTPUTS)(partial(formula_output, settings)),
            goal=planned_goal(settings, settings.goal),
        )
    )


def make_history(records: Records, layout: Layout, queued: Indices | None = None) -> History:
    """Of records that are current, once these queued runs are pending."""
    settings, taught = layout.settings, np.isin(records.rows[:, STATUS], (PENDING, DONE, FAILED))
    queued = np.empty(0, dtype=np.int64) if queued is None else queued
    taught[queued] = True
    ids = np.flatnonzero(taught)
    rows = records.rows[ids]
    values, pending = layout.values(rows), np.isin(rows[:, STATUS], (PENDING, QUEUED))
    Y, noise, gradients = np.empty((len(rows), len(settings.learnt))), {}, {}
    for column, name in enumerate(settings.learnt):
        output, results = settings.outputs[name], rows[:, layout.field[name]]
        Y[:, column] = output.encode(results)
        # Noise and derivatives are carried to the learnt scale to first order, and only beside a value.
        slope = np.where(np.isnan(Y[:, column]), np.nan, output.slope(results))
        if not np.isnan(deviations := rows[:, layout.field[settings.noises[name]]] * slope).all():
            noise[column] = deviations**2
        if output.gradient:
            gradients[column] = _by_cube(layout, name, rows, values) * slope[:, None]
    digests = {name: rows[:, layout.field[name]] for name in settings.learnt_fields}
    return History(
        ids=ids,
        X=settings.space.encode(values),
        sources=layout.sources(rows),
        Y=Y,
        pending=pending,
        # A run that gave only record-only outputs taught as little as one that failed.
        failed=~pending & np.isnan(np.column_stack([Y, *digests.values()])).all(axis=1),
        spent=float(records.rows[:, COST].sum() + layout.costs(records.rows[queued]).sum()),
        noise=noise,
        gradients=gradients,
        fields=_Fields(records, settings, ids, digests),
        since=layout.header.since,
    )


def _by_cube(layout: Layout, output: str, rows: Array, values: Array) -> Array:
    """An output's derivatives by the cube's columns, shape (n, dim), with NaN for those of choices."""
    space, names = layout.settings.space, layout.settings.derivatives[output]
    derivatives = np.full((len(rows), space.dim), np.nan)
    for column, (name, kind) in zip(values.T, space.inputs.items(), strict=True):
        if isinstance(kind, Continuous):
            derivatives[:, space.slices[name].start] = rows[:, layout.field[names[name]]] / kind.slope(column)
    return derivatives


class _Fields(Mapping[str, Array]):
    """Each is put together when it is first used, which needs no lock, since a run's values never change."""

    def __init__(self, records: Records, settings: Settings, ids: Indices, digests: dict[str, Array]) -> None:
        self._records, self._settings, self._ids, self._digests = records, settings, ids, digests
        self._built: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._built:
            digests, output = self._digests[name], self._settings.outputs[name]
            values = stacked(self._records, name, output.shape, self._ids, digests)
            for row in values:  # One at a time, since a field may be large.
                row[:] = output.encode(row)
            self._built[name] = values.reshape(len(values), math.prod(output.shape))
        return self._built[name]

    def __contains__(self, name: object) -> bool:
        return name in self._digests

    def __iter__(self) -> Iterator[str]:
        return iter(self._digests)

    def __len__(self) -> int:
        return len(self._digests)
