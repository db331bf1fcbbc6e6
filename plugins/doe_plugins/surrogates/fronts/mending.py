"""Moving a jump so that each run lies on its own side. One that does not would ruin the whole fit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from doe_engine.gp.kriging import Kriging
from doe_engine.gp.planes import moved_to
from doe_engine.gp.warps import Term
from doe_engine.plugin import Array
from doe_plugins.surrogates.fronts.jumps import freer, jumps
from doe_plugins.surrogates.fronts.sides import separate_all, with_divisors
from doe_plugins.surrogates.fronts.structure import Part, Structure

_SHARPNESS = 15.0  # A new jump's nearest run is so many widths away, and its tails are as short.
_DOUBTED = (0.3, 0.6)  # Shares of the runs, the nearest to the jump, whose sides may be wrong.
_MOST_RUNS = 200  # That sides are predicted from, and that surfaces are compared on.


def parting(part: Part, X: Array, sides: Array, forms: Iterable[list[Term]]) -> Part | None:
    """A step made a true jump between runs of `sides` ±1, on the first of these polynomials that can be."""
    for terms in forms:
        if found := separate_all(X, sides, terms):
            margins = sides * found[0].level(found[1], X)
            if margins.min() > 0 or margins.max() < 0:
                shape = [part.theta[0], np.log(_SHARPNESS / np.abs(margins).min()), np.log(_SHARPNESS)]
                return Part("step", np.append(shape, found[1]), found[0])
    return None


def mended(structure: Structure, fitted_runs: int, X: Array, y: Array) -> Structure:
    """The structure, with its jumps moved if the runs that came after its fit call for that."""
    for part in jumps(structure, X[:fitted_runs]) if fitted_runs < len(y) else ():
        if others := [structure.edited([part], moved) for moved in _replacements(structure, part, X, y)]:
            near = np.argsort(np.abs(part.level(X)))[:_MOST_RUNS]
            structure = min([structure, *others], key=lambda s: s.process.value(s.theta, X[near], y[near]))
    return structure


def _replacements(structure: Structure, part: Part, X: Array, y: Array) -> Iterator[Part]:
    """The far runs predict both sides of the jump at each near one, whose result then tells its side."""
    level = part.level(X)
    reach = _SHARPNESS * np.exp(-part.theta[1])
    # A run within the step's reach is on no side yet.
    order, known = np.argsort(np.abs(level)), np.sign(level) * (np.abs(level) > reach / 3)
    for share in _DOUBTED:
        near, far = np.split(order, [max(1, int(share * len(y)))])
        far = far[:: 1 + len(far) // _MOST_RUNS]
        kriging = Kriging(structure.process, structure.theta, X[far], y[far])
        clear = np.maximum(np.abs(level[near]), reach)
        above, below = (kriging.at(moved_to(part.level, X[near], to)).mean for to in (clear, -clear))
        sides = np.where(level > 0, 1.0, -1.0)
        sides[near] = np.where(np.abs(y[near] - above) < np.abs(y[near] - below), 1, -1)
        if np.any(sides != known):
            known = sides
            if found := parting(part, X, sides, _forms(part, X.shape[1])):
                yield found


def _forms(part: Part, dim: int) -> Iterator[list[Term]]:
    """A front's polynomial cut to each degree, from a plane to one degree more than it has."""
    own, wider = part.surface, freer(part, dim).surface
    assert own and wider
    for degree in range(1, own.degree + 1):
        yield [term for term in with_divisors(own) if len(term) <= degree]
    yield with_divisors(wider)
