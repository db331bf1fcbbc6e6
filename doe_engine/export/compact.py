"""The compact form that is fitted to a model's predictions:

    f(u) = centre + scores(u) basis,    scores(u) = b + N(u) A + k(‖rates ∘ (u, N(u)) − cⱼ‖) B

Small networks N follow the leading scores' ridges and trends in any direction. A Matérn 5/2 kernel k on
centres cⱼ takes up what they leave, which is mostly the detail that the model has around its runs.
Each part is called with arrays to fit it, and with traced arrays to export it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve

from doe_engine.export.network import Network, fit_network
from doe_engine.gp.arrays import Array
from doe_engine.gp.optimise import minimise
from doe_engine.gp.shared import shared_objective
from doe_engine.gp.stationary import stationary_process

_LEARNT_FROM = 400  # Points that give the kernel's rates. More hardly move them.
_RATE_TOLERANCE = 2.0  # In log likelihood. The least squares that follow forgive rough rates.
_RIDGE = 1e-12  # Of the normal equations' diagonal, which is above their rounding.
_BLOCK = 512
_FIRST_CENTRES = 125


class Effort(NamedTuple):
    """How large a form may be."""

    points: int
    """Of the model's predictions, to fit it to."""
    networks: int
    units: int
    """In each layer of a network."""
    steps: int
    centres: int


@dataclass(frozen=True)
class Form:
    networks: list[Network]
    rates: Array
    centres: Array
    """Shape (c, q + networks), already times the rates."""
    coefficients: Array
    """b, A and B, one above the other."""

    def __call__(self, U: Any) -> Any:
        """From coordinates (m, q) to scores (m, k)."""
        return self.terms(_extended(U, self.networks)) @ self.coefficients[1:] + self.coefficients[0]

    def terms(self, V: Any) -> Any:
        """What A and B multiply, from the columns (u, N(u))."""
        linear, Z = V[:, V.shape[1] - len(self.networks) :], V * self.rates
        if not len(self.centres):
            return linear
        squares = np.sum(Z * Z, axis=1)[:, None] + np.vecdot(self.centres, self.centres)
        r = np.sqrt(abs(Z @ (-2 * self.centres.T) + squares))
        return np.hstack([linear, (1 + r * (1 + r / 3)) * np.exp(-r)])


def fit_form(
    U: Array, Y: Array, weights: Array, runs: Array, effort: Effort, enough: float, rng: np.random.Generator
) -> Form:
    """For scores Y (n, k), largest first, at coordinates U (n, q) of unit size. `runs` are the first centres.

    Centres are added where it misses most, until the root of its weighted squared misses is `enough`.
    """
    sizes = np.sqrt(weights @ Y**2)[: effort.networks]
    networks = [
        fit_network(U, y / size, weights, effort.units, effort.steps, enough / size / len(sizes), rng)
        for y, size in zip(Y.T, sizes, strict=False)
    ]
    V = _extended(U, networks)
    form, misses = _solved(Form(networks, np.ones(V.shape[1]), V[:0], Y[:0]), V, Y, weights)
    rates, centres, count = None, _extended(runs, networks), max(_FIRST_CENTRES, len(runs))
    while (squares := weights * np.vecdot(misses, misses)).sum() > enough**2 and len(form.centres) < min(
        effort.centres, len(V)
    ):
        rates = _rates(V, misses) if rates is None else rates
        # Drawing in proportion to the miss, and not taking the worst, keeps new centres apart.
        order = np.argsort(-np.sqrt(squares) / rng.exponential(size=len(V)))
        centres = np.vstack([centres, V[order]])[: min(count, effort.centres)]
        form, misses = _solved(Form(networks, rates, centres * rates, Y[:0]), V, Y, weights)
        count *= 2
    return form


def _extended(U: Any, networks: list[Network]) -> Any:
    return np.hstack([U, *(network(U) for network in networks)])


def _rates(V: Array, misses: Array) -> Array:
    """By maximum likelihood. The process expects columns that span about one, as a cube's do."""
    process, span = stationary_process("matern52", V.shape[1]), np.sqrt(12)
    largest_first = misses[:_LEARNT_FROM, np.argsort(-misses.var(axis=0))]
    objective = shared_objective(process, V[:_LEARNT_FROM] / span, largest_first)
    theta = minimise(objective, process.prior, process.start, tolerance=_RATE_TOLERANCE).theta
    return np.asarray(np.sqrt(5) * np.exp(process.prior.get(theta, "log_rate")) / span)


def _solved(form: Form, V: Array, Y: Array, weights: Array) -> tuple[Form, Array]:
    """The form with its weighted least-squares coefficients, and its misses."""
    design = np.ones((len(V), 1 + len(form.networks) + len(form.centres)))
    for start in range(0, len(V), _BLOCK):
        design[start : start + _BLOCK, 1:] = form.terms(V[start : start + _BLOCK])
    scales = np.sqrt(weights)[:, None]
    design *= scales
    normal = blas.dsyrk(1.0, design.T)
    normal += _RIDGE * np.diag(normal.diagonal() + normal.diagonal().mean())
    coefficients = cho_solve(cho_factor(normal), design.T @ (scales * Y))
    return Form(form.networks, form.rates, form.centres, coefficients), Y - design @ coefficients / scales
