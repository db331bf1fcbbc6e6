"""The posterior of a link: the target and the cheap sources that it draws on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from doe_engine.gp.likelihood import solve_lower
from doe_engine.plugin import TARGET, Array, Belief, Parameters
from doe_plugins.surrogates.sources.link import Link, Regression
from doe_plugins.surrogates.sources.separate import Blank, spread

_MOST_ALLOWANCE = 10.0  # The factor by which a residual may grow because θ has seen its run.


class Transfer:
    """The posterior of the target and its donors.

    If `averaged`, it is the mean of the n models that each leave one target run out, at shared ρ and β.
    """

    def __init__(self, link: Link, learnt: Parameters, *, averaged: bool = False) -> None:
        self.link, self.averaged, self.theta = link, averaged, np.array(learnt["theta"])
        self.regression = Regression(link, learnt)
        self.likelihood = self.regression.likelihood(self.theta)
        count = len(link.runs.y)
        self.whitener = self.likelihood.whitener[:count, :count]
        self.runs = self._prior(link.runs.X, *link.seen)

    def _prior(self, X: Array, beliefs: Sequence[Belief], weights: Array, moves: Array) -> _Prior:
        regression, kernel = self.regression, self.link.process.kernel
        terms = {
            source: (np.outer(w, loading), belief)
            for source, belief, w, loading in zip(
                self.link.donors, beliefs, weights.T, regression.loadings, strict=True
            )
        }
        return _Prior(
            *regression.trend(beliefs, weights, moves), terms, kernel, kernel.embed(self.theta[:-1], X)
        )

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        if source == TARGET:
            prior, regression = self._prior(X, *self.link.see(X)), self.regression
            noise = np.exp(self.theta[-1]) + regression.jitter * prior.variance
            return _Belief(self, prior, regression.centre, regression.unit, noise * regression.unit**2)
        first = max((j for j in self.link.donors if j <= source), default=None)
        if first is None or (first != source and not isinstance(self.link.donors[first].posterior, Transfer)):
            return Blank(len(X))
        belief = self.link.donors[first].posterior.at(X, source - first)
        if isinstance(belief, Blank):
            return belief
        no_trend = np.zeros((len(X), len(self.likelihood.trend_factor)))
        prior = _Prior(belief.mean, no_trend, {first: (np.tile([1.0, 0.0], (len(X), 1)), belief)})
        return _Belief(self, prior, 0.0, 1.0, belief.noise)

    def leave_one_out(self) -> tuple[Array, Array]:
        """A cheap run at the same place is left out too, since new points have none."""
        likelihood, regression, X = self.likelihood, self.regression, self.link.runs.X
        tangents = regression.tangents(self.theta, likelihood) * self.link.process.prior.spread
        # Where one run alone sets δ's size, the first-order allowance for that grows without bound.
        precision = likelihood.precision_diagonal(tangents)[: len(X)]
        least = likelihood.precision_diagonal()[: len(X)] / _MOST_ALLOWANCE
        residual, variance = likelihood.alpha[: len(X)] / np.maximum(precision, least), 1 / precision
        for donor, (loadings, _) in zip(self.link.donors.values(), self.runs.terms.values(), strict=True):
            fall, rise = donor.held_out(X)
            residual, variance = residual + loadings[:, 0] * fall, variance + loadings[:, 0] ** 2 * rise
        return residual * regression.unit, variance * regression.unit**2

    def odds(self, X: Array) -> Array:
        """The odds (m, donors) of each donor against none: its signal over the error that it leaves."""
        terms = self._prior(X, *self.link.see(X)).terms.values()
        residual, variance = self.leave_one_out()
        # The runs that are best predicted tell most of δ, as the others may lie where a donor has none.
        error = np.average(np.square(residual / self.regression.unit), weights=1 / variance) + 1e-12
        error = error + sum(loadings[:, 0] ** 2 * belief.variance for loadings, belief in terms)
        signals = [
            loadings[:, 0] * spread(donor.runs.y)
            for donor, (loadings, _) in zip(self.link.donors.values(), terms, strict=True)
        ]
        sizes = np.abs(np.reshape(signals, (-1, len(X))))
        return np.asarray((sizes * sizes.sum(axis=0) / error).T)


@dataclass(frozen=True)
class _Prior:
    """A source at some points, before the target's runs are seen."""

    mean: Array
    trend: Array
    terms: Mapping[int, tuple[Array, Belief]]
    """For each donor that it draws on, the loadings (m, 2) and the donor's belief."""
    kernel: Any = None
    """δ's, for the target."""
    embedded: Any = None

    @cached_property
    def variance(self) -> Array:
        own = self.kernel.diagonal(self.embedded) if self.kernel else 0.0
        return np.asarray(own + sum(np.vecdot(a, a) * belief.variance for a, belief in self.terms.values()))

    def covariance(self, other: _Prior) -> Array:
        if self.kernel and other.kernel:
            total: Array = self.kernel.cross(self.embedded, other.embedded)
        else:
            total = np.zeros((len(self.mean), len(other.mean)))
        for source in self.terms.keys() & other.terms.keys():
            (a, mine), (b, theirs) = self.terms[source], other.terms[source]
            total += (a @ b.T) * mine.covariance(theirs)
        return total


class _Belief:
    """With k the prior covariance with the target's runs, Q = K⁻¹ and v = L⁻¹k, the weights are λ = Qk.

    Averaging takes Q diag(Q)⁻¹λ/n off them, which is u = L⁻¹diag(Q)⁻¹λ/n off v. With h what the weights miss
    of the trend, covariance = prior − v′v + u′u + h′h.
    """

    def __init__(self, transfer: Transfer, prior: _Prior, centre: float, unit: float, noise: Array) -> None:
        likelihood, whitener = transfer.likelihood, transfer.whitener
        self.prior, self.unit, self.noise, n = prior, unit, noise, len(whitener)
        self.explained = weights = whitener @ transfer.runs.covariance(prior)
        trend = solve_lower(likelihood.trend_factor, prior.trend.T)
        added = []
        if transfer.averaged:
            precision = np.einsum("li,li->i", whitener, whitener)
            added.append(whitener @ (whitener.T @ weights / precision[:, None]) / n)
            weights = weights - added[0]
        self.added = np.vstack([*added, trend - likelihood.trend_basis[:n].T @ weights])
        change = likelihood.trend_weights @ trend + likelihood.residual[:n] @ weights
        self.mean: Array = centre + unit * (prior.mean + change)

    @cached_property
    def variance(self) -> Array:
        change = np.square(self.added).sum(axis=0) - np.square(self.explained).sum(axis=0)
        return np.asarray(self.unit**2 * np.maximum(self.prior.variance + change, 0))

    def covariance(self, other: _Belief | Blank, /) -> Array:
        if isinstance(other, Blank):
            return other.covariance(self).T
        change = self.added.T @ other.added - self.explained.T @ other.explained
        return np.asarray(self.unit * other.unit * (self.prior.covariance(other.prior) + change))
