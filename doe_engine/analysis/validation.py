"""Testing a model on runs that it has not seen."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from doe_engine.analysis.study import Study, model_of
from doe_engine.design.sampling import draw, unused
from doe_engine.errors import DoeError
from doe_engine.grades import grade, percent
from doe_engine.loop.campaign import Campaign
from doe_engine.loop.model import Model
from doe_engine.loop.runs import Runs
from doe_engine.plugin.protocols import TARGET, Array
from doe_engine.spec.csv_reader import read_runs

LEVEL = 0.95
FEWEST_FOR_SPREAD = 10
"""Fewer runs say little of an output's spread, which the predictions over the domain then make up."""


class Comparison(NamedTuple):
    """The results of the runs that gave an output, and their predictions with a 95% interval."""

    actual: Array
    mean: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Validation:
    """Each field is by output. Print it for the same in words."""

    error: dict[str, float]
    """The root mean squared miss over the output's spread; for a log-scale output, of the logarithms."""
    cover: dict[str, float]
    """The share of the results that lie within their 95% interval."""
    estimated: dict[str, float]
    """The error that the model expected over the whole domain."""
    comparisons: dict[str, Comparison] = field(repr=False)
    seen: int = 0
    """The rows that were left out, since the model has a run at their place."""

    def __str__(self) -> str:
        lines = [
            f"{name}: {grade(error)}. On {len(self.comparisons[name].actual):,} new runs its error is "
            f"{percent(error)} of its spread, where {percent(self.estimated[name])} was estimated, and "
            f"{self.cover[name]:.0%} lie within their 95% interval."
            for name, error in self.error.items()
        ]
        if self.seen:
            lines.append(f"Left out, as the model has a run at their place: {self.seen:,}.")
        return "\n".join(lines)


def validate(study: Study, table: Any) -> Validation:
    """Compare the predictions with the target's runs in a table: named columns, or the path of a CSV file.

    The runs are not added. A run's own noise counts towards the error, as it cannot be told apart here.
    """
    model = model_of(study)
    runs, space, history = _as_runs(model, table), model.space, model.history
    made = (runs["run_status"] == "done") & (runs["run_source"] == model.settings.target)
    X = {name: runs[name] for name in space.names}
    known = history.X[(history.sources == TARGET) & ~history.pending & ~history.failed]
    new = made & unused(space.encode(space.values(X)), known)
    comparisons = {}
    for name in model.settings.predicted:
        given = np.isfinite(model.settings.outputs[name].encode(runs[name]))
        if (rows := new & given.reshape(len(new), -1).any(axis=1)).any():
            points = {key: column[rows] for key, column in X.items()}
            low, high = (model.quantile(points, (1 + side * LEVEL) / 2, name) for side in (-1, 1))
            comparisons[name] = Comparison(runs[name][rows], model.predict(points, name).mean, low, high)
    if not comparisons:
        why = "The model has seen every one of them" if made.any() else "None is a finished run of the target"
        raise DoeError(f"The {len(made):,} rows cannot test the model. {why}. Give other runs.")
    return Validation(
        error={name: _error(model, name, found) for name, found in comparisons.items()},
        cover={name: _cover(found) for name, found in comparisons.items()},
        estimated={name: model.error(name) for name in comparisons},
        comparisons=comparisons,
        seen=int(np.sum(made & ~new)),
    )


def _as_runs(model: Model, table: Any) -> Runs:
    """Through a campaign of its own, which checks the table and computes its formulas."""
    arguments: dict[str, Any] = model.settings.dump() | {"surrogate": "auto", "criterion": "auto"}
    scratch = Campaign(**arguments)
    if isinstance(table, str | os.PathLike):
        read = read_runs(table, model.settings)
        scratch.add(read.columns, source=read.sources)
    else:
        scratch.add(table)
    return scratch.runs


def _error(model: Model, name: str, found: Comparison) -> float:
    encode, space = model.settings.outputs[name].encode, model.space
    results = actual = encode(found.actual)
    if len(actual) < FEWEST_FOR_SPREAD:
        X = space.decode(draw(space, FEWEST_FOR_SPREAD**2, np.random.default_rng(0)))
        results = np.concatenate([actual, encode(model.predict(space.columns(X), name).mean)])
    spread = np.ma.masked_invalid(results).var(axis=0).mean()
    return float(np.sqrt(np.nanmean((actual - encode(found.mean)) ** 2) / (spread or 1.0)))


def _cover(found: Comparison) -> float:
    given = np.isfinite(found.actual)
    return float(np.mean(((found.low <= found.actual) & (found.actual <= found.high))[given]))
