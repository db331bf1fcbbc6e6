"""One output's model at one moment: its calibrated posterior, and how wrong that probably is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doe_engine.design import calibration
from doe_engine.design.feasibility import Chance, success_chance
from doe_engine.design.memory import ErrorEstimate, Forecast, OutputState
from doe_engine.design.problem import Array, History, Problem
from doe_engine.design.survey import Survey, survey
from doe_engine.gp.places import locate
from doe_engine.gp.threads import one_thread
from doe_engine.plugin.compose import Rescaled
from doe_engine.plugin.derived import moments
from doe_engine.plugin.protocols import TARGET, Data, Parameters, Posterior, Runs


def results(problem: Problem, history: History, output: int) -> Data:
    """What the surrogate sees of one output."""
    runs = Runs(history.X, history.Y[:, output], history.noise.get(output))
    sources = len(problem.costs) if problem.surrogate.multi_source else 1
    return [runs.take(np.isfinite(runs.y) & (history.sources == source)) for source in range(sources)]


@dataclass(frozen=True)
class FittedOutput:
    """Every part is computed when first needed."""

    problem: Problem
    history: History
    output: int
    state: OutputState
    fit: Callable[[Data, Parameters], Posterior]
    rng: Callable[[str], np.random.Generator]
    """A stream for each purpose, so that no result depends on which parts were asked for before."""

    @cached_property
    def data(self) -> Data:
        return results(self.problem, self.history, self.output)

    @cached_property
    def raw(self) -> Posterior:
        """As the surrogate gives it."""
        assert self.state.parameters is not None
        return self.fit(self.data, self.state.parameters)

    @cached_property
    def scale(self) -> calibration.Scale:
        return calibration.scale(self.state.misses)

    @cached_property
    def posterior(self) -> Posterior:
        """With intervals that the surrogate's forecasts bear out."""
        return Rescaled(self.raw, self.scale.estimate)

    @cached_property
    def chances(self) -> list[Chance]:
        """For each source, the probability that a run gives this output."""
        history, rng = self.history, self.rng("chance")
        given = np.isfinite(history.Y[:, self.output])
        ended = [~history.pending & (history.sources == source) for source in range(len(self.data))]
        return [success_chance(history.X[rows], given[rows], rng) for rows in ended]

    @cached_property
    def survey(self) -> Survey:
        with one_thread():
            return survey(self.posterior, self.problem.domain, self.chances[TARGET], self.rng("survey"))

    @cached_property
    def noise_is_real(self) -> bool | None:
        """Whether runs report noise or repeated runs differ; None if no run was repeated.

        What a surrogate takes for noise may be detail too fine for the runs, which is error.
        """
        runs = self.data[TARGET]
        if runs.noise is not None:
            return bool(np.nanmax(runs.noise) > 0)
        twins = locate(runs.X, runs.X)
        return None if np.array_equal(twins, np.arange(len(twins))) else bool(np.any(runs.y[twins] != runs.y))

    @cached_property
    def error(self) -> ErrorEstimate:
        """It is one while all results are equal. Noise counts towards `high` until it is known to be real."""
        found, scale, real = self.survey, self.scale, self.noise_is_real

        def at(factor: float, with_noise: bool) -> float:
            squared = found.mean_variance * (factor / scale.estimate) ** 2 + with_noise * found.mean_noise
            return float(np.sqrt(squared) / found.spread)

        return ErrorEstimate(
            estimate=at(scale.estimate, real is False),
            low=at(scale.low, real is False),
            high=at(scale.high, real is not True),
            forecasts=len(self.state.misses),
            checks=sum(miss.weight is not None for miss in self.state.misses),
        )

    @property
    def is_noisy(self) -> bool:
        """Whether noise is, or may be, most of what a new run's result is uncertain by."""
        return self.noise_is_real is not False and self.survey.mean_noise > self.survey.mean_variance

    def expecting(self, runs: list[int], X: Array, weights: list[float | None]) -> OutputState:
        """Its state, with forecasts of these new target runs, so that each result tests it."""
        table = zip(runs, X.tolist(), *moments(self.raw, X), weights, strict=True)
        new = [Forecast(**dict(zip(Forecast.model_fields, row, strict=True))) for row in table]
        return self.state.but(forecasts=self.state.forecasts + new)
