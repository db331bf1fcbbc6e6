"""Many outputs that share one kernel, and so one factorisation."""

from __future__ import annotations

import numpy as np

from doe_engine.gp.arrays import Array
from doe_engine.gp.kriging import Kriging, KrigingBelief
from doe_engine.gp.likelihood import Likelihood
from doe_engine.gp.optimise import Derivatives, Objective
from doe_engine.gp.process import Process

_INFORMING = 4  # The largest columns stand for all in the curvature, which only guides the steps.


def shared_objective(process: Process, X: Array, Y: Array) -> Objective:
    """The negative log restricted likelihood of the columns of Y (n, k), from the largest to the smallest.

    They have one variance, so each counts by its size, as it does in the error. Their number is the
    effective one, (Σ s²)² / Σ s⁴ for sizes s, so that many tiny columns do not outvote the prior.
    """
    F, sizes = process.trend(X), np.vecdot(Y.T, Y.T)
    count = float(1 / np.square(sizes / sizes.sum()).sum())

    def evaluate(theta: Array) -> tuple[float, Derivatives]:
        gram = process.gram(theta, X)
        empty = Likelihood(gram.K, np.zeros(len(X)), F, variance=1.0)
        white = empty.whiten(Y)
        variance = float(np.vdot(white, white)) / empty.freedom

        def derivatives() -> tuple[Array, Array]:
            A = empty.whitener.T @ white / np.sqrt(variance)
            large = A[:, :_INFORMING]
            information = sum(empty.information(gram.jvp(np.ascontiguousarray(a))) for a in large.T)
            share = np.square(white[:, :_INFORMING]).sum() / (variance * empty.freedom)
            return count * gram.vjp(empty.sensitivity() - A @ A.T / 2), count * information / share

        return count * (empty.value + empty.freedom * np.log(variance) / 2), derivatives

    return evaluate


class SharedKriging:
    """Kriging of the columns of Y (n, k). As a posterior it is the error of any of them, at unit scale."""

    def __init__(self, process: Process, theta: Array, X: Array, Y: Array) -> None:
        self._kriging = kriging = Kriging(process, theta, X, np.zeros(len(X)))
        kriging.variance, likelihood = 1.0, kriging.likelihood
        white, residual = likelihood.whitener @ Y, likelihood.whiten(Y)
        self._white, self._trend = white, likelihood.trend_basis.T @ white
        self._precision = likelihood.precision_diagonal()
        self.residuals: Array = likelihood.whitener.T @ residual / self._precision[:, None]
        """Of leaving each run out, (n, k)."""

    def at(self, X: Array, source: int = 0, /) -> KrigingBelief:
        return self._kriging.at(X)

    def leave_one_out(self) -> tuple[Array, Array]:
        return np.zeros(len(self._precision)), 1 / self._precision

    def means(self, belief: KrigingBelief) -> Array:
        """Of every column at the points of one of its beliefs, (m, k)."""
        v, h = belief.factors
        return np.asarray(v.T @ self._white + h.T @ self._trend)
