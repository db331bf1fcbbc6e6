"""The full-scale approximation of a Gaussian process, whose time and memory are linear in the runs.

The process is its interpolant at m inducing points, plus a remainder that is taken as independent
from cell to cell:

    v(x) = L⁻¹k(inducing points, x)    r(x, x′) = k(x, x′) − v(x)′v(x′)    Λ = r on a cell's runs, plus noise

The interpolant and the trend are φ(x)′ξ, and every run informs ξ. The result is the exact posterior of that
model (Snelson and Ghahramani's PIC), so its covariance is positive semidefinite.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, cho_solve

from doe_engine.gp.arrays import Array, Indices
from doe_engine.gp.cells import Cells
from doe_engine.gp.inducing import InducingPoints
from doe_engine.gp.kriging import run_noise
from doe_engine.gp.likelihood import cholesky, solve_lower
from doe_engine.gp.process import Process, jitter, process_variance

CELL_SIZE = 192


class _Cell(NamedTuple):
    """Its links to the inducing points are computed when needed, as keeping them would take n × m numbers."""

    rows: Indices
    embedded: Any
    F: Array
    factor: Array
    """Of Λ."""


class FullScale:
    """A process at fixed θ, conditioned on runs, at most `inducing` of which carry it from cell to cell."""

    def __init__(self, process: Process, theta: Array, X: Array, y: Array, inducing: int) -> None:
        self.process, self.theta, self.X, self.centre = process, theta, X, float(y.mean())
        self.of_kernel, self.of_noise = process.split(theta)
        self._noise = process.noise.learnt(self.of_noise, X)[0] + process.noise.of_runs(self.of_noise)
        self.partition = Cells(process.kernel, self.of_kernel, X, CELL_SIZE)
        usual_noise = float(np.median(self._noise))
        self.inducing = InducingPoints(
            process, self.of_kernel, usual_noise, X, self.partition.members, inducing
        )
        self.jitter = jitter(len(self.inducing) + CELL_SIZE)
        centred = y - self.centre

        self.cells: list[_Cell] = []
        precision = np.asfortranarray(self.inducing.prior_precision())
        evidence = np.zeros(len(precision))
        for rows in self.partition.members:
            cell, basis = self._cell(X, rows)
            white = solve_lower(cell.factor, np.column_stack([basis.T, centred[rows]]))
            precision = blas.dsyrk(1.0, white[:, :-1], 1.0, precision, trans=True, overwrite_c=True)
            evidence += white[:, -1] @ white[:, :-1]
            self.cells.append(cell)
        self.factor = _factor(precision, jitter(0) * precision.diagonal())
        """Of ξ's posterior precision."""
        self.weights, self.beta = self.inducing.weights(cho_solve((self.factor, True), evidence))

        self.alpha = np.empty(len(y))
        """Py, which is Λ⁻¹(y − Φξ) in each cell."""
        self.cell_weights = np.empty((len(self.cells), len(self.weights)))
        """For each cell, the weights of the inducing points in the mean."""
        misfit = float(np.square(self.weights @ self.inducing.L).sum())
        for number, cell in enumerate(self.cells):
            k = self.inducing.links(cell.embedded)
            left = centred[cell.rows] - k @ self.weights - cell.F @ self.beta
            alpha = self.alpha[cell.rows] = cho_solve((cell.factor, True), left)
            self.cell_weights[number] = alpha @ k
            misfit += float(alpha @ left)
        self.cell_weights = self.weights - cho_solve((self.inducing.L, True), self.cell_weights.T).T
        given = process.noise.process_variance(self.of_noise)
        self.variance = given or process_variance(y, max(misfit, 1e-200), len(y) - len(self.beta))

    def at(self, X: Array, source: int = 0, /) -> FullScaleBelief:
        return FullScaleBelief(self, X)

    def leave_one_out(self) -> tuple[Array, Array]:
        """Residuals αᵢ/Pᵢᵢ and their variances σ²/Pᵢᵢ, at fixed θ, inducing points and cells."""
        return self.alpha / self._precisions, self.variance / self._precisions

    def _cell(self, X: Array, rows: Indices) -> tuple[_Cell, Array]:
        kernel = self.process.kernel
        embedded, F = kernel.embed(self.of_kernel, X[rows]), self.process.trend(X[rows])
        basis = self.inducing.basis(self.inducing.links(embedded), F)
        v = basis[: len(self.inducing)]
        remainder = kernel.cross(embedded, embedded) - v.T @ v + np.diag(self._noise[rows])
        return _Cell(rows, embedded, F, _factor(remainder, self.jitter * kernel.diagonal(embedded))), basis

    @cached_property
    def _precisions(self) -> Array:
        """The diagonal of P, which is Λ⁻¹ − Λ⁻¹Φ Cov(ξ) Φ′Λ⁻¹ in each cell."""
        diagonal = np.empty(len(self.alpha))
        for cell in self.cells:
            inverse = cho_solve((cell.factor, True), np.eye(len(cell.rows)))
            basis = self.inducing.basis(self.inducing.links(cell.embedded), cell.F)
            shared = np.square(solve_lower(self.factor, basis @ inverse)).sum(axis=0)
            diagonal[cell.rows] = np.maximum(inverse.diagonal() - shared, 1e-12 * inverse.diagonal())
        return diagonal


class FullScaleBelief:
    """With C the factor of Λ in a point's cell, z = C⁻¹r(cell, x) and h = φ(x) − Φ′C⁻′z:

    covariance = σ²(h′ Cov(ξ) h′ + r(x, x′) − z′z′), the last two terms within one cell only.
    """

    def __init__(self, model: FullScale, X: Array) -> None:
        self._model, self._kernel = model, model.process.kernel
        self._X, self.embedded = X, self._kernel.embed(model.of_kernel, X)
        self.cells = model.partition.locate(X)
        self._k, self._F = model.inducing.links(self.embedded), model.process.trend(X)
        self.mean: Array = model.centre + self._F @ model.beta
        self._groups = []
        for number in np.unique(self.cells):
            cell, points = model.cells[number], np.flatnonzero(self.cells == number)
            near = self._kernel.cross(self._kernel.embed(model.of_kernel, X[points]), cell.embedded)
            self.mean[points] += self._k[points] @ model.cell_weights[number] + near @ model.alpha[cell.rows]
            self._groups.append((cell, points, near))

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        """Columns (v, z), whose products a cell's covariance loses, and h whitened by ξ's precision."""
        model, inducing = self._model, self._model.inducing
        v = solve_lower(inducing.L, self._k.T)
        interpolating = blas.dtrsm(1.0, inducing.L, v, lower=True, trans_a=True)
        z = np.zeros((CELL_SIZE, len(self.mean)))
        k, F = self._k, self._F.copy()
        for cell, points, near in self._groups:
            links = inducing.links(cell.embedded)
            white = solve_lower(cell.factor, near.T - links @ interpolating[:, points])
            z[: len(white), points] = white
            weights = blas.dtrsm(1.0, cell.factor, white, lower=True, trans_a=True).T
            k[points] -= weights @ links
            F[points] -= weights @ cell.F
        return np.concatenate([v, z]), solve_lower(model.factor, inducing.basis(k, F))

    @cached_property
    def variance(self) -> Array:
        known, h = self.factors
        remainder = self._kernel.diagonal(self.embedded) - np.einsum("km,km->m", known, known)
        variance: Array = self._model.variance * (np.maximum(remainder, 0) + np.einsum("km,km->m", h, h))
        return variance

    @cached_property
    def noise(self) -> Array:
        return run_noise(self._model, self._X, self.embedded)

    def covariance(self, other: FullScaleBelief, /) -> Array:
        (known, h), (other_known, other_h) = self.factors, other.factors
        remainder = self._kernel.cross(self.embedded, other.embedded) - known.T @ other_known
        remainder *= self.cells[:, None] == other.cells
        covariance: Array = self._model.variance * (remainder + h.T @ other_h)
        return covariance


def _factor(upper: Array, swell: Array) -> Array:
    """The Cholesky factor of a matrix given by its upper triangle, with as much of `swell` as it needs."""
    for power in range(15):
        try:
            return cholesky(upper + np.diag(10.0**power * swell))
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("The covariance is not positive definite: check the kernel's values.")
