"""Averaging posteriors, so that their disagreement counts as uncertainty."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from doe_engine.gp.arrays import Mask
from doe_engine.plugin.compose import Wrapper
from doe_engine.plugin.derived import predict, probes
from doe_engine.plugin.protocols import TARGET, Array, Belief, Posterior

_LEAST_WEIGHT = 0.03  # Of the heaviest member's. A lighter one is not worth the time that it takes.


def expected_error(posterior: Posterior, dim: int) -> float:
    """A model's root mean squared error, from its leave-one-out residuals and its own variance.

    Either alone can be fooled: the residuals by a model that goes wild between the runs, and the variance by
    one that is wrongly sure. So both count.
    """
    residuals, _ = posterior.leave_one_out()
    return float(np.sqrt((np.mean(residuals**2) + predict(posterior, probes(dim))[1].mean()) / 2))


def weigh(errors: ArrayLike) -> Array:
    """Weights in inverse proportion to the squared errors, which is best where errors are independent."""
    positive = np.maximum(errors, np.finfo(float).tiny)
    weights = (positive.min() / positive) ** 2
    weights[~(weights >= _LEAST_WEIGHT)] = 0
    total: Array = weights / weights.sum()
    return total


def leading_shares(weights: Array, alike: Mask) -> Array:
    """With which the heaviest of k `alike` members stands for their covariances, at a k-th of the cost.

    Under `weigh`, their squared errors have the weighted sum Σ wⱼeⱼ² = k w₁e₁².
    """
    leads = np.arange(len(weights)) == np.argmax(weights * alike)
    return np.asarray(weights * np.where(alike, leads * alike.sum(), 1))


class Ensemble(Wrapper):
    """The first two moments of a mixture of posteriors. Its findings and jumps are its heaviest member's.

    The members' own covariances count by their `shares`, which by default are the weights.
    """

    def __init__(self, members: Sequence[Posterior], weights: Array, shares: Array | None = None) -> None:
        super().__init__(members[int(np.argmax(weights))])
        self.members, self.weights = members, weights
        self.shares = weights if shares is None else shares

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        beliefs = [member.at(X, source) for member in self.members]
        return beliefs[0] if len(beliefs) == 1 else _MixedBelief(beliefs, self.weights, self.shares, source)

    def leave_one_out(self) -> tuple[Array, Array]:
        residuals, variances = np.stack([member.leave_one_out() for member in self.members], axis=1)
        residual = self.weights @ residuals
        return residual, self.weights @ (variances + (residuals - residual) ** 2)


class _MixedBelief:
    def __init__(self, members: Sequence[Belief], weights: Array, shares: Array, source: int) -> None:
        self.members, self._weights = members, weights
        self._shares = {at: shares[at] for at in np.flatnonzero(shares).tolist()}
        means = np.array([member.mean for member in members])
        self.mean: Array = weights @ means
        # Only the target's runs tell which member is right, so cheap ones get no credit for it.
        self.deviations: Array = np.sqrt(weights * (source == TARGET))[:, None] * (means - self.mean)

    @cached_property
    def variance(self) -> Array:
        own = sum(share * self.members[at].variance for at, share in self._shares.items())
        return np.asarray(own + np.einsum("km,km->m", self.deviations, self.deviations))

    @cached_property
    def noise(self) -> Array:
        noise: Array = self._weights @ [member.noise for member in self.members]
        return noise

    def covariance(self, other: _MixedBelief, /) -> Array:
        total = self.deviations.T @ other.deviations
        for at, share in self._shares.items():
            total += share * self.members[at].covariance(other.members[at])
        return total
