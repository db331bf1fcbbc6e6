"""Results so far from all the others that one process cannot hold both."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from doe_engine.gp.arrays import Mask
from doe_engine.plugin import TARGET, Array, Belief, Posterior
from doe_engine.plugin.compose import AmendedBelief

GAP = 3.0
"""A wild result lies this many times the other results' range beyond them."""
GLITCH = 0.04
"""With a calm run this near, a wild one is taken for the solver's glitch and not for a narrow peak."""
_UNEVEN = 10.0
_LEAST_RUNS = 10
_RUNS_PER_WILD = 20


def wild_runs(X: Array, y: Array) -> Mask:
    """The few lone runs beyond a wide gap in the results. Two that are neighbours are a feature."""
    wild = np.zeros(len(y), dtype=bool)
    order = np.argsort(-np.abs(y - np.median(y)))
    for count in range(min(1 + len(y) // _RUNS_PER_WILD, 20) if len(y) >= _LEAST_RUNS else 0, 0, -1):
        rows, rest = order[:count], y[order[count:]]
        beyond = np.maximum(y[rows] - rest.max(), rest.min() - y[rows])
        # Where the others span several scales themselves, a large result is the top of a peak's tails.
        even = np.ptp(rest) <= _UNEVEN * np.ptp(np.quantile(rest, [0.2, 0.8]))
        if beyond.min() > (GAP if even else GAP * _UNEVEN**2) * np.ptp(rest) + 1e-12 * np.abs(rest).max():
            neighbours = np.argpartition(cdist(X[rows], X), 1)[:, :2]
            wild[rows] = not np.isin(neighbours, rows).all(axis=1).any()
            break
    return wild


class WithWild:
    """A posterior of the calm runs, plus a peak at each wild one that ends before the nearest calm one.

    The peak's shape is unknown, so the criterion sends a run or two to see whether it is real.
    """

    def __init__(self, base: Posterior, X: Array, y: Array, wild: Mask) -> None:
        self._base, self._wild, self._centres = base, wild, X[wild]
        self._heights = y[wild] - base.at(self._centres).mean
        self._radii = cdist(self._centres, X[~wild]).min(axis=1)

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        belief = self._base.at(X)
        offsets = (X - self._centres[:, None]) / np.maximum(self._radii, GLITCH)[:, None, None]
        shapes = np.maximum(1 - np.square(offsets).sum(axis=2), 0) ** 4
        peaks = (self._heights * (self._radii > GLITCH))[:, None] * shapes
        tilts = 2 * (peaks[:, :, None] * offsets).transpose(0, 2, 1).reshape(-1, len(X))
        return AmendedBelief(belief, belief.mean + peaks.sum(axis=0), tilts)

    def leave_one_out(self) -> tuple[Array, Array]:
        table = np.empty((2, len(self._wild)))
        table[:, ~self._wild] = self._base.leave_one_out()
        table[:, self._wild] = self._heights, self._heights**2
        return table[0], table[1]
