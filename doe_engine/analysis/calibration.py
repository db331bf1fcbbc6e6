"""Calibration: which inputs explain measurements."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.sparse.csgraph import connected_components

from doe_engine.analysis.propagation import Estimate
from doe_engine.analysis.study import Study, goal_of, model_of
from doe_engine.analysis.wording import listed, unit_of, with_interval
from doe_engine.design.goals import Match
from doe_engine.design.goals.answer import JOINT, TAIL
from doe_engine.design.problem import Array
from doe_engine.gp.threads import one_thread
from doe_engine.grades import percent, rounded
from doe_engine.loop.model import Model
from doe_engine.spec import goals
from doe_engine.spec.columns import Column
from doe_engine.spec.inputs import Choices
from doe_engine.spec.measurements import Measurement, read_measurement

_IMPLAUSIBLE = (
    1e-3  # The chance of a misfit as large as the least one, below which no input explains the data.
)
_UNINFORMED = 0.8  # Of an input's prior deviation. The data have hardly narrowed a posterior so wide.
_WIDE = 0.25  # Of the same. A narrower posterior pins an input down, however it is tied to others.
_TIED = 0.3  # Of an input's posterior deviation: all that is left of it once the other inputs are known.
_LINKED = 0.3  # The partial correlation that puts two tied inputs in one group.
_ROUGH = 0.5  # The error above which the model, and not the data, sets much of the posterior's width.


class Fit(NamedTuple):
    """Measurements, and the posterior's median and 95% interval of what they measure."""

    measured: Measurement
    median: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Calibration:
    """The posterior of the inputs. Print it for the same in words."""

    samples: dict[str, Column] = field(repr=False)
    """By input that varies, equally weighted draws."""
    intervals: dict[str, Estimate]
    """By input that is a number, its median and 95% interval."""
    explained: bool
    """Whether some input fits the data within their errors and the model's."""
    misfit: float
    """The best fit's root mean squared residual, in those standard deviations."""
    confounded: list[tuple[str, ...]]
    """Groups of inputs that the data fix only together."""
    uninformed: list[str]
    """Other inputs, of which the data say little."""
    error: float
    """By how many of its standard deviations an input's posterior mean may move once the model is exact."""
    gap: str
    """In words, why the runs cannot bear it out yet, if that is so."""
    fits: dict[str, Fit] = field(repr=False)
    units: dict[str, str] = field(repr=False)

    @property
    def sentences(self) -> list[str]:
        fit = f"misses by {rounded(self.misfit)} standard deviations (root mean square)"
        if self.explained:
            lines = [f"The measurements are explained: the best fit {fit}."]
        else:
            lines = [
                f"No input explains the measurements: the best fit still {fit}. Check the bounds, "
                "the units and `std`. What follows is the least bad fit, with intervals that are too narrow."
            ]
        for name, draws in self.samples.items():
            if name in self.intervals:
                lines.append(f"{name} is {with_interval(*self.intervals[name])}{self.units[name]}.")
            elif draws.dtype == object:
                shares = (
                    f"{option} ({percent(n / len(draws))})" for option, n in Counter(draws).most_common(5)
                )
                lines.append(f"{name} is {' or '.join(shares)}.")
        lines += [f"The data cannot tell {listed(group)} apart." for group in self.confounded]
        lines += [f"The data say little about {listed(self.uninformed or [''])}."] * bool(self.uninformed)
        more = " More runs would sharpen this answer." * (self.error > _ROUGH)
        moved = f"An exact model could move a mean by up to {percent(self.error)} of its standard deviation."
        return [*lines, moved + more] + [self.gap] * bool(self.gap)

    def __str__(self) -> str:
        return "\n".join(self.sentences)

    def as_json(self) -> dict[str, Any]:
        return (
            {"inputs": {name: found._asdict() for name, found in self.intervals.items()}}
            | {
                key: getattr(self, key)
                for key in ("explained", "misfit", "confounded", "uninformed", "error")
            }
            | {"samples": {name: draws.tolist() for name, draws in self.samples.items()}}
        )


def calibrate(study: Study, match: Mapping[str, Any] | None = None) -> Calibration:
    """The posterior of the inputs, whose distributions are the prior. By default, for the goal's data."""
    model = model_of(study)
    goal, space = goal_of(model, goals.Match, {} if match is None else {"match": match}), model.space
    with one_thread():
        answer = model.answer(goal)
        assert isinstance(answer, Match)
        (X, losses), error = answer.posterior, answer.error
        fits = _fits(model, goal, answer)
    columns, count, least = space.columns(space.decode(X)), answer.quantity.size, losses[:, 0].min()
    ordered = [name for name in space.varying if not isinstance(space.inputs[name], Choices)]
    # An input with `when` has a value only in the draws where it exists.
    drawn = {name: np.asarray(columns[name], dtype=np.float64) for name in ordered}
    numbers = [name for name in ordered if np.isfinite(drawn[name]).any()]
    scores = space.to_normal(X)[:, [space.varying.index(name) for name in numbers]]
    confounded = [tuple(numbers[at] for at in group) for group in _confounded(scores)]
    wide = [name for name, column in zip(numbers, scores.T, strict=True) if column.std() > _UNINFORMED]
    return Calibration(
        samples={name: columns[name] for name in space.varying},
        intervals={name: Estimate.of(drawn[name][np.isfinite(drawn[name])]) for name in numbers},
        # The true inputs' misfit is χ² with a degree for each value, and the least misfit is no larger.
        explained=bool(stats.chi2.sf(least, count) >= _IMPLAUSIBLE),
        misfit=float(np.sqrt(least / count)),
        confounded=confounded,
        uninformed=[name for name in wide if not any(name in group for group in confounded)],
        error=error,
        gap=answer.gap,
        fits=fits,
        units={name: unit_of(model, name) for name in numbers},
    )


def _fits(model: Model, goal: goals.Match, answer: Match) -> dict[str, Fit]:
    residuals = answer.quantity.moments(answer.posterior[0][:JOINT], noise=False)[0]
    levels, fits, start = np.quantile(residuals, [1 / 2, TAIL, 1 - TAIL], axis=0), {}, 0
    for text, given in goal.match.items():
        measured = read_measurement(model.settings, text, given)
        own, start = levels[:, start : start + len(measured.value)], start + len(measured.value)
        fits[text] = Fit(measured, *(measured.value + measured.std * own))
    return fits


def _confounded(scores: Array) -> list[list[int]]:
    """Columns that stay wide, though the others fix them. By ranks, so that a curved ridge counts too."""
    count, dim = scores.shape
    ranks = stats.norm.ppf(stats.rankdata(scores, axis=0) / (count + 1))
    precision = np.linalg.inv(ranks.T @ ranks / count + np.eye(dim) / count)
    left = precision.diagonal() ** -0.5
    tied = (left < _TIED) & (scores.std(axis=0) > _WIDE)
    links = (abs(precision * np.outer(left, left)) > _LINKED) & np.outer(tied, tied)
    labels = connected_components(links)[1]
    groups = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]
    return [group for group in groups if len(group) > 1]
