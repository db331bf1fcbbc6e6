"""The moments of Z(x) = Σ πⱼ(x, ε) Zⱼ(x), for independent experts Zⱼ and a random shift ε."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doe_engine.plugin import TARGET, Array, Belief, Field, Posterior
from doe_engine.plugin.derived import jumps
from doe_plugins.surrogates.mixture.partition import Partition


@dataclass(frozen=True)
class Expert:
    source: int
    """The cheap source that it draws on, or the target if none."""
    posterior: Posterior
    residuals: Array
    """At each of the target's runs, as predicted without that run."""
    variances: Array


@dataclass(frozen=True)
class Experts:
    experts: Sequence[Expert]
    partition: Partition

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        if source == TARGET:
            memberships = self.partition.memberships(X)
            return _Belief({j: (memberships[j], e.posterior.at(X)) for j, e in enumerate(self.experts)})
        # Any expert can say of a source that is not its own that it teaches nothing.
        j = next((j for j, expert in enumerate(self.experts) if expert.source == source), 0)
        always = np.ones((len(X), len(self.partition.shifts)))
        return _Belief({j: (always, self.experts[j].posterior.at(X, source))})

    @property
    def jumps(self) -> Sequence[Field]:
        return [level for expert in self.experts for level in jumps(expert.posterior)]

    def leave_one_out(self) -> tuple[Array, Array]:
        chances = self.partition.held_out()
        residuals, variances = np.stack([(e.residuals, e.variances) for e in self.experts], axis=1)
        residual = np.sum(chances * residuals, axis=0)
        return residual, np.sum(chances * (variances + (residuals - residual) ** 2), axis=0)


class _Belief:
    """Covariance = Σⱼ E[πⱼ(x)πⱼ(x′)] cⱼ(x, x′) + Cov(m(x | ε), m(x′ | ε))."""

    def __init__(self, terms: Mapping[int, tuple[Array, Belief]]) -> None:
        self.terms = terms
        shifted = np.sum([shares * belief.mean[:, None] for shares, belief in terms.values()], axis=0)
        self.mean: Array = shifted.mean(axis=1)
        self.deviations: Array = shifted - self.mean[:, None]

    @cached_property
    def variance(self) -> Array:
        within = sum(np.mean(shares**2, axis=1) * belief.variance for shares, belief in self.terms.values())
        return np.asarray(within + np.mean(self.deviations**2, axis=1))

    @property
    def noise(self) -> Array:
        return np.asarray(sum(shares.mean(axis=1) * belief.noise for shares, belief in self.terms.values()))

    def covariance(self, other: _Belief, /) -> Array:
        total = self.deviations @ other.deviations.T
        for j in self.terms.keys() & other.terms.keys():
            (a, mine), (b, theirs) = self.terms[j], other.terms[j]
            total += (a @ b.T) * mine.covariance(theirs)
        return np.asarray(total / self.deviations.shape[1])
