"""Posteriors made from other posteriors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from doe_engine.gp.arrays import Indices
from doe_engine.gp.likelihood import solve_lower
from doe_engine.plugin.derived import findings
from doe_engine.plugin.protocols import TARGET, Array, Belief, Field, Findings, Posterior


@dataclass(frozen=True)
class Described:
    """A posterior with something to tell its user, and the surfaces that its mean jumps across."""

    base: Posterior
    findings: Callable[[], Findings]
    jumps: Sequence[Field] = ()

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        return self.base.at(X, source)

    def leave_one_out(self) -> tuple[Array, Array]:
        return self.base.leave_one_out()


@dataclass(frozen=True)
class Rescaled:
    """(Z − shift)/unit, with its uncertainty multiplied by `widening`."""

    base: Posterior
    widening: float = 1.0
    shift: float = 0.0
    unit: float = 1.0

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        belief = self.base.at(X, source)
        return ScaledBelief(belief, (belief.mean - self.shift) / self.unit, self.widening / self.unit)

    def leave_one_out(self) -> tuple[Array, Array]:
        residual, variance = self.base.leave_one_out()
        return residual / self.unit, variance * (self.widening / self.unit) ** 2

    def findings(self) -> Findings:
        return findings(self.base)


@dataclass(frozen=True)
class ScaledBelief:
    """A belief with a new mean, whose deviation is multiplied by a number or by one for each point."""

    base: Belief
    mean: Array
    factor: Array | float

    @property
    def variance(self) -> Array:
        return self.base.variance * self.factor**2

    @property
    def noise(self) -> Array:
        return self.base.noise * self.factor**2

    def covariance(self, other: ScaledBelief, /) -> Array:
        return np.asarray(
            self.base.covariance(other.base) * (np.reshape(self.factor, (-1, 1)) * other.factor)
        )


@dataclass(frozen=True)
class AmendedBelief:
    """A belief with a new mean, whose covariance gains D′D from `deviations` D (k, m)."""

    base: Belief
    mean: Array
    deviations: Array

    @cached_property
    def variance(self) -> Array:
        return np.asarray(self.base.variance + np.einsum("km,km->m", self.deviations, self.deviations))

    @property
    def noise(self) -> Array:
        return self.base.noise

    def covariance(self, other: AmendedBelief, /) -> Array:
        return self.base.covariance(other.base) + self.deviations.T @ other.deviations


@dataclass(frozen=True)
class Blend:
    """The first two moments of a mixture of posteriors, so that their disagreement counts as uncertainty."""

    parts: Sequence[Posterior]
    weights: Array

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        beliefs = [part.at(X, source) for part in self.parts]
        return beliefs[0] if len(beliefs) == 1 else _BlendedBelief(beliefs, self.weights, source)

    def leave_one_out(self) -> tuple[Array, Array]:
        residuals, variances = np.stack([part.leave_one_out() for part in self.parts], axis=1)
        residual = self.weights @ residuals
        return residual, self.weights @ (variances + (residuals - residual) ** 2)


class _BlendedBelief:
    def __init__(self, parts: Sequence[Belief], weights: Array, source: int) -> None:
        self.parts, self._weights = parts, weights
        means = np.array([part.mean for part in parts])
        self.mean: Array = weights @ means
        # Only the target's runs tell which part is right, so cheap ones get no credit for it.
        self.deviations: Array = np.sqrt(weights * (source == TARGET))[:, None] * (means - self.mean)

    @cached_property
    def variance(self) -> Array:
        variance: Array = self._weights @ [part.variance for part in self.parts]
        return np.asarray(variance + np.einsum("km,km->m", self.deviations, self.deviations))

    @property
    def noise(self) -> Array:
        noise: Array = self._weights @ [part.noise for part in self.parts]
        return noise

    def covariance(self, other: _BlendedBelief, /) -> Array:
        total = self.deviations.T @ other.deviations
        for weight, mine, theirs in zip(self._weights, self.parts, other.parts, strict=True):
            total += weight * mine.covariance(theirs)
        return total


class Conditioned:
    """A posterior that also knows that runs will be made at X (k, d) by `sources` (k,).

    Their results are unknown, so the mean stays. The covariance loses c(·, X) (c(X, X) + noise)⁻¹ c(X, ·).
    """

    def __init__(self, base: Posterior, X: Array, sources: Indices) -> None:
        self._base = base
        self._runs = [base.at(X[sources == source], int(source)) for source in np.unique(sources)]
        joint = np.block([[a.covariance(b) for b in self._runs] for a in self._runs])
        noise = np.concatenate([run.noise for run in self._runs])
        self._unit = np.sqrt(np.abs(joint.diagonal()) + noise)[:, None]
        # Pivoting drops the runs that the others make redundant, on which a plain factorisation would fail.
        correlation = (joint + np.diag(noise)) / self._unit / self._unit.T
        factor, order, rank, _ = lapack.dpstrf(correlation, lower=True, tol=1e-6)
        self._factor, self._kept = np.asfortranarray(factor[:rank, :rank]), order[:rank] - 1

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        belief = self._base.at(X, source)
        links = np.concatenate([run.covariance(belief) for run in self._runs]) / self._unit
        return _ConditionedBelief(belief, solve_lower(self._factor, links[self._kept]))

    def leave_one_out(self) -> tuple[Array, Array]:
        return self._base.leave_one_out()


def conditioned(base: Posterior, X: Array, sources: Indices) -> Posterior:
    """`base`, knowing of these runs, of which there may be none."""
    return Conditioned(base, X, sources) if len(X) else base


@dataclass(frozen=True)
class _ConditionedBelief:
    base: Belief
    explained: Array

    @property
    def mean(self) -> Array:
        return self.base.mean

    @property
    def variance(self) -> Array:
        return np.asarray(
            np.maximum(self.base.variance - np.einsum("km,km->m", self.explained, self.explained), 0)
        )

    @property
    def noise(self) -> Array:
        return self.base.noise

    def covariance(self, other: _ConditionedBelief, /) -> Array:
        return self.base.covariance(other.base) - self.explained.T @ other.explained
