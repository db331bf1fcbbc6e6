"""One output's model: when to learn it again, how far to trust it, and how wrong it probably is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from doe_engine.gp.threads import one_thread
from doe_engine.loop.feasibility import Chance, success_chance
from doe_engine.loop.problem import Array, History, Problem
from doe_engine.loop.sampling import draw, locate
from doe_engine.plugin.compose import Rescaled
from doe_engine.plugin.derived import moments
from doe_engine.plugin.protocols import TARGET, Data, Parameters, Posterior, Runs

State = dict[str, Any]
"""JSON data: the surrogate's `parameters`; the `counts` of results by source that they were learnt from;
`forecasts` of pending runs as [mean, deviation, *x]; and the latest forecasts' standardised `misses`."""

NEW_STATE: State = {"parameters": None, "counts": [], "forecasts": [], "misses": []}
MANY_RUNS = 100
"""Below this many results of the target, each new one is learnt from."""
_MISSES_KEPT = 20
_FADING = 0.9
_USUAL_MISS = 0.85  # About the mean of |z| for a normal z.
_SURPRISE = 8.0  # standard deviations
_SURVEY = (1024, 4096, 8192)
_EFFECTIVE_POINTS = 40
_CLOSE = 0.02


def results(problem: Problem, history: History, output: int) -> Data:
    """What the surrogate sees of one output."""
    y = history.Y[:, output]
    sources = len(problem.costs) if problem.surrogate.multi_source else 1
    rows = [np.isfinite(y) & (history.sources == source) for source in range(sources)]
    return [Runs(history.X[kept], y[kept]) for kept in rows]


def settle(state: State, history: History, output: int) -> tuple[State, bool]:
    """Score the forecasts whose results have come. Also says whether one of them was a surprise."""
    waiting, misses = [], []
    rows = np.flatnonzero(history.sources == TARGET)
    table = np.reshape(state["forecasts"], (-1, 2 + history.X.shape[1]))
    for forecast, found in zip(state["forecasts"], locate(table[:, 2:], history.X[rows]), strict=True):
        mean, deviation, *_ = forecast
        if found >= 0 and history.pending[rows[found]]:
            waiting.append(forecast)
        elif found >= 0 and np.isfinite(result := history.Y[rows[found], output]):
            misses.append(abs(float(result) - mean) / deviation)
    settled = {**state, "forecasts": waiting, "misses": (state["misses"] + misses)[-_MISSES_KEPT:]}
    return settled, max(misses, default=0) > _SURPRISE


def is_due(learnt_from: list[int], counts: list[int], surprised: bool) -> bool:
    """Whether the results have grown enough to learn again. The more there are, the less one moves."""
    if len(learnt_from) != len(counts):
        return True
    target, *cheap = zip(learnt_from, counts, strict=True)
    patience = 0 if target[0] < MANY_RUNS else target[0] // (64 if surprised else 8)
    return abs(target[1] - target[0]) > patience or any(abs(new - old) > old // 5 for old, new in cheap)


def widening(misses: list[float]) -> float:
    """The factor that makes the surrogate's intervals as wide as its latest true tests call for."""
    # The model improves quickly, so old tests fade. One surprise counts for little, as it was learnt from.
    weights = _FADING ** np.arange(len(misses))[::-1]
    usual = (weights @ np.minimum(misses, _SURPRISE) + _USUAL_MISS) / (weights.sum() + 1)
    return float((usual / _USUAL_MISS) ** 0.9)


@dataclass(frozen=True)
class Survey:
    """The target's posterior over an even sample of the domain."""

    X: Array
    variance: Array
    chance: Array
    """That the target gives a result."""
    spread: float
    """The output's standard deviation over the domain."""
    error: float
    """The expected root mean squared error over `spread`."""


@dataclass(frozen=True)
class FittedOutput:
    """An output's model at one state. Every part is computed when first needed."""

    problem: Problem
    history: History
    output: int
    state: State
    fit: Callable[[Data, Parameters], Posterior]
    rng: Callable[[str], np.random.Generator]
    """A stream for each purpose, so that no result depends on which parts were asked for before."""

    @cached_property
    def data(self) -> Data:
        return results(self.problem, self.history, self.output)

    @cached_property
    def raw(self) -> Posterior:
        """As the surrogate gives it."""
        return self.fit(self.data, self.state["parameters"])

    @cached_property
    def posterior(self) -> Posterior:
        """With intervals that the surrogate's forecasts bear out."""
        return Rescaled(self.raw, widening(self.state["misses"]))

    @cached_property
    def chances(self) -> list[Chance]:
        """For each source, the probability that a run gives this output."""
        history, rng = self.history, self.rng("chance")
        given = np.isfinite(history.Y[:, self.output])
        ended = [~history.pending & (history.sources == source) for source in range(len(self.data))]
        return [success_chance(history.X[rows], given[rows], rng) for rows in ended]

    @cached_property
    def survey(self) -> Survey:
        X = draw(self.problem.domain, _SURVEY[-1], self.rng("survey"))
        table, (runs, y) = np.empty((3, 0)), (column[-2 * MANY_RUNS :] for column in self.data[TARGET])
        # Close runs with unlike results straddle a thin front, which a small sample may miss altogether.
        thin = np.any((pdist(runs) < _CLOSE) & (pdist(y[:, None], "cityblock") > y.std() / 3))
        with one_thread():
            for size in _SURVEY if sum(len(runs.y) for runs in self.data) <= 2 * MANY_RUNS else _SURVEY[:1]:
                table = np.column_stack([table, moments(self.posterior, X[table.shape[1] : size])])
                # Variance that lies on a thin front takes many points to see.
                share = table[1] / (table[1].max() or 1)
                if not thin and share.sum() ** 2 >= _EFFECTIVE_POINTS * (share @ share):
                    break
            (mean, variance, noise), X = table, X[: table.shape[1]]
            chance = self.chances[TARGET](X)
        missed = float(np.average(variance + noise, weights=chance))
        seen = float(np.average((mean - np.average(mean, weights=chance)) ** 2, weights=chance))
        spread = np.sqrt(seen + missed) or 1.0
        return Survey(X, variance, chance, spread, float(np.sqrt(missed) / spread))

    @property
    def error(self) -> float:
        """The estimated root mean squared error over the output's spread. One while all results are equal."""
        return self.survey.error
