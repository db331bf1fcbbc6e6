"""Maximising the criterion over points and sources, one run after another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from doe_engine.design.fitting import FittedOutput
from doe_engine.design.learning import Fits
from doe_engine.design.problem import Array, History, Indices, Mask, Problem
from doe_engine.design.sampling import admit, importance, open_points, unused
from doe_engine.design.survey import Survey
from doe_engine.plugin.compose import Rescaled, Wrapper, conditioned
from doe_engine.plugin.fields import defined_mean
from doe_engine.plugin.protocols import TARGET, Belief, Context, Posterior, Runs, Scorer
from doe_engine.plugin.quantity import Quantity

NODES = 384
"""Points that a criterion integrates over."""
CANDIDATES = 192
"""Points screened for each source."""
_CAUTION = 16  # The power of a run's chance of success that multiplies its gain.
_NODE_CAUTION = 4  # The power of that chance in a node's weight, which keeps nodes off the failing side.
_MOST_FAILURES = 200  # Conditioning on more would take longer than the rest of an ask.
_OTHERS = CANDIDATES // 8  # Those that are moved outwards, and as many that are drawn evenly.
_OUTWARDS = 1.25  # About the cube's centre, which puts a fifth of the coordinates on the boundary.
_CAREFUL = 8  # The first runs of a batch, which get every round of refinement. Later ones gain little by it.
_RESCORED = 48  # The best candidates of the last screening that are scored again after each choice.
_SEEDS, _CHILDREN = 3, 12  # Local refinement scatters children around the best few points.
_RADII = (0.3, 0.1, 0.03)  # Of the scatter in each round, over the spacing of the runs.


@dataclass(frozen=True)
class Choice:
    x: Array
    source: int
    gain: float
    """Per unit cost."""
    repeated: bool = False


class _Remembering(Wrapper):
    """A posterior that computes its belief at the nodes once for a whole batch."""

    def __init__(self, base: Posterior, nodes: Array) -> None:
        super().__init__(base)
        self._nodes, self._belief = nodes, base.at(nodes)

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        return self._belief if X is self._nodes and source == TARGET else self.base.at(X, source)


def importance_nodes(survey: Survey, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Resample the survey where the variance is high, as on a thin front, with weights that undo the bias."""
    mass = survey.weights * survey.chance**_NODE_CAUTION
    mass /= mass.sum()
    density = importance(mass, [survey.variance])
    drawn = np.searchsorted(np.cumsum(density)[:-1], (np.arange(count) + rng.random()) / count)
    rows, repeats = np.unique(drawn, return_counts=True)
    return survey.X[rows], repeats * mass[rows] / density[rows] / count


def _latest(failed: Mask) -> Mask:
    """The last failures, as many as it is quick to condition on."""
    return failed & (np.cumsum(failed[::-1])[::-1] <= _MOST_FAILURES)


class _Goal:
    """One output as the criterion sees it: at a spread of one, and knowing of the pending runs."""

    def __init__(self, fitted: FittedOutput, history: History, fits: Fits, rng: np.random.Generator) -> None:
        problem, survey, output = fitted.problem, fitted.survey, fitted.results.output
        X, y = fitted.results.target.X, defined_mean(fitted.results.target.Y, axis=1)
        shift, unit = float(y.mean()) if len(y) else 0.0, survey.spread
        self.context = Context(
            output.name,
            lambda value: (output.encode(value) - shift) / unit,
            Runs(X, (y - shift) / unit),
            *importance_nodes(survey, NODES, rng),
            history.X[history.pending & (history.sources == TARGET)],
            outputs=(*(each.name for each in problem.outputs), *problem.formulas),
            quantity=partial(self._quantity, history.X[:0], history.sources[:0]),
        )
        self.fitted, self._criterion, self._history, self._fits = fitted, problem.criterion, history, fits
        self.gives = _teaching(fitted)
        # A failed run counts as made, or the variance that it left would draw the next run beside it.
        self._made = history.pending | _latest(history.failed)
        rows = self._made & self.gives[history.sources]
        standard = Rescaled(fitted.posterior, shift=shift, unit=unit)
        self._posterior = _Remembering(
            conditioned(standard, history.X[rows], history.sources[rows]), self.context.nodes
        )

    @cached_property
    def hints(self) -> Array:
        return self._criterion.hints(self._posterior, self.context)

    def scorer(self, X: Array, sources: Indices) -> Scorer:
        """The gain of a run once these further runs are made, times its chance of giving a result."""
        rows = self.gives[sources]
        pending = np.concatenate([self.context.pending, X[sources == TARGET]])
        context = replace(self.context, pending=pending, quantity=partial(self._quantity, X, sources))
        gain = self._criterion.scorer(conditioned(self._posterior, X[rows], sources[rows]), context)
        # The variance where runs fail comes to dwarf all the rest, so only a steep power outweighs it.
        return lambda X, source: gain(X, source) * self.fitted.chances[source](X) ** _CAUTION

    def _quantity(self, X: Array, sources: Indices, name: str) -> Quantity:
        fitted, history = self._fits[name], self._history
        X, sources = (
            np.concatenate([history.X[self._made], X]),
            np.append(history.sources[self._made], sources),
        )
        rows = _teaching(fitted)[sources]
        return fitted.quantity.knowing(X[rows], sources[rows])


def _teaching(fitted: FittedOutput) -> Mask:
    """The sources that its model learns from."""
    problem, results = fitted.problem, fitted.results
    return problem.givers(results.output) & (np.arange(len(problem.costs)) < len(results.rows))


class Acquisition:
    """Chooses runs one by one, each knowing of those before it."""

    def __init__(
        self,
        problem: Problem,
        history: History,
        outputs: Sequence[FittedOutput],
        fits: Fits,
        rng: np.random.Generator,
    ) -> None:
        self._problem, self._history, self._rng = problem, history, rng
        self._goals = [_Goal(fitted, history, fits, rng) for fitted in outputs]
        self._X, self._sources = np.empty((0, problem.domain.dim)), np.empty(0, dtype=np.int64)
        self._screened: dict[int, tuple[Array, Array]] = {}
        self._scorers: list[Scorer] = []
        self._noisy = all(fitted.is_noisy for fitted in outputs)

    @property
    def costs(self) -> Array:
        return self._problem.costs

    @property
    def counts(self) -> Indices:
        """Each source's runs that have not failed, those taken here included."""
        sources = np.append(self._history.sources[~self._history.failed], self._sources)
        return np.bincount(sources, minlength=len(self.costs))

    def best(self, source: int) -> Choice | None:
        """The best screened run of a source; None if it has no point left."""
        if source in self._screened and len(self._sources) % _RESCORED:
            # Gains only fall as runs are added, so the best is nearly always among those that were best.
            X, gains = self._screened[source]
            top = np.argsort(-gains)[:_RESCORED]
            gains[top] = self._gains(X[top], source)
            X, gains = X[top], gains[top]
        else:
            X = self._candidates(source)
            X = X[self._is_open(X, source)]
            X, gains = self._screened[source] = X, self._gains(X, source)
        if not len(X) or gains.max() < 0:
            return self.best(source) if len(X) and self._screened.pop(source) else None
        return Choice(X[gains.argmax()], source, float(gains.max()))

    def repeat(self) -> Choice | None:
        """The target's run that is most worth making again, if its outputs are noisy."""
        history, domain = self._history, self._problem.domain
        X = history.X[(history.sources == TARGET) & ~history.failed & ~history.pending][-CANDIDATES:]
        X = X[~unused(X, admit(domain, X) if domain.finite is None else domain.finite)]
        if not (self._noisy and len(X)):
            return None
        gains = self._worth(X, TARGET)
        return Choice(X[gains.argmax()], TARGET, float(gains.max()), repeated=True)

    def take(self, choice: Choice) -> Array:
        """Refine a choice locally, and let the next ones know of it."""
        x = choice.x if choice.repeated or self._problem.domain.finite is not None else self._refine(choice)
        self._X, self._sources = np.vstack([self._X, x]), np.append(self._sources, choice.source)
        self._scorers = []
        return x

    def _used(self, source: int) -> Array:
        history = self._history
        return np.concatenate([history.X[history.sources == source], self._X[self._sources == source]])

    def _gains(self, X: Array, source: int) -> Array:
        """−1 at a place that this source has run."""
        return np.where(self._is_open(X, source), self._worth(X, source), -1.0)

    def _is_open(self, X: Array, source: int) -> Mask:
        return unused(X, self._used(source), self._problem.takes[source])

    def _worth(self, X: Array, source: int) -> Array:
        """The gain per unit cost."""
        self._scorers = self._scorers or [goal.scorer(self._X, self._sources) for goal in self._goals]
        total = np.zeros(len(X))
        for goal, scorer in zip(self._goals, self._scorers, strict=True):
            if goal.gives[source] and len(X):
                total += np.nan_to_num(scorer(X, source))
        return total / float(self._problem.costs[source])

    def _candidates(self, source: int) -> Array:
        """Nodes, which gather where the model is unsure, some moved to the boundary, and an even sample."""
        domain, rng = self._problem.domain, self._rng
        nodes = np.concatenate([goal.context.nodes for goal in self._goals])
        nodes = nodes[rng.choice(len(nodes), min(len(nodes), CANDIDATES - 2 * _OTHERS), replace=False)]
        if domain.finite is not None:
            even = open_points(domain, self._used(source), 2 * NODES, rng)
            return np.concatenate([nodes, even])
        outward = 0.5 + _OUTWARDS * (nodes[:_OTHERS] - 0.5)
        moved = admit(domain, np.concatenate([outward, *(goal.hints for goal in self._goals)]))
        return np.concatenate([nodes, moved, open_points(domain, self._used(source), _OTHERS, rng)])

    def _refine(self, choice: Choice) -> Array:
        """Random local search, which needs no derivative and keeps to integers, choices and constraints."""
        domain, (X, gains) = self._problem.domain, self._screened[choice.source]
        first = not len(self._sources)
        top = np.argsort(-gains)[:_SEEDS]
        X, gains = (X[top], gains[top]) if first else (choice.x[None], np.array([choice.gain]))
        spacing = (len(self._used(choice.source)) + 1) ** (-1 / domain.dim)
        for radius in _RADII if len(self._sources) < _CAREFUL else _RADII[1:2]:
            parents = np.resize(X, (_SEEDS * _CHILDREN, domain.dim))
            children = admit(domain, parents + radius * spacing * self._rng.standard_normal(parents.shape))
            X, gains = np.concatenate([X, children]), np.append(gains, self._gains(children, choice.source))
            top = np.argsort(-gains)[:_SEEDS]
            X, gains = X[top], gains[top]
        best: Array = X[0]
        return best
