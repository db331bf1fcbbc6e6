"""The best allowed runs, and how much better a run could still be."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from doe_engine.design.fitting import FittedOutput
from doe_engine.design.goals.answer import DRAWS, JOINT, TAIL, Answer
from doe_engine.design.nodes import runnable
from doe_engine.design.problem import Array, Indices, Mask
from doe_engine.design.sampling import EVEN_SHARE, draw
from doe_engine.plugin.derived import moments
from doe_engine.plugin.fields import FieldRuns, defined_mean
from doe_engine.plugin.improvement import Improvement, front_rows
from doe_engine.plugin.pareto import lead
from doe_engine.plugin.protocols import TARGET
from doe_engine.plugin.terms import SplitNormal, Terms

ASSURANCE = 0.95
"""With noise, a run is allowed once the model gives each condition this probability."""
_POOL = 512  # The even sample that searches start from.
_CLEAR_NOISE = 0.02  # Of the results' spread. Less may be a fit's rounding of an exact solver's kink.


class Optimum(Answer):
    @cached_property
    def rows(self) -> Indices:
        """Of the terms' runs, those that the domain still allows."""
        X = self.quantity.runs.X
        return np.flatnonzero(np.all((X >= 0) & (X <= 1), axis=1) & self._domain.allows(X))

    @cached_property
    def modelled(self) -> Mask:
        """The terms that the model judges, since their results are noisy."""
        noisy = {part.results.output.name for part in self.fitted.parts if _has_noise(part)}
        return np.array([not noisy.isdisjoint(names) for names in self.goal.uses])

    @cached_property
    def values(self) -> Array:
        """The terms (rows, terms) by which those runs are ranked."""
        X, Y = (each[self.rows] for each in self.quantity.runs)
        if not self.modelled.any():
            return Y
        belief, margins = SplitNormal.of(self.quantity, X), np.arange(Y.shape[1]) >= self.goal.objectives
        judged = belief.median - margins * ndtri(ASSURANCE) * belief.below
        if not all(part.noise_is_real for part in self.fitted.parts if _has_noise(part)):
            # What looks like noise may be fine detail, and then a result that breaks a condition is true.
            judged = np.where(margins, np.minimum(judged, Y), judged)
        return np.where(self.modelled, judged, Y)

    @cached_property
    def front(self) -> Indices:
        """Among `rows`, the best allowed run, or those that no other beats."""
        return front_rows(self.values, self.goal.objectives)

    @cached_property
    def terms(self) -> Terms:
        runs = FieldRuns(self.quantity.runs.X[self.rows], self.values)
        quantity = replace(self.quantity, runs=runs, ids=self.quantity.ids[self.rows])
        terms = Terms(quantity, self.goal.objectives, self._domain.snap)
        if terms.objectives == 1 or not len(self.front):
            return terms
        ends = Improvement(terms, runs.X[:0]).extremes()
        return replace(terms, ends=SplitNormal.of(quantity, ends).median)

    @property
    def noisy(self) -> bool:
        return bool(self.modelled.any())

    @cached_property
    def nodes(self) -> tuple[Array, Array]:
        X = draw(self._domain, _POOL, self._rng("pool"))
        return X, np.full(len(X), 1 / len(X))

    @cached_property
    def doubtful(self) -> Array:
        """Where a better run is likeliest, and an even share of the domain."""
        even, rng = int(EVEN_SHARE * JOINT), self._rng("contenders")
        improvement = Improvement(self.terms, self.nodes[0][:0])
        found = improvement.contenders(self.nodes[0], rng)
        if len(self.front):
            found = np.vstack([improvement.prospects(), found])
        X = np.vstack([runnable(self._domain, found)[: JOINT - even], self.nodes[0][:even]])
        return np.asarray(X[self.fitted.chances[TARGET](X) >= 1 / 2])

    @cached_property
    def spreads(self) -> Array:
        """Each objective's standard deviation over the domain."""
        mean, variance = self.quantity.moments(self.nodes[0], np.arange(self.goal.objectives), noise=False)
        spread = np.sqrt(defined_mean(np.square(mean - defined_mean(mean)) + variance))
        return np.where(spread > 0, spread, 1)

    @cached_property
    def draws(self) -> tuple[Array, Array]:
        """Of the objectives (draws, ·, objectives), at the front and at its rivals.

        A rival's are +∞ in a draw that does not allow it.
        """
        count, (X, Y) = self.goal.objectives, (each[self.front] for each in self.terms.quantity.runs)
        drawn = self.quantity.sample(np.vstack([X, self.doubtful]), DRAWS, self._rng("draws"))
        front, rivals = np.where(self.modelled, drawn[:, : len(X)], Y), drawn[:, len(X) :]
        allowed = (rivals[..., count:] >= 0).all(axis=2) & np.isfinite(rivals).all(axis=2)
        return np.where(np.isnan(front), Y, front)[..., :count], np.where(
            np.expand_dims(allowed, 2), rivals[..., :count], np.inf
        )

    @cached_property
    def error(self) -> float:
        """By how many spreads a point may beat the front on all objectives. One while none is known."""
        if self.blind or not len(self.front):
            return 1.0
        leads = [
            lead(rivals / self.spreads, front / self.spreads).max(initial=0)
            for front, rivals in zip(*self.draws, strict=True)
        ]
        return float(np.quantile(leads, 1 - TAIL))


def _has_noise(part: FittedOutput) -> bool:
    if part.noise_is_real is not None:
        return part.noise_is_real
    X, Y = part.results.target
    spread = defined_mean(np.square(Y - defined_mean(Y)).ravel())
    return bool(np.median(moments(part.raw, X)[2]) > _CLEAR_NOISE**2 * spread > 0)
