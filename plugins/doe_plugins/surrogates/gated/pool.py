"""One process over the runs of all sources, and its posterior.

Where two sources agree both are probably right, and where one breaks away from a smooth response it is wrong.
So the many cheap runs place the gates, and the few target runs need only say which side is which.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doe_engine.gp.arrays import Indices
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.places import locate
from doe_engine.gp.process import Process
from doe_engine.plugin import TARGET, Array, Belief, Data, Parameters
from doe_plugins.surrogates.gated.kernel import PooledKernel
from doe_plugins.surrogates.sources.separate import spread

MOST_RUNS = 1500
"""Cheap runs that the posterior is conditioned on."""


@dataclass(frozen=True)
class Pool:
    """The runs of the target and of some cheap sources, each in the target's units."""

    data: Data
    sources: Sequence[int]
    """The target first."""
    expected: Sequence[float]
    """What each source is multiplied by."""

    @classmethod
    def of(cls, data: Data, learnt: Parameters) -> Pool:
        return cls(data, learnt["sources"], learnt["expected"])

    @property
    def dim(self) -> int:
        return int(self.data[TARGET].X.shape[1])

    @cached_property
    def _orders(self) -> list[Indices]:
        """Each source's rows in the order they are kept: those at the target's places, then at random."""
        orders = []
        for X, _ in (self.data[j] for j in self.sources):
            shuffled = np.argsort(np.random.default_rng(0).random(len(X)))
            orders.append(shuffled[np.argsort(locate(X[shuffled], self.data[TARGET].X) < 0, kind="stable")])
        return orders

    def quota(self, total: int) -> int:
        """The most runs of each cheap source that keep their number within `total`."""
        sizes = np.sort([len(self.data[j].y) for j in self.sources[1:]])
        return int(np.max((total - np.cumsum(sizes) + sizes) // np.arange(len(sizes), 0, -1)))

    def stacked(self, target: int | None, cheap: int) -> tuple[Array, Array]:
        """Up to so many runs of the target and of each cheap source, with the source as a last column."""
        points, results = [], []
        for at, (j, order) in enumerate(zip(self.sources, self._orders, strict=True)):
            (X, y), rows = self.data[j], np.sort(order[: target if j == TARGET else cheap])
            points.append(np.column_stack([X[rows], np.full(len(rows), at)]))
            results.append((y[rows] - y.mean()) * self.expected[at])
        return np.concatenate(points), np.concatenate(results)

    def kernel(self, profile: str) -> PooledKernel:
        return PooledKernel(self.dim, len(self.sources), profile, len(self.data[TARGET].y))

    def process(self, profile: str) -> Process:
        return Process(self.kernel(profile), lambda X: 1.0 * (X[:, -1:] == np.arange(len(self.sources))))

    def odds(self, theta: Array, variance: float, X: Array, doubts: Array) -> Array:
        """Each cheap source's squared signal over its squared error, given its variance (m, cheap) at X."""
        kernel, scales = self.kernel("gaussian"), np.square(self.expected[1:])
        signals = np.minimum(np.square(theta[kernel.ratios_at]), 1) * spread(self.data[TARGET].y) ** 2
        return np.asarray(signals / (variance * kernel.errors(theta, X) + scales * doubts))


class Pooled:
    """The posterior of every source in a pool."""

    def __init__(self, pool: Pool, learnt: Parameters) -> None:
        self.pool, self._theta = pool, np.array(learnt["theta"])
        quota = pool.quota(MOST_RUNS)
        self.kriging = Kriging(pool.process(learnt["profile"]), self._theta, *pool.stacked(None, quota))
        self.open = [j for j in pool.sources if j == TARGET or len(pool.data[j].y) <= quota]
        """The sources whose every run it takes in."""
        self._noises = np.append(0, np.exp(self._theta[pool.kernel(learnt["profile"]).noises_at]))

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        pool, at = self.pool, self.pool.sources.index(source)
        belief = self.kriging.at(np.column_stack([X, np.full(len(X), at)]))
        noise = self.kriging.variance * self._noises[at]
        return _Belief(belief, float(pool.data[source].y.mean()), 1 / pool.expected[at], noise)

    def leave_one_out(self) -> tuple[Array, Array]:
        """Every source's run at the place is left out, since new points have none.

        For such a group g the residuals are (P_gg)⁻¹α_g. P loses what θ's columns Kⱼα explain.
        """
        kriging, likelihood = self.kriging, self.kriging.likelihood
        points, source = kriging.X[:, :-1], kriging.X[:, -1]
        tangents = kriging.process.gram(self._theta, kriging.X).jvp(likelihood.alpha)
        influence = likelihood.whiten(tangents * kriging.process.prior.spread) / np.sqrt(likelihood.variance)
        directions, strengths, _ = np.linalg.svd(influence, full_matrices=False)
        basis = np.column_stack([likelihood.trend_basis, directions * strengths / np.sqrt(1 + strengths**2)])
        targets = np.flatnonzero(source == TARGET)
        partners = [targets]
        for at in range(1, len(self.pool.sources)):
            rows = np.flatnonzero(source == at)
            partners.append(np.append(rows, -1)[locate(points[targets], points[rows])])
        residual, variance = np.empty((2, len(targets)))
        for run, group in enumerate(np.transpose(partners)):
            white = likelihood.whitener[:, group[group >= 0]]
            whole, explained = white.T @ white, basis.T @ white
            row = np.linalg.inv(whole - (1 - 1e-10) * explained.T @ explained)[0]
            residual[run], variance[run] = row @ likelihood.alpha[group[group >= 0]], abs(row[0])
        return residual, kriging.variance * variance


@dataclass(frozen=True)
class _Belief:
    """A pooled belief in its source's own units."""

    base: Belief
    centre: float
    unit: float
    own_noise: float

    @property
    def mean(self) -> Array:
        return self.centre + self.unit * self.base.mean

    @property
    def variance(self) -> Array:
        return self.unit**2 * self.base.variance

    @property
    def noise(self) -> Array:
        return self.unit**2 * (self.base.noise + self.own_noise)

    def covariance(self, other: _Belief, /) -> Array:
        return self.unit * other.unit * self.base.covariance(other.base)
