"""The runs that one ask has chosen so far, and what may still be added to them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from doe_engine.design.problem import Array, History, Indices, Mask, Problem
from doe_engine.design.sampling import unused

_ROUNDING = 1e-12  # Of the budget. Sums of costs such as 0.1 must not lose the last run.


def affordable(problem: Problem, spent: float) -> Mask:
    """The sources that the surrogate learns from and the rest of the budget can pay."""
    learnt = problem.gives.any(axis=1) & (
        problem.surrogate.multi_source | (np.arange(len(problem.costs)) == 0)
    )
    within: Mask = spent + problem.costs <= problem.budget * (1 + _ROUNDING)
    return np.asarray(learnt & within)


class Selection:
    def __init__(self, problem: Problem, history: History, count: int, allowed: Mask) -> None:
        self.weights: list[float | None] = []
        """Each check run's weight, and None for the others."""
        self._problem, self._before, self._count, self._allowed = problem, history, count, allowed
        self._points: list[Array] = []
        self._sources: list[int] = []
        self.spent = history.spent

    def __len__(self) -> int:
        return len(self._sources)

    @property
    def room(self) -> int:
        """How many more runs were asked for."""
        return self._count - len(self)

    @property
    def usable(self) -> Mask:
        return self._allowed & affordable(self._problem, self.spent)

    @property
    def X(self) -> Array:
        return np.reshape(self._points, (len(self), self._problem.domain.dim))

    @property
    def sources(self) -> Indices:
        return np.array(self._sources, dtype=np.int64)

    def add(self, x: Array, source: int, weight: float | None = None) -> None:
        self.weights.append(weight)
        self._points.append(x)
        self._sources.append(source)
        self.spent += float(self._problem.costs[source])

    def used(self, source: int) -> Array:
        """Every place where a source has run, or is to."""
        return np.concatenate(
            [self._before.X[self._before.sources == source], self.X[self.sources == source]]
        )

    def is_open(self, X: Array, source: int) -> Mask:
        """Which of these points would be new to a source."""
        return unused(X, self.used(source), self._problem.takes[source])

    @property
    def history(self) -> History:
        """The campaign with these runs pending."""
        before, new = self._before, len(self)
        if not new:
            return before

        def padded(results: Array) -> Array:
            return np.concatenate([results, np.full((new, *results.shape[1:]), np.nan)])

        return replace(
            before,
            ids=np.append(before.ids, before.ids.max(initial=-1) + 1 + np.arange(new)),
            X=np.concatenate([before.X, self.X]),
            sources=np.append(before.sources, self.sources),
            Y=padded(before.Y),
            noise={output: padded(given) for output, given in before.noise.items()},
            gradients={output: padded(given) for output, given in before.gradients.items()},
            pending=np.append(before.pending, np.ones(new, dtype=bool)),
            failed=np.append(before.failed, np.zeros(new, dtype=bool)),
            spent=self.spent,
        )
