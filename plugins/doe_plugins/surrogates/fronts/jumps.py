"""The uncertainty of a jump's place, which a process on one fitted surface cannot show."""

from __future__ import annotations

import numpy as np

from doe_engine.gp.planes import unit_rise
from doe_engine.gp.warps import SHAPE, Step
from doe_engine.plugin import TARGET, Array, Belief, Posterior
from doe_engine.plugin.compose import AmendedBelief
from doe_plugins.surrogates.fronts.sides import consistent_draws
from doe_plugins.surrogates.fronts.structure import Part, Structure

_DRAWS = 64
_OUTSIDE = 0.97
_THIN = 0.004


def jumps(structure: Structure, X: Array) -> list[Part]:
    """The steps that part the runs, with none inside them or, if very thin, too few to fix their place."""

    def is_jump(part: Part) -> bool:
        z = _crossing(part, X)
        allowed = len(part.theta) - SHAPE if np.exp(-part.theta[1]) < _THIN else 0
        return bool(np.sum(np.abs(z) < _OUTSIDE) <= allowed and z.min() < -_OUTSIDE and z.max() > _OUTSIDE)

    return list(filter(is_jump, structure.of("step")))


def _crossing(part: Part, X: Array) -> Array:
    """How far across a step each point lies, from −1 to 1."""
    assert part.surface
    return Step(part.surface)(part.theta, X)[:, 0] / float(np.exp(part.theta[0]))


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
        gaps = np.abs(self._level(X))
        self._clearance, self._outside = gaps.min(), gaps[np.abs(_crossing(part, X)) >= _OUTSIDE].min()
        self.leave_one_out = base.leave_one_out

    def _level(self, X: Array) -> Array:
        return self._surface.level(self._fitted, X)

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        level, clearance = self._level(X), self._clearance
        along, columns = self._surface.features(X)
        above = (along + self._draws @ columns.T > 0).astype(float)
        share = above.mean(axis=0)
        # Within the fitted step the process takes values of neither side, so it is read just outside.
        inside, clear = np.abs(level) < clearance, X.copy()
        if inside.any():
            clear[inside] = self._moved(X[inside], np.copysign(clearance, level[inside]))
        belief = self._base.at(clear)
        mean, deviations = belief.mean.copy(), np.zeros_like(above)
        if (unsure := share != (level > 0)).any():
            across = self._moved(X[unsure], np.where(level[unsure] > 0, -self._outside, self._outside))
            rise = (self._base.at(across).mean - mean[unsure]) * np.where(level[unsure] > 0, -1, 1)
            mean[unsure] += (share - (level > 0))[unsure] * rise
            deviations[:, unsure] = (above - share)[:, unsure] * rise / np.sqrt(_DRAWS)
        return AmendedBelief(belief, mean, deviations)

    def _moved(self, X: Array, goals: Array) -> Array:
        """The nearest points with these levels."""
        rise = unit_rise(self._level, X)
        for _ in range(3):
            X = np.clip(X + (goals - self._level(X))[:, None] * rise, -0.5, 1.5)
        return X
