"""The uncertainty of a jump's place, which a process on one fitted surface cannot show."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doe_engine.gp.planes import slopes
from doe_engine.gp.warps import SHAPE, Step
from doe_engine.plugin import TARGET, Array, Belief, Posterior
from doe_plugins.surrogates.fronts.sides import consistent_draws
from doe_plugins.surrogates.fronts.structure import Part, Structure

_DRAWS = 64


def jumps(structure: Structure, X: Array) -> list[Part]:
    """The steps that part the runs, and are so thin that no run shows any of their inside."""

    def is_jump(part: Part) -> bool:
        assert part.surface
        z = Step(part.surface)(part.theta, X) / np.exp(part.theta[0])
        return bool(np.abs(z).min() > 0.997 and z.min() < 0 < z.max())

    return list(filter(is_jump, structure.of("step")))


def with_jumps(posterior: Posterior, structure: Structure, X: Array) -> Posterior:
    for part in jumps(structure, X):
        posterior = Jump(posterior, part, X)
    return posterior


class Jump:
    """A posterior averaged over the surfaces that leave every run on its side of a jump.

    Where they disagree, the response is the mean of one side or the other's, so a run there halves them.
    """

    def __init__(self, base: Posterior, part: Part, X: Array) -> None:
        assert part.surface
        self._base, self._surface, self._fitted = base, part.surface, part.theta[SHAPE:]
        self._draws = consistent_draws(part.surface, self._fitted, X, _DRAWS)
        self._clearance = np.abs(self._level(X)).min()
        self.leave_one_out = base.leave_one_out

    def _level(self, X: Array) -> Array:
        return self._surface.level(self._fitted, X)

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        belief, level = self._base.at(X), self._level(X)
        along, columns = self._surface.features(X)
        above = (along + self._draws @ columns.T > 0).astype(float)
        share = above.mean(axis=0)
        mean, deviations = belief.mean.copy(), np.zeros_like(above)
        unsure = (share != (level > 0)) | (np.abs(level) < self._clearance)
        if unsure.any():
            low, high = self._sides(X[unsure], level[unsure])
            mean[unsure] = low + share[unsure] * (high - low)
            deviations[:, unsure] = (above - share)[:, unsure] * (high - low) / np.sqrt(_DRAWS)
        return _JumpBelief(belief, mean, deviations)

    def _sides(self, X: Array, level: Array) -> Array:
        """The mean at the nearest places that are clear of the fitted surface, below it and above it."""
        normal = slopes(self._level, X)
        normal /= np.square(normal).sum(axis=1, keepdims=True) + 1e-12
        goals = np.stack([np.minimum(level, -self._clearance), np.maximum(level, self._clearance)])
        moved = np.concatenate([X, X])
        for _ in range(3):
            moved += (goals.ravel() - self._level(moved))[:, None] * np.concatenate([normal, normal])
        return self._base.at(np.clip(moved, -0.5, 1.5)).mean.reshape(2, -1)


@dataclass(frozen=True)
class _JumpBelief:
    base: Belief
    mean: Array
    deviations: Array

    @cached_property
    def variance(self) -> Array:
        return self.base.variance + np.einsum("km,km->m", self.deviations, self.deviations)

    @property
    def noise(self) -> Array:
        return self.base.noise

    def covariance(self, other: _JumpBelief, /) -> Array:
        return self.base.covariance(other.base) + self.deviations.T @ other.deviations
