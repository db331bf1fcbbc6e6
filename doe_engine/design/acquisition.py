"""Maximising the criterion over points and sources, one run after another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from doe_engine.design.fitting import FittedOutput
from doe_engine.design.goals import ANSWERS
from doe_engine.design.goals.answer import Answer, likely
from doe_engine.design.learning import Fits
from doe_engine.design.nodes import resampled, runnable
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
_CAREFUL = 8  # The first runs of a batch get their own hints and full refinement. Later ones gain little.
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
    rows, repeats = resampled(density, count, rng)
    return survey.X[rows], repeats * mass[rows] / density[rows] / count


def _latest(failed: Mask) -> Mask:
    """The last failures, as many as it is quick to condition on."""
    return failed & (np.cumsum(failed[::-1])[::-1] <= _MOST_FAILURES)


class _Aim(ABC):
    """What the criterion is asked to serve, knowing of the pending runs."""

    context: Context

    def __init__(self, fitted: FittedOutput, fits: Fits) -> None:
        self.fitted, self.gives, self._fits = fitted, _teaching(fitted), fits
        self._criterion, history = fitted.problem.criterion, fitted.history
        # A failed run counts as made, or the variance that it left would draw the next run beside it.
        made = history.pending | _latest(history.failed)
        self._made = history.X[made], history.sources[made]

    def hints(self, X: Array, sources: Indices) -> Array:
        """The criterion's own candidates, once these further runs are made."""
        return self._criterion.hints(*self._after(X, sources))

    def scorer(self, X: Array, sources: Indices) -> Scorer:
        """The gain of a run once these further runs are made, times its chance of giving a result."""
        gain = self._criterion.scorer(*self._after(X, sources))
        # The variance where runs fail comes to dwarf all the rest, so only a steep power outweighs it.
        return lambda X, source: gain(X, source) * self.fitted.chances[source](X) ** _CAUTION

    @abstractmethod
    def _after(self, X: Array, sources: Indices) -> tuple[Posterior, Context]:
        """What the criterion is given once these further runs are made."""

    def _first_context(self, shift: float, unit: float, nodes: Array, weights: Array) -> Context:
        problem, history, results = self.fitted.problem, self.fitted.history, self.fitted.results
        return Context(
            results.output.name,
            lambda value: (results.output.encode(value) - shift) / unit,
            Runs(results.target.X, (defined_mean(results.target.Y, axis=1) - shift) / unit),
            nodes,
            weights,
            history.X[history.pending & (history.sources == TARGET)],
            outputs=(*(each.name for each in problem.outputs), *problem.formulas),
        )

    def _context(self, X: Array, sources: Indices) -> Context:
        def quantity(name: str) -> Quantity:
            return self._knowing(self._fits[name].quantity, _teaching(self._fits[name]), X, sources)

        pending = np.concatenate([self.context.pending, X[sources == TARGET]])
        return replace(self.context, pending=pending, quantity=quantity)

    def _knowing(self, quantity: Quantity, gives: Mask, X: Array, sources: Indices) -> Quantity:
        X, sources = np.concatenate([self._made[0], X]), np.append(self._made[1], sources)
        return quantity.knowing(X[gives[sources]], sources[gives[sources]])


class _Output(_Aim):
    """One output, at a spread of one."""

    def __init__(self, fitted: FittedOutput, fits: Fits, rng: np.random.Generator) -> None:
        super().__init__(fitted, fits)
        y = defined_mean(fitted.results.target.Y, axis=1)
        shift, unit = float(y.mean()) if len(y) else 0.0, fitted.survey.spread
        self.context = self._first_context(shift, unit, *importance_nodes(fitted.survey, NODES, rng))
        standard, (X, sources) = Rescaled(fitted.posterior, shift=shift, unit=unit), self._made
        rows = self.gives[sources]
        self._posterior = _Remembering(conditioned(standard, X[rows], sources[rows]), self.context.nodes)

    def _after(self, X: Array, sources: Indices) -> tuple[Posterior, Context]:
        rows = self.gives[sources]
        return conditioned(self._posterior, X[rows], sources[rows]), self._context(X, sources)


class _Goal(_Aim):
    """A goal as a whole."""

    def __init__(self, answer: Answer, fits: Fits) -> None:
        super().__init__(answer.fitted, fits)
        (nodes, weights), self._terms = answer.nodes, answer.terms
        chance = self.fitted.chances[TARGET](nodes)
        self.context = self._first_context(0, 1, nodes, weights * chance**_NODE_CAUTION)

    def _after(self, X: Array, sources: Indices) -> tuple[Posterior, Context]:
        terms = replace(self._terms, quantity=self._knowing(self._terms.quantity, self.gives, X, sources))
        return terms.quantity.posterior, replace(self._context(X, sources), terms=terms)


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
        self._aims: list[_Aim]
        if problem.goal and problem.criterion.goal:
            answer = ANSWERS[problem.goal.kind](problem.goal, fits, likely)
            self._aims, self._noisy = [_Goal(answer, fits)], answer.noisy
        else:
            self._aims = [_Output(fitted, fits, rng) for fitted in outputs]
            self._noisy = all(fitted.is_noisy for fitted in outputs)
        self._X, self._sources = np.empty((0, problem.domain.dim)), np.empty(0, dtype=np.int64)
        self._screened: dict[int, tuple[Array, Array]] = {}
        self._scorers: list[Scorer] = []
        self._hints: Array | None = None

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
            if len(self._sources) < _CAREFUL:  # Narrow peaks move with each choice.
                top = np.append(top, len(X) + np.arange(len(hints := self._hinted())))
                X, gains = self._screened[source] = np.vstack([X, hints]), np.pad(gains, (0, len(hints)))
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
        if len(self._sources) < _CAREFUL:
            self._hints = None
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
        self._scorers = self._scorers or [aim.scorer(self._X, self._sources) for aim in self._aims]
        total = np.zeros(len(X))
        for aim, scorer in zip(self._aims, self._scorers, strict=True):
            if aim.gives[source] and len(X):
                total += np.nan_to_num(scorer(X, source))
        return total / float(self._problem.costs[source])

    def _hinted(self) -> Array:
        if self._hints is None:
            hints = np.concatenate([aim.hints(self._X, self._sources) for aim in self._aims])
            self._hints = runnable(self._problem.domain, hints)
        return self._hints

    def _candidates(self, source: int) -> Array:
        """Nodes, which gather where the model is unsure, some moved to the boundary, and an even sample."""
        domain, rng = self._problem.domain, self._rng
        nodes = np.concatenate([aim.context.nodes for aim in self._aims])
        nodes = nodes[rng.choice(len(nodes), min(len(nodes), CANDIDATES - 2 * _OTHERS), replace=False)]
        if domain.finite is not None:
            even = open_points(domain, self._used(source), 2 * NODES, rng)
            return np.concatenate([runnable(domain, nodes), self._hinted(), even])
        outward = 0.5 + _OUTWARDS * (nodes[:_OTHERS] - 0.5)
        moved = admit(domain, np.concatenate([outward, self._hinted()]))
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
