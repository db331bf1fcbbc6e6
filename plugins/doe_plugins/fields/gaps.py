"""Filling in missing values, as past the end of a curve, so that whole curves can be compared."""

from __future__ import annotations

import numpy as np

from doe_engine.plugin import Array
from doe_engine.plugin.fields import defined_mean

_RIDGES = np.geomspace(1e-8, 1, 9)  # Over the largest eigenvalue.
_MOST_DONORS = 200  # The fullest runs. Each gap costs the cube of their number.


def filled(Y: Array) -> tuple[Array, Array]:
    """Y (n, v) with every gap filled, and for each entry the mean squared error that this leaves, (v,).

    A run is written as a blend of fuller runs, by ridge regression on the values that it has, and the same
    blend gives those that it lacks. Leaving out each fuller run in turn sets the ridge and the error.
    """
    missing, error = np.isnan(Y), np.zeros(Y.shape[1])
    if not missing.any():
        return Y, error
    whole = np.where(missing, np.nan_to_num(defined_mean(Y)), Y)
    order = np.argsort(missing.sum(axis=1), kind="stable")
    for rank, row in enumerate(order):
        if rank < 2 or not (gap := missing[row]).any():
            continue
        donors = whole[order[: min(rank, _MOST_DONORS)]]
        centre = donors.mean(axis=0)
        known, wanted = (donors - centre)[:, ~gap], (donors - centre)[:, gap]
        values, vectors = np.linalg.eigh(known @ known.T)
        if values[-1] <= 0:
            continue
        inverses = [(vectors / (values.clip(0) + ridge)) @ vectors.T for ridge in _RIDGES * values[-1]]
        # The centre is fitted too, which takes the constant vector out of each precision.
        precisions = [P - np.outer(P.sum(axis=1), P.sum(axis=1)) / P.sum() for P in inverses]
        misses = [np.square(P @ wanted / P.diagonal()[:, None]).mean(axis=0) for P in precisions]
        best = int(np.argmin([miss.sum() for miss in misses]))
        whole[row, gap] = centre[gap] + known @ (Y[row] - centre)[~gap] @ precisions[best] @ wanted
        error[gap] += misses[best] / len(Y)
    return whole, error
