"""Finding the few entries of a field that formulas hinge on, such as the members near a maximum."""

from __future__ import annotations

import numpy as np

from doe_engine.design.problem import Array, Indices, Output
from doe_engine.design.results import Results
from doe_engine.plugin.protocols import TARGET

_TRIALS = 256  # Plausible runs, each of which names one entry.
_MOST_VALUES = 2**21  # Of all trials together.
_LEAST_TRIALS = 16
_DISTURBANCE = 0.3  # Of the difference of two runs, which brings up entries that lead only between the runs.
_STEP = 1e-6  # Of an entry's spread.
_FEW = 1 / 4  # Of the entries and of the trials. If more are named, none stands out.


def focus(results: Results, rng: np.random.Generator) -> tuple[int, ...]:
    """The entries that the declared formulas and the goal's expressions hinge on, if they are few."""
    problem, size, found = results.problem, results.target.Y.shape[1], set[int]()
    trials = int(np.clip(_MOST_VALUES // size, _LEAST_TRIALS, _TRIALS))
    for formula in map(problem.output, dict.fromkeys(problem.formulas + problem.served)):
        if results.output.name in formula.parts:
            named = set(_named(results, formula, trials, rng).tolist())
            found |= named if len(named) <= _FEW * min(size, trials) else set()
    return tuple(sorted(found))


def _named(results: Results, formula: Output, trials: int, rng: np.random.Generator) -> Indices:
    """Entries drawn in proportion to their squared effect on a formula, in log₂ v steps and with no gradient.

    Each trial shakes the two halves of its range in turn, and goes on in one, by the size of their effects.
    """
    problem, history, own = results.problem, results.history, formula.parts.index(results.output.name)
    parts = [Results(problem, history, problem.output(name), ()) for name in formula.parts]
    runs = np.flatnonzero(np.all([part.given for part in parts], axis=0) & (history.sources == TARGET))
    if not len(runs):
        return runs
    rows, first, second = rng.choice(runs, (3, trials))
    values, Y = [part.values[rows] for part in parts], results.values
    field = values[own] + np.nan_to_num(_DISTURBANCE * (Y[first] - Y[second]))
    shake = _STEP * (Y[first] - Y[second]).std(axis=0) * rng.choice([-1, 1], field.shape)

    def evaluate(change: Array | float) -> Array:
        assert formula.formula
        return formula.formula(history.X[rows], [*values[:own], field + change, *values[own + 1 :]])

    base, entries, shake = evaluate(0.0), np.arange(field.shape[1]), np.nan_to_num(shake)
    low, high, felt = (
        np.zeros(trials, dtype=np.int64),
        np.full(trials, len(entries)),
        np.ones(trials, dtype=bool),
    )
    while (high - low > 1).any():
        middle = (low + high) // 2
        left, right = (
            np.nansum(
                (evaluate(shake * ((a[:, None] <= entries) & (entries < b[:, None]))) - base) ** 2, axis=1
            )
            for a, b in ((low, middle), (middle, high))
        )
        lower, felt = rng.random(trials) * (left + right) < left, felt & (left + right > 0)
        low, high = np.where(lower, low, middle), np.where(lower, middle, high)
    return low[felt]
