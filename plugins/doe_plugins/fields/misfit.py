"""The error that a model of a field keeps even at its own runs, as one more latent.

Formulas and joint samples see only what the latents carry. Without this one, a formula would be certain
beside a run and still miss there, and the calibration would widen it everywhere to make up for that.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doe_engine.plugin import TARGET, Array, Belief, FieldBelief, FieldPosterior, Findings
from doe_engine.plugin.derived import findings
from doe_engine.plugin.fields import ALL, Entries


def with_misfit(field: FieldPosterior, variance: Array) -> FieldPosterior:
    """With a variance (v,) added to each entry's. It is NaN for an entry that cannot be predicted."""
    return _Misfit(field, variance) if variance.any() else field


class _Misfit:
    """The entries err together, which is the cautious choice for a sum of them."""

    def __init__(self, field: FieldPosterior, variance: Array) -> None:
        self._field, self._variance = field, variance
        self.latents = [*field.latents, Constant()]

    def given(self, X: Array, mean: Array, variance: Array, entries: Entries = ALL, /) -> FieldBelief:
        belief = self._field.given(X, mean[:, :-1], variance[:, :-1], entries)
        return _MisfitBelief(belief, np.sqrt(self._variance[entries]), mean[:, -1:], variance[:, -1:])

    def leave_one_out(self) -> tuple[Array, Array]:
        residuals, variances = self._field.leave_one_out()
        return residuals, variances + self._variance

    def findings(self) -> Findings:
        return findings(self._field)


@dataclass(frozen=True)
class _MisfitBelief:
    base: FieldBelief
    loading: Array
    latent_mean: Array
    latent_variance: Array

    @cached_property
    def mean(self) -> Array:
        return self.base.mean + self.latent_mean * self.loading

    @cached_property
    def variance(self) -> Array:
        return self.base.variance + self.latent_variance * self.loading**2

    def values(self, latents: Array, /) -> Array:
        return self.base.values(latents[..., :-1]) + latents[..., -1:] * self.loading


class Constant:
    """A standard normal number that is the same everywhere. Only the target's runs tell of it."""

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        return _ConstantBelief(np.zeros(len(X)), np.full(len(X), float(source == TARGET)))

    def leave_one_out(self) -> tuple[Array, Array]:
        raise NotImplementedError("The residuals come from the other latents.")


@dataclass(frozen=True)
class _ConstantBelief:
    mean: Array
    variance: Array

    @property
    def noise(self) -> Array:
        return np.full(len(self.mean), np.finfo(float).eps)

    def covariance(self, other: _ConstantBelief, /) -> Array:
        return np.outer(self.variance, other.variance)
