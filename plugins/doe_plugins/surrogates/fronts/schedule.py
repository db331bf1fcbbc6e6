"""How hard to search, and on which runs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from doe_engine.gp.arrays import Indices
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.process import is_flat
from doe_engine.gp.stationary import thinned
from doe_engine.plugin import Array
from doe_plugins.surrogates.fronts.candidate import Candidate
from doe_plugins.surrogates.fronts.jumps import jumps
from doe_plugins.surrogates.fronts.mending import mended
from doe_plugins.surrogates.fronts.moves import MOVES, OPENINGS
from doe_plugins.surrogates.fronts.search import Search
from doe_plugins.surrogates.fronts.structure import Structure

SEARCHED = 160
"""The most runs that moves are tried on."""
POLISHED = 800
"""The most runs that the best structures are then fitted to."""
_MOVES = 150  # Over the number of runs, for each new one: few runs make a move cheap and a run telling.
_MOST_MOVES = 24
_QUICK_RUNS = 70  # Beyond this many runs a move costs as their square, and fewer are tried.


def best_structures(
    X: Array, y: Array, earlier: Sequence[Structure], earlier_runs: int, rng: np.random.Generator
) -> list[Candidate]:
    """The best structures, in order, given those that were best for fewer runs."""
    new = max(len(y) - earlier_runs, 1)
    earlier = [mended(structure, earlier_runs, X, y) for structure in earlier]
    if len(y) <= SEARCHED:
        return _search(X, y, earlier, new, rng)
    some_X, some_y = thinned(X, y, POLISHED, rng)
    rows = _telling_rows(some_X, some_y, earlier, rng)
    found = _search(some_X[rows], some_y[rows], earlier, max(1, new * SEARCHED // len(y)), rng)
    final = Search(some_X, some_y, rng)
    plain = min(found, key=lambda candidate: candidate.structure.penalty).structure
    for structure in [found[0].structure, *earlier[:1], plain]:
        # A run that was left out may lie on the wrong side of a jump, which would ruin the whole fit.
        if len(y) <= POLISHED or not jumps(structure, some_X):
            final.resume(structure.with_noise(-20.0))
    return final.survivors


def _telling_rows(X: Array, y: Array, earlier: Sequence[Structure], rng: np.random.Generator) -> Indices:
    """Runs to search on: a random part, and those that the best structure so far predicts worst from it."""
    order = rng.permutation(len(y))
    even, rest = np.split(order, [SEARCHED * 3 // 4])
    if earlier:
        kriging = Kriging(earlier[0].process, earlier[0].theta, X[even], y[even])
        rest = rest[np.argsort(-np.abs(kriging.at(X[rest]).mean - y[rest]))]
    return np.concatenate([even, rest])[:SEARCHED]


def _search(
    X: Array, y: Array, earlier: Sequence[Structure], new: int, rng: np.random.Generator
) -> list[Candidate]:
    search = Search(X, y, rng)
    for structure in earlier:
        search.resume(structure)
    afresh = not earlier or 3 * new > len(y)
    # An optimum that suited fewer runs may be a poor one now, so the plain structures often start again.
    if afresh or not search.ranking or rng.random() < 6 * new / len(y):
        for profile in ("matern52", "gaussian"):
            search.polish(Structure.plain(X.shape[1], profile))
    if len(y) < 6 or is_flat(y):
        return search.survivors
    most = int(_MOST_MOVES * min(1, (_QUICK_RUNS / len(y)) ** 2))
    if afresh:
        for opening in OPENINGS:
            # The rougher profile forgives a part that is slightly out of place, so it shows the way.
            branch = Search(X, y, rng)
            branch.polish(Structure.plain(X.shape[1], "matern52"))
            branch.climb(opening, passes=2)
            search.adopt(branch)
            if search.is_exact(search.ranking[0]):
                break
        search.climb(list(MOVES)[::-1], passes=2)
        search.wander(most // 2)
    else:
        search.wander(min(max(3, _MOVES // len(y)) * max(new - 1, 1), most))
    return search.survivors
