"""The uncertainty of a jump's place, which a process on one fitted surface cannot show."""

from __future__ import annotations

import numpy as np

from doe_engine.gp.arrays import Mask
from doe_engine.gp.planes import moved_to
from doe_engine.gp.warps import SHAPE, Step
from doe_engine.plugin import TARGET, Array, Belief, Posterior
from doe_engine.plugin.compose import AmendedBelief
from doe_engine.plugin.derived import predict
from doe_plugins.surrogates.fronts.sides import consistent_draws, monomials
from doe_plugins.surrogates.fronts.structure import Part, Structure

_DRAWS = 64
_OUTSIDE = 0.97  # How far across a step, from −1 to 1, its edges lie.
_THIN = 0.004
_NEAR = 0.1  # Probes within this of a surface tell its area and the jump's height.
_MOST_TERMS = 20  # Beyond this many, a freer surface gains only powers of single inputs.
_FREER_SHARE = 0.2
_ROOT_WEIGHTS = np.sqrt(np.repeat([1 - _FREER_SHARE, _FREER_SHARE], _DRAWS) / _DRAWS)


def jumps(structure: Structure, X: Array) -> list[Part]:
    """The steps that part the runs, with none inside them or, if very thin, too few to fix their place."""

    def is_jump(part: Part) -> bool:
        inside, allowed = _inside(part, X), len(part.theta) - SHAPE if _is_thin(part) else 0
        return bool(inside.sum() <= allowed and len(np.unique(np.sign(part.level(X[~inside])))) == 2)

    return list(filter(is_jump, structure.of("step")))


def _is_thin(part: Part) -> bool:
    return bool(np.exp(-part.theta[1]) < _THIN)


def _inside(part: Part, X: Array) -> Mask:
    """Which points lie within a step.

    The tails of a thin one do not count. They fit a response that steepens towards a jump, as at a fold, and
    say little of where the jump is.
    """
    assert part.surface
    if _is_thin(part):
        across = np.tanh(part.level(X) * np.exp(part.theta[1]))
    else:
        across = Step(part.surface)(part.theta, X)[:, 0] / np.exp(part.theta[0])
    inside: Mask = np.abs(across) < _OUTSIDE
    return inside


def variances_with_jumps(posterior: Posterior, parts: list[Part], X: Array, probes: Array) -> Array:
    """The variance at the probes, with that of the jumps' places spread evenly over them.

    Few probes lie where a jump may be. So its share of the cube is the probes' density at the surface, times
    how far the consistent surfaces stray from it.
    """
    clear = ~np.any([_inside(part, probes) for part in parts], axis=0)
    mean, variances = predict(posterior, probes)
    for part in parts:
        assert part.surface
        level, draws = part.level(probes), consistent_draws(part.surface, part.theta[SHAPE:], X, _DRAWS // 2)
        straying = (draws @ part.surface.features(probes)[1].T).std(axis=0)
        near = np.abs(level) < _NEAR
        if len(np.unique(level[near] > 0)) == 2:
            height = mean[near & (level > 0)].mean() - mean[near & (level <= 0)].mean()
            variances += height**2 * np.mean(near * straying) / (2 * _NEAR * np.sqrt(np.pi))
    return variances[clear] if clear.any() else variances


def with_jumps(posterior: Posterior, structure: Structure, X: Array) -> Posterior:
    for part in jumps(structure, X):
        posterior = Jump(posterior, part, X)
    return posterior


def freer(part: Part, dim: int) -> Part:
    """The same front, with terms of one degree more at zero."""
    assert part.surface
    surface = part.surface
    inputs = sorted({axis for term in surface.terms for axis in term} or set(range(dim)) - {surface.pivot})
    terms = monomials(inputs, surface.degree + 1)
    if len(terms) > _MOST_TERMS:
        terms = [term for term in terms if len(set(term)) == 1]
    return part.with_terms(sorted({*surface.terms, *terms}))


class Jump:
    """A posterior averaged over the surfaces that leave every run on its side of a jump.

    Where they disagree, the response is the mean of one side or the other's, so a run there halves them.

    A few close pairs of runs pin a polynomial down, but not the true surface between them. So surfaces of one
    degree more count towards the variance, which sends runs there.
    """

    def __init__(self, base: Posterior, part: Part, X: Array) -> None:
        self._base, self._level = base, part.level
        self._draws = [
            (front.surface, consistent_draws(front.surface, front.theta[SHAPE:], X, _DRAWS))
            for front in (part, freer(part, X.shape[1]))
            if front.surface
        ]
        gaps = np.abs(self._level(X))
        self._clearance, self._outside = gaps.min(), gaps[~_inside(part, X)].min()
        self.leave_one_out = base.leave_one_out

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        level, clearance = self._level(X), self._clearance
        above = np.concatenate([surface.level(draws.T, X).T > 0 for surface, draws in self._draws])
        # Within the fitted step the process takes values of neither side, so it is read just outside.
        inside, clear = np.abs(level) < clearance, X.copy()
        if inside.any():
            clear[inside] = moved_to(self._level, X[inside], np.copysign(clearance, level[inside]))
        belief = self._base.at(clear)
        mean, deviations = belief.mean.copy(), np.zeros(above.shape)
        if (unsure := np.any(above != (level > 0), axis=0)).any():
            side, above = np.where(level[unsure] > 0, 1, -1), above[:, unsure]
            across = moved_to(self._level, X[unsure], -side * self._outside)
            rise, share = side * (mean[unsure] - self._base.at(across).mean), above[:_DRAWS].mean(axis=0)
            mean[unsure] += (share - (side > 0)) * rise
            deviations[:, unsure] = _ROOT_WEIGHTS[:, None] * (above - share) * rise
        return AmendedBelief(belief, mean, deviations)
