"""How hard one search works, and on which runs."""

from __future__ import annotations

from dataclasses import replace
from math import ceil, log

import numpy as np

from doe_engine.gp.arrays import Indices
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.stationary import FEW, refine
from doe_engine.plugin import Runs
from doe_plugins.surrogates.fronts.moves import MOVES, flag_outliers, flag_wild
from doe_plugins.surrogates.fronts.relocation import relocated
from doe_plugins.surrogates.fronts.search import Search
from doe_plugins.surrogates.fronts.structure import Structure
from doe_plugins.surrogates.screening import limited

POLISHED = 800
"""The most results and derivatives that hyperparameters are fitted to. Moves are tried on `FEW` of them."""
_FIRST_PROFILES = ("matern52", "gaussian")  # The profile decides which parts help, so searches start apart.
_TELLING = 40  # Of the runs searched on. More would give the search a skewed view of the domain.
_ROUNDS = 2  # Of all moves in a fresh search, since some apply only after others.


def searched(runs: Runs, earlier: Structure | None, earlier_runs: int, rng: np.random.Generator) -> Structure:
    """The best structure from a plain one, or from one that was best for fewer runs.

    A search that goes on tries a round of moves in the time in which the runs grow by the factor e.
    """
    count = len(runs.y)
    rounds = min(abs(log(count / earlier_runs)), _ROUNDS) if earlier else _ROUNDS
    moves, start = ceil(rounds * len(MOVES)), earlier or Structure(runs, _FIRST_PROFILES[rng.integers(2)])
    if runs.observations.sum() <= FEW:
        return Search(start, rng).climb(moves).structure
    some = limited(runs.take(rng.permutation(count)[:POLISHED]), POLISHED)
    few = limited(some.take(_telling_rows(some, earlier)), FEW)
    found = Search(replace(start, runs=few), rng).climb(moves).structure
    # Outliers are judged again among all runs. One on the wrong side of a jump would ruin the fit too.
    whole = relocated(replace(found, runs=some, outliers=()).loosened(), len(few.y))
    fits = [_polished(Search(whole, rng, fitted=False).exhaust(flag_wild, flag_outliers).structure)]
    return min([*fits, *([replace(earlier, runs=some)] if earlier else [])], key=lambda fit: fit.value)


def _polished(structure: Structure) -> Structure:
    return structure.at(refine(structure.process, *structure.latent, structure.theta).theta)


def _telling_rows(runs: Runs, earlier: Structure | None) -> Indices:
    """Of shuffled runs, the first ones, and some that the earlier structure predicts worst."""
    rows = np.arange(len(runs.y))
    if earlier and len(rows) > FEW:
        whole = replace(earlier, runs=runs, outliers=())
        (X, z), (even, rest) = whole.latent, np.split(rows, [FEW - _TELLING])
        kriging = Kriging(whole.process.take(even), whole.theta, X[even], z[even])
        rows = np.append(even, rest[np.argsort(-np.abs(kriging.at(X[rest]).mean - z[rest]))])
    return rows[:FEW]
