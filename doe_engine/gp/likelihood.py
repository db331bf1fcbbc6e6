"""The restricted likelihood of a Gaussian vector with a linear trend."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import log, sqrt

import numpy as np
from scipy.linalg import blas, lapack

from doe_engine.gp.arrays import Array, Indices, set_diagonal

_ROUNDING = 1e-12  # Of a difference of sums of squares, relative to either.


def cholesky(K: Array) -> Array:
    """The lower factor of a symmetric matrix, which it may overwrite."""
    L: Array
    # A symmetric matrix's transpose is itself in the column order that LAPACK wants.
    L, failed = lapack.dpotrf(K.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The covariance is not positive definite: add noise to its diagonal.")
    return L


def solve_lower(L: Array, B: Array) -> Array:
    """L⁻¹B, for a matrix B."""
    solution: Array = blas.dtrsm(1.0, L, B, lower=True)
    return solution


class Likelihood:
    """y ~ N(Fβ, σ²K), with β integrated out. Overwrites K.

    Without `variance`, σ² takes its most likely value y′Py/(n − f).
    """

    def __init__(self, K: Array, y: Array, F: Array, variance: float | None = None) -> None:
        self.L = cholesky(K)
        trend, white = solve_lower(self.L, F), blas.dtrsv(self.L, y, lower=True)
        self.trend_factor = cholesky(trend.T @ trend)
        """The factor C of F′K⁻¹F."""
        self.trend_basis: Array = solve_lower(self.trend_factor, trend.T).T
        """L⁻¹F C⁻′, whose columns are orthonormal."""
        self.trend_weights: Array = self.trend_basis.T @ white
        """C′β."""
        self.residual: Array = white - self.trend_basis @ self.trend_weights
        """L⁻¹(y − Fβ)."""
        self.misfit = max(float(self.residual @ self.residual), 1e-200)
        """y′Py."""
        self.freedom = len(y) - F.shape[1]
        self._profiled = variance is None
        self.variance = self.misfit / max(self.freedom, 1) if variance is None else variance

    @property
    def value(self) -> float:
        """The negative log likelihood, up to a constant that depends on n − f alone."""
        volume = np.log(np.concatenate([self.L.diagonal(), self.trend_factor.diagonal()])).sum()
        return float(volume + (self.freedom * log(self.variance) + self.misfit / self.variance) / 2)

    @cached_property
    def alpha(self) -> Array:
        alpha: Array = blas.dtrsv(self.L, self.residual, lower=True, trans=1)
        return alpha

    @cached_property
    def whitener(self) -> Array:
        """L⁻¹. Multiplying by it is much quicker than solving with L."""
        inverse: Array = lapack.dtrtri(self.L, lower=True)[0]
        return inverse

    def sensitivity(self) -> Array:
        """∂value/∂K = (P − αα′/σ²)/2."""
        lower = lapack.dlauum(self.whitener, lower=True)[0]
        rest = np.concatenate([self.trend_basis.T @ self.whitener, [self.alpha / sqrt(self.variance)]])
        lower = blas.dsyrk(-0.5, rest.T, beta=0.5, c=lower, lower=True, overwrite_c=True)
        W: Array = lower.T + lower
        set_diagonal(W, lower.diagonal())
        return W

    def whiten(self, V: Array) -> Array:
        """Z such that Z′Z = V′PV."""
        Z: Array = blas.dtrmm(1.0, self.whitener, V, lower=True)
        Z -= self.trend_basis @ (self.trend_basis.T @ Z)
        return Z

    def _influence(self, tangents: Array) -> Array:
        """The whitened columns Kⱼα, less what a change of σ² would undo, over σ."""
        Z = self.whiten(tangents)
        if self._profiled:
            Z -= self.residual[:, None] * (self.residual @ Z / self.misfit)
        return Z / sqrt(self.variance)

    def information(self, tangents: Array) -> Array:
        """The average information V′PV/(2σ²) from the columns V = Kⱼα: a Hessian that is never indefinite.

        It averages the observed and expected information, in which the costly trace terms cancel.
        """
        Z = self._influence(tangents)
        return Z.T @ Z / 2

    def precision_diagonal(self, tangents: Array | None = None) -> Array:
        """Pᵢᵢ. The leave-one-out residuals are αᵢ/Pᵢᵢ, with variance σ²/Pᵢᵢ.

        Those flatter a model whose θ was fitted to run i too. To first order, θⱼ acts as one more trend term
        Kⱼα. Given these columns, each times its prior deviation, P loses what they explain.
        """
        whole = np.einsum("li,li->i", self.whitener, self.whitener)
        diagonal: Array = np.maximum(
            whole - np.square(self._explained(tangents)).sum(axis=0), _ROUNDING * whole
        )
        return diagonal

    def leave_groups_out(
        self, groups: Sequence[Indices], tangents: Array | None = None
    ) -> tuple[Array, Array]:
        """For the first result of each group g, its entry of P_gg⁻¹ α_g, and the variance of that over σ²."""
        explained, (residuals, shares) = self._explained(tangents), np.empty((2, len(groups)))
        for number, group in enumerate(groups):
            white, known = self.whitener[:, group], explained[:, group]
            row = np.linalg.pinv(white.T @ white - (1 - _ROUNDING) * known.T @ known, hermitian=True)[0]
            residuals[number], shares[number] = row @ self.alpha[group], abs(row[0]) + np.finfo(float).tiny
        return residuals, shares

    def _explained(self, tangents: Array | None) -> Array:
        """E such that P = K⁻¹ − E′E."""
        basis = self.trend_basis
        if tangents is not None:
            directions, strengths, _ = np.linalg.svd(self._influence(tangents), full_matrices=False)
            basis = np.column_stack([basis, directions * (strengths / np.sqrt(1 + strengths**2))])
        return basis.T @ self.whitener
