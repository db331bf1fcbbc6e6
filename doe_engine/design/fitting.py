"""One output's model at one moment: its calibrated posterior, and how wrong that probably is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from doe_engine.design import calibration
from doe_engine.design.feasibility import Chance, success_chance
from doe_engine.design.forecasts import forecast
from doe_engine.design.memory import ErrorEstimate, OutputState
from doe_engine.design.problem import Array, History, Problem
from doe_engine.design.results import Results
from doe_engine.design.survey import Survey, survey
from doe_engine.gp.places import locate
from doe_engine.gp.threads import one_thread
from doe_engine.plugin.fields import FieldPosterior, defined_mean, spread_entries
from doe_engine.plugin.formula import formula_of
from doe_engine.plugin.protocols import TARGET, Posterior
from doe_engine.plugin.quantity import POOLED_ENTRIES, Quantity

_SPREAD_POINTS = 256  # They give a field's spread within a few percent.
NEGLIGIBLE = 1e-3
"""Of the spread. So little noise is a fit's rounding, or else not worth a run to measure."""
_UNPROVEN_NOISE = 3  # Times the variance. A repeat is wasted on an exact solver, so noise must be clear.


@dataclass(frozen=True)
class FittedOutput:
    """A measured output or a formula. Every part is computed when first needed."""

    results: Results
    state: OutputState
    fit: Callable[[Results, OutputState], FieldPosterior]
    parts: Sequence[FittedOutput]
    """Of a formula."""
    rng: Callable[[str], np.random.Generator]
    """A stream for each purpose, so that no result depends on which parts were asked for before."""

    @property
    def problem(self) -> Problem:
        return self.results.problem

    @property
    def history(self) -> History:
        return self.results.history

    @cached_property
    def uncalibrated(self) -> Quantity:
        """As the plugins give it."""
        results = self.results
        if results.output.formula:
            return self.formula([part.uncalibrated for part in self.parts])
        field, ids = self.fit(results, self.state), self.history.ids[results.rows[TARGET]]
        return Quantity(field, field.latents, results.target, ids, results.target.Y.shape[1])

    @cached_property
    def scale(self) -> calibration.Scale:
        return calibration.scale(self.state.misses)

    @cached_property
    def quantity(self) -> Quantity:
        """With intervals that its forecasts bear out. A formula that has had none relies on its parts'."""
        if self.parts and not self.state.misses:
            return self.formula([part.quantity for part in self.parts])
        return self.uncalibrated.widened(self.scale.estimate)

    @property
    def raw(self) -> Posterior:
        return self.uncalibrated.posterior

    @property
    def posterior(self) -> Posterior:
        return self.quantity.posterior

    @cached_property
    def chances(self) -> list[Chance]:
        """For each source, the probability that a run gives this output."""
        history, results, rng = self.history, self.results, self.rng("chance")
        ended = [results.asked & (history.sources == source) for source in range(len(results.rows))]
        return [success_chance(history.X[rows], results.given[rows], rng) for rows in ended]

    @cached_property
    def survey(self) -> Survey:
        with one_thread():
            found = survey(self.posterior, self.problem.domain, self.chances[TARGET], self.rng("survey"))
            if self.quantity.size == 1:
                return found
            entries, weights = (
                spread_entries(self.quantity.size, POOLED_ENTRIES),
                found.weights[:_SPREAD_POINTS],
            )
            means = self.quantity.moments(found.X[:_SPREAD_POINTS], entries)[0]
        weights = weights / weights.sum()
        return replace(found, variation=float(defined_mean(weights @ np.square(means - weights @ means))))

    @cached_property
    def noise_is_real(self) -> bool | None:
        """Whether runs report noise or repeated runs differ; None if no run was repeated.

        What a surrogate takes for noise may be detail too fine for the runs, which is error.
        """
        if (reported := self.results.reported_noise) is not None:
            return bool(np.nanmax(reported) > 0)
        X, Y = self.results.target
        twins = locate(X, X)
        repeats = np.flatnonzero(twins != np.arange(len(X)))
        return bool(np.any(np.abs(Y[twins[repeats]] - Y[repeats]) > 0)) if len(repeats) else None

    @cached_property
    def error(self) -> ErrorEstimate:
        """It is one while all results are equal. Noise counts towards `high` until it is known to be real."""
        found, scale, real = self.survey, self.scale, self.noise_is_real

        made = (self.history.sources == TARGET) & self.results.asked
        unreached, gap = self.problem.domain.gap(self.history.X[made], found.X, found.weights)
        least = float(np.sqrt(unreached))

        def at(factor: float, with_noise: bool, least: float) -> float:
            squared = found.mean_variance * (factor / scale.estimate) ** 2 + with_noise * found.mean_noise
            return max(float(np.sqrt(squared) / found.spread), least)

        return ErrorEstimate(
            estimate=at(scale.estimate, real is False, least),
            low=at(scale.low, real is False, 0.0),
            high=at(scale.high, real is not True, least),
            gap=gap,
            forecasts=len(self.state.misses),
            checks=sum(miss.weight is not None for miss in self.state.misses),
        )

    @property
    def is_noisy(self) -> bool:
        """Whether noise is, or may be, most of what a new run's result is uncertain by."""
        # A grid soon has no new place left, and then only a repeat can teach anything.
        may_repeat = self.noise_is_real or self.problem.domain.finite is not None
        bar = self.survey.mean_variance * (1 if may_repeat else _UNPROVEN_NOISE)
        worthwhile = self.survey.mean_noise > max(bar, (NEGLIGIBLE * self.survey.spread) ** 2)
        return self.noise_is_real is not False and worthwhile

    def expecting(self, runs: list[int], X: Array, weights: list[float | None]) -> OutputState:
        """Its state, with forecasts of these new target runs, so that each result tests it."""
        return self.state.but(forecasts=self.state.forecasts + forecast(self.uncalibrated, runs, X, weights))

    def formula(self, parts: Sequence[Quantity]) -> Quantity:
        """Of a formula, with these models of its parts."""
        results, problem = self.results, self.problem
        assert results.output.formula
        heard = [
            part.only_from(problem.givers(fitted.results.output))
            for part, fitted in zip(parts, self.parts, strict=True)
        ]
        return formula_of(
            results.output.formula, heard, results.target, self.history.ids[results.rows[TARGET]]
        )
