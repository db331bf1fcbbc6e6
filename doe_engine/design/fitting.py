"""One output's model: when to learn it again, how far to trust it, and how wrong it probably is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from doe_engine.design.feasibility import Chance, success_chance
from doe_engine.design.problem import History, Problem
from doe_engine.design.survey import Survey, survey
from doe_engine.gp.places import locate
from doe_engine.gp.threads import one_thread
from doe_engine.plugin.calibration import probes
from doe_engine.plugin.compose import Rescaled
from doe_engine.plugin.derived import jumps, predict
from doe_engine.plugin.protocols import TARGET, Data, Parameters, Posterior, Runs

State = dict[str, Any]
"""JSON data: the surrogate's `parameters`; the `counts` of results by source that they were learnt from;
`forecasts` of pending runs as [mean, deviation, *x]; the latest `tests` of forecasts as [miss in deviations,
deviation]; and how many results since the learning were `foreseen`."""

NEW_STATE: State = {"parameters": None, "counts": [], "forecasts": [], "tests": [], "foreseen": 0}
MANY_RUNS = 100
"""Below this many results of the target, each new one is learnt from unless it was foreseen."""
_FORESEEN = 3.0  # A foreseen result misses its forecast by fewer standard deviations than this,
_SLIGHT = 0.05  # and by less than this share of the results' spread.
_RUNS_PER_FORESEEN = 24  # One of those may wait to be learnt from for each so many that have been.
_TESTS_KEPT = 20
_OUTDATED = 300.0  # A forecast so many times less sure than the model is now tested a far rougher one.
_EXACT = 1e-3  # A nearly exact model's deviation, over the results' spread.
_LEAST_WIDENING = 0.5
_FADING = 0.9
_USUAL_MISS = 0.85  # About the mean of |z| for a normal z.
_SURPRISE = 8.0  # standard deviations


def upgraded(state: State) -> State:
    """A stored state with the entries of today. Release 0.1 kept its tests' misses without the deviations."""
    if "misses" not in state:
        return state
    kept = {key: state[key] for key in NEW_STATE if key in state}
    return NEW_STATE | kept | {"tests": [[miss, 0.0] for miss in state["misses"]]}


def results(problem: Problem, history: History, output: int) -> Data:
    """What the surrogate sees of one output."""
    y = history.Y[:, output]
    sources = len(problem.costs) if problem.surrogate.multi_source else 1
    rows = [np.isfinite(y) & (history.sources == source) for source in range(sources)]
    return [Runs(history.X[kept], y[kept]) for kept in rows]


def settle(state: State, history: History, output: int) -> State:
    """Score the forecasts whose results have come."""
    waiting, tests, foreseen = [], [], state["foreseen"]
    rows = np.flatnonzero(history.sources == TARGET)
    y, table = history.Y[rows, output], np.reshape(state["forecasts"], (-1, 2 + history.X.shape[1]))
    slight = _SLIGHT * np.nanstd(y) if len(table) else 0.0
    for forecast, found in zip(state["forecasts"], locate(table[:, 2:], history.X[rows]), strict=True):
        mean, deviation, *_ = forecast
        if found >= 0 and history.pending[rows[found]]:
            waiting.append(forecast)
        elif found >= 0 and np.isfinite(miss := abs(float(y[found]) - mean)):
            tests.append([miss / deviation, deviation])
            foreseen += int(miss < min(_FORESEEN * deviation, slight))
    tests = (state["tests"] + tests)[-_TESTS_KEPT:]
    return {**state, "forecasts": waiting, "tests": tests, "foreseen": foreseen}


def is_due(state: State, counts: list[int]) -> bool:
    """Whether the results have grown enough to learn again. The more there are, the less one moves."""
    if len(state["counts"]) != len(counts):
        return True
    (learnt, now), *cheap = zip(state["counts"], counts, strict=True)
    new = abs(now - learnt)
    if learnt < MANY_RUNS:
        patience = min(state["foreseen"], learnt // _RUNS_PER_FORESEEN)
    else:
        surprised = any(miss > _SURPRISE for miss, _ in state["tests"][-new:])
        patience = learnt // (64 if surprised else 8)
    return new > patience or any(abs(now - old) > old // 5 for old, now in cheap)


def widening(misses: list[float], *, exact: bool = False) -> float:
    """The factor that makes the surrogate's intervals as wide as its latest true tests call for."""
    # The model improves quickly, so old tests fade. One surprise counts for little, as it was learnt from.
    weights = _FADING ** np.arange(len(misses))[::-1]
    usual = (weights @ np.minimum(misses, _SURPRISE) + _USUAL_MISS) / (weights.sum() + 1)
    # Runs go where the model expects to be wrong, so good forecasts there vouch little for the other places.
    factor = float((usual / _USUAL_MISS) ** (0.8 if usual > _USUAL_MISS else 0.6))
    # Calibration allows for structure that the runs have not shown, and a nearly exact model has none left.
    return max(factor * (0.8 if exact else 1), _LEAST_WIDENING)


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
        if not (tests := self.state["tests"]):
            return Rescaled(self.raw)
        with one_thread():
            usual = np.sqrt(np.median(predict(self.raw, probes(self.problem.domain.dim, 32))[1]))
        misses = [miss for miss, deviation in tests if deviation < _OUTDATED * usual]
        # With cheap sources, too few of the runs are the target's to show that nothing is left.
        exact = len(self.data) == 1 and usual < _EXACT * self.data[TARGET].y.std()
        return Rescaled(self.raw, widening(misses, exact=exact))

    @cached_property
    def chances(self) -> list[Chance]:
        """For each source, the probability that a run gives this output."""
        history, rng = self.history, self.rng("chance")
        given = np.isfinite(history.Y[:, self.output])
        ended = [~history.pending & (history.sources == source) for source in range(len(self.data))]
        return [success_chance(history.X[rows], given[rows], rng) for rows in ended]

    @cached_property
    def survey(self) -> Survey:
        domain, few = self.problem.domain, sum(len(runs.y) for runs in self.data) <= 2 * MANY_RUNS
        with one_thread():
            success, rng = self.chances[TARGET], self.rng("survey")
            return survey(self.posterior, jumps(self.raw), domain, success, rng, thorough=few)

    @property
    def error(self) -> float:
        """The estimated root mean squared error over the output's spread. One while all results are equal."""
        return self.survey.error
