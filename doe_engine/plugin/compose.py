"""Posteriors made from other posteriors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.linalg import lapack

from doe_engine.gp.arrays import Indices
from doe_engine.gp.likelihood import solve_lower
from doe_engine.plugin.derived import findings, jumps
from doe_engine.plugin.protocols import TARGET, Array, Belief, Field, Findings, Posterior


class Wrapper:
    """A posterior that is its base in all that a subclass does not change."""

    def __init__(self, base: Posterior) -> None:
        self.base = base

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        return self.base.at(X, source)

    def leave_one_out(self) -> tuple[Array, Array]:
        return self.base.leave_one_out()

    def findings(self) -> Findings:
        return findings(self.base)

    @property
    def jumps(self) -> Sequence[Field]:
        return jumps(self.base)


class Described(Wrapper):
    """A posterior with something to tell its user, and with any further surfaces that it jumps across."""

    def __init__(
        self, base: Posterior, findings: Callable[[], Findings], jumps: Sequence[Field] = ()
    ) -> None:
        super().__init__(base)
        self._findings, self._jumps = cache(findings), jumps

    def findings(self) -> Findings:
        return self._findings()

    @property
    def jumps(self) -> Sequence[Field]:
        return self._jumps or super().jumps


class Rescaled(Wrapper):
    """(Z − shift)/unit, with its uncertainty multiplied by `widening`. The noise is not widened."""

    def __init__(self, base: Posterior, widening: float = 1.0, shift: float = 0.0, unit: float = 1.0) -> None:
        super().__init__(base)
        self.widening, self._shift, self._unit = widening, shift, unit

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        belief, unit = self.base.at(X, source), self._unit
        return ScaledBelief(belief, (belief.mean - self._shift) / unit, self.widening / unit, 1 / unit)

    def leave_one_out(self) -> tuple[Array, Array]:
        residual, variance = self.base.leave_one_out()
        return residual / self._unit, variance / self._unit**2


@dataclass(frozen=True)
class ScaledBelief:
    """A belief with a new mean, whose deviation is multiplied by a number or by one for each point."""

    base: Belief
    mean: Array
    factor: Array | float
    noise_factor: Array | float | None = None
    """By default the same."""

    @property
    def variance(self) -> Array:
        return self.base.variance * self.factor**2

    @property
    def noise(self) -> Array:
        return self.base.noise * (self.factor if self.noise_factor is None else self.noise_factor) ** 2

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


class Conditioned(Wrapper):
    """A posterior that also knows that runs will be made at X (k, d) by `sources` (k,).

    Their results are unknown, so the mean stays. The covariance loses c(·, X) (c(X, X) + noise)⁻¹ c(X, ·).
    """

    def __init__(self, base: Posterior, X: Array, sources: Indices) -> None:
        super().__init__(base)
        self._runs = [base.at(X[sources == source], int(source)) for source in np.unique(sources)]
        joint = np.block([[a.covariance(b) for b in self._runs] for a in self._runs])
        noise = np.concatenate([run.noise for run in self._runs])
        self._unit = np.sqrt(np.abs(joint.diagonal()) + noise)[:, None]
        # Pivoting drops the runs that the others make redundant, on which a plain factorisation would fail.
        correlation = (joint + np.diag(noise)) / self._unit / self._unit.T
        factor, order, rank, _ = lapack.dpstrf(correlation, lower=True, tol=1e-6)
        self._factor, self._kept = np.asfortranarray(factor[:rank, :rank]), order[:rank] - 1

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        belief = self.base.at(X, source)
        links = np.concatenate([run.covariance(belief) for run in self._runs]) / self._unit
        return _ConditionedBelief(belief, solve_lower(self._factor, links[self._kept]))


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
