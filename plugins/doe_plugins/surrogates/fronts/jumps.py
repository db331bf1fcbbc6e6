"""The uncertainty of a jump's place, which a process on one fitted surface cannot show."""

from __future__ import annotations

import numpy as np

from doe_engine.gp.arrays import Mask
from doe_engine.gp.planes import moved_to
from doe_engine.gp.warps import Step
from doe_engine.plugin import TARGET, Array, Belief, Posterior
from doe_engine.plugin.compose import AmendedBelief, Wrapper
from doe_plugins.surrogates.fronts.parts import Part
from doe_plugins.surrogates.fronts.sides import consistent_draws, monomials
from doe_plugins.surrogates.fronts.structure import Structure

_DRAWS = 64  # Surfaces of each degree, which give a side's probability within 0.06.
_OUTSIDE = 0.97  # How far across a step, from −1 to 1, its edges lie.
THIN = 0.004
"""No even design of a few hundred runs resolves a thinner step."""
_MOST_TERMS = 20  # Beyond this many, a freer surface gains only powers of single inputs.
_FREER_SHARE = 0.2  # The probability that a surface needs one degree more than the runs have shown.
_ROOT_WEIGHTS = np.sqrt(np.repeat([1 - _FREER_SHARE, _FREER_SHARE], _DRAWS) / _DRAWS)


def jumps(structure: Structure, X: Array) -> list[Part]:
    """The steps that part the runs, with none inside them or, if very thin, too few to fix their place."""

    def is_jump(part: Part) -> bool:
        inside, allowed = _inside(part, X), len(part["surface"]) if is_thin(part) else 0
        return bool(inside.sum() <= allowed and len(np.unique(np.sign(part.level(X[~inside])))) == 2)

    return list(filter(is_jump, structure.of("step")))


def is_thin(part: Part) -> bool:
    return part.width < THIN


def _inside(part: Part, X: Array) -> Mask:
    """Which points lie within a step.

    The tails of a thin one do not count. They fit a response that steepens towards a jump, as at a fold, and
    say little of where the jump is.
    """
    assert part.surface
    step = Step(part.surface)
    if is_thin(part):
        across = np.tanh(part.level(X) / part.width)
    else:
        across = step(step.prior.theta(**part.but(log_rate=0).values), X)[:, 0]
    inside: Mask = np.abs(across) < _OUTSIDE
    return inside


def freer(part: Part, dim: int) -> Part:
    """The same front, with terms of one degree more at zero."""
    assert part.surface
    surface = part.surface
    inputs = sorted({axis for term in surface.terms for axis in term} or set(range(dim)) - {surface.pivot})
    terms = monomials(inputs, surface.degree + 1)
    if len(terms) > _MOST_TERMS:
        terms = [term for term in terms if len(set(term)) == 1]
    return part.with_terms(sorted({*surface.terms, *terms}))


class Jump(Wrapper):
    """A posterior averaged over the surfaces that leave every run on its side of a jump.

    Where they disagree, the response is the mean of one side or the other's, so a run there halves them.

    A few close pairs of runs pin a polynomial down, but not the true surface between them. So surfaces of one
    degree more count towards the variance, which sends runs there.
    """

    def __init__(self, base: Posterior, part: Part, X: Array) -> None:
        super().__init__(base)
        self._level = part.level
        self._draws = [
            (front.surface, consistent_draws(front.surface, front["surface"], X, _DRAWS))
            for front in (part, freer(part, X.shape[1]))
            if front.surface
        ]
        gaps = np.abs(self._level(X))
        self._clearance, self._outside = gaps.min(), gaps[~_inside(part, X)].min()

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        level, clearance = self._level(X), self._clearance
        above = np.concatenate([surface.level(draws.T, X).T > 0 for surface, draws in self._draws])
        # Within the fitted step the process takes values of neither side, so it is read just outside.
        inside, clear = np.abs(level) < clearance, X.copy()
        if inside.any():
            clear[inside] = moved_to(self._level, X[inside], np.copysign(clearance, level[inside]))
        belief = self.base.at(clear)
        mean, deviations = belief.mean.copy(), np.zeros(above.shape)
        if (unsure := np.any(above != (level > 0), axis=0)).any():
            side, above = np.where(level[unsure] > 0, 1, -1), above[:, unsure]
            across = moved_to(self._level, X[unsure], -side * self._outside)
            rise, share = side * (mean[unsure] - self.base.at(across).mean), above[:_DRAWS].mean(axis=0)
            mean[unsure] += (share - (side > 0)) * rise
            deviations[:, unsure] = _ROOT_WEIGHTS[:, None] * (above - share) * rise
        return AmendedBelief(belief, mean, deviations)
