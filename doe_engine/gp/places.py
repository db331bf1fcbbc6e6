"""Telling which points are at the same place."""

from __future__ import annotations

import numpy as np

from doe_engine.gp.arrays import Array, Indices

_SAME = 1e-7  # Points closer than this along every input are one place.


def locate(X: Array, used: Array) -> Indices:
    """For each point, a row of `used` at the same place, or −1."""
    # Equal points have nearly equal projections, so sorting leaves few pairs to compare.
    direction = np.cos(np.arange(1, X.shape[1] + 1) ** 1.5) / X.shape[1]
    order = np.argsort(known := used @ direction)
    first, last = np.searchsorted(known[order], X @ direction + [[-_SAME], [_SAME]])
    found = np.full(len(X), -1)
    for row in np.flatnonzero(last > first):
        near = order[first[row] : last[row]]
        found[row] = near[np.abs(used[near] - X[row]).max(axis=1) <= _SAME].max(initial=-1)
    return found
