"""Derivatives that runs report, as further results a tiny step away.

A derivative g by input j at x enters as the result y + hg at x + h eⱼ, which shares the noise of y. So it
passes through every kernel and warp by the chain rule, and none needs a second derivative.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from doe_engine.gp.arrays import Array, Indices

STEP = 3e-4
"""h. Its truncation error and the rounding of the covariances are then both about a thousandth of g."""


class Gradients:
    """From the derivatives (n, d) of n runs, of which any may be NaN. With N − n of them given:"""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.rows, self.inputs = np.nonzero(np.isfinite(values))
        self.owners: Indices = np.append(np.arange(len(values)), self.rows)
        """The run that each of the N results belongs to."""

    def points(self, X: Array) -> Array:
        """Shape (N, d). Each step goes towards the middle, and so stays in the cube."""
        return np.concatenate([X, X[self.rows] + self._steps(X)[:, None] * np.eye(X.shape[1])[self.inputs]])

    def results(self, X: Array, y: Array) -> Array:
        """Shape (N,)."""
        return np.append(y, y[self.rows] + self._steps(X) * self.values[self.rows, self.inputs])

    def _steps(self, X: Array) -> Array:
        return np.copysign(STEP, 0.5 - X[self.rows, self.inputs])

    @cached_property
    def membership(self) -> Array:
        """Shape (N, n): one where a result belongs to a run."""
        return np.eye(len(self.values))[self.owners]

    @property
    def groups(self) -> list[Indices]:
        """Each run's results, its value first."""
        return [np.flatnonzero(column) for column in self.membership.T]
