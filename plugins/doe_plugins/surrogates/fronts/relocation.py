"""Moving a jump so that each run lies on its own side. One that does not would ruin the whole fit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from doe_engine.gp.kriging import Kriging
from doe_engine.gp.planes import moved_to
from doe_engine.gp.warps import Term
from doe_engine.plugin import Array
from doe_plugins.surrogates.fronts.jumps import freer, jumps
from doe_plugins.surrogates.fronts.parts import Part
from doe_plugins.surrogates.fronts.sides import separate_all, with_divisors
from doe_plugins.surrogates.fronts.structure import Structure

_CLEARANCE = 15.0  # A new jump's nearest run is so many widths away, and its tails are as short.
_DOUBTED = (1 / 3, 2 / 3)  # Shares of the runs, the nearest to the jump, whose sides may be wrong.
_MOST_RUNS = 200  # That sides are predicted from, and that surfaces are compared on.


def parting(part: Part, X: Array, sides: Array, forms: Iterable[list[Term]]) -> Part | None:
    """A step made a true jump between runs of `sides` ±1, on the first of these polynomials that can be."""
    for terms in forms:
        if found := separate_all(X, sides, terms):
            surface, coefficients = found
            margins = sides * surface.level(coefficients, X)
            if margins.min() > 0 or margins.max() < 0:
                sharpness, tail = np.log(_CLEARANCE / np.abs(margins).min()), np.log(_CLEARANCE)
                jump = part.but(log_sharpness=sharpness, log_tail=tail, surface=coefficients)
                return replace(jump, surface=surface)
    return None


def relocated(structure: Structure, fitted_runs: int) -> Structure:
    """The structure, with its jumps moved if the runs that came after its fit call for that."""
    runs = structure.runs
    for part in jumps(structure, runs.X[:fitted_runs]) if fitted_runs < len(runs.y) else ():
        if others := [structure.edited([part], moved) for moved in _replacements(structure, part)]:
            near = runs.take(np.argsort(np.abs(part.level(runs.X)))[:_MOST_RUNS])
            structure = min([structure, *others], key=lambda other: replace(other, runs=near).value)
    return structure


def _replacements(structure: Structure, part: Part) -> Iterator[Part]:
    """The far runs predict both sides of the jump at each near one, whose result then tells its side."""
    X, y = structure.latent
    level, reach = part.level(X), _CLEARANCE * part.width
    # A run well within the step's reach is on no side yet.
    order, known = np.argsort(np.abs(level)), np.sign(level) * (np.abs(level) > reach / 2)
    for share in _DOUBTED:
        near, far = np.split(order, [max(1, int(share * len(y)))])
        far = far[:: 1 + len(far) // _MOST_RUNS]
        kriging = Kriging(structure.process.take(far), structure.theta, X[far], y[far])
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
