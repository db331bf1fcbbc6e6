"""Principal components: the campaign's surrogate on the leading scores, and one shared kernel on the rest."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeInt

from doe_engine.gp.optimise import minimise
from doe_engine.gp.shared import SharedKriging, shared_objective
from doe_engine.gp.stationary import stationary_process
from doe_engine.plugin import (
    TARGET,
    Array,
    FieldBelief,
    FieldData,
    FieldPlugin,
    FieldPosterior,
    Findings,
    Parameters,
    Posterior,
    Runs,
)
from doe_engine.plugin.fields import ALL, Entries
from doe_plugins.fields.gaps import filled


class Components(FieldPlugin):
    """Models the scores of the principal components."""

    name: ClassVar[str] = "components"
    leading: NonNegativeInt = 2
    """The most scores that get a surrogate each. The others share one kernel."""

    def learn(self, data: FieldData, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        X, Y = data.runs[TARGET]
        _, basis, scores = _decomposed(filled(Y)[0])
        count, process = min(self.leading, len(basis)), stationary_process("matern52", X.shape[1])
        earlier = [*(start["leading"] if start else []), *[None] * count]
        leading = [data.surrogate.learn(_data(data, scores[:, j]), earlier[j], rng) for j in range(count)]
        theta = process.start
        if count < len(basis):
            theta = minimise(shared_objective(process, X, scores[:, count:]), process.prior, theta).theta
        return {"leading": leading, "theta": theta.tolist()}

    def fit(self, data: FieldData, parameters: Parameters) -> FieldPosterior:
        X, Y = data.runs[TARGET]
        centre, basis, scores = _decomposed(filled(Y)[0])
        pairs = zip(scores.T, parameters["leading"], strict=False)
        leading = [data.surrogate.fit(_data(data, y), learnt) for y, learnt in pairs]
        process = stationary_process("matern52", X.shape[1])
        rest = SharedKriging(process, np.array(parameters["theta"]), X, scores[:, len(leading) :])
        return _Posterior(np.where(np.isnan(Y).all(axis=0), np.nan, centre), basis, leading, rest)


def _data(data: FieldData, y: Array) -> list[Runs]:
    X = data.runs[TARGET].X
    return [Runs(X, y), *[Runs(X[:0], y[:0])] * (len(data.runs) - 1)]


def _decomposed(Y: Array) -> tuple[Array, Array, Array]:
    centre = Y.mean(axis=0)
    left, sizes, right = np.linalg.svd(Y - centre, full_matrices=False)
    kept = sizes > 1e-7 * sizes[0]
    signs = np.where((left[:, kept] ** 3).sum(axis=0) < 0, -1, 1)
    return centre, right[kept] * signs[:, None], left[:, kept] * sizes[kept] * signs


class _Posterior:
    def __init__(self, centre: Array, basis: Array, leading: list[Posterior], rest: SharedKriging) -> None:
        self.centre, self.rest, self.tail = centre, rest, basis[len(leading) :]
        misses = rest.residuals / np.sqrt(rest.leave_one_out()[1] * len(rest.residuals))[:, None]
        _, sizes, right = np.linalg.svd(misses, full_matrices=False)
        self.loadings = np.vstack([basis[: len(leading)], (sizes[:, None] * right)[:24] @ self.tail])
        self.latents = [*leading, *[rest] * (len(self.loadings) - len(leading))]
        self._leading = leading

    def given(self, X: Array, mean: Array, variance: Array, entries: Entries = ALL, /) -> FieldBelief:
        offset = self.centre[entries] + self.rest.means(X) @ self.tail[:, entries]
        return _Belief(offset, self.loadings[:, entries], mean, variance)

    def leave_one_out(self) -> tuple[Array, Array]:
        found = np.reshape([each.leave_one_out() for each in self.latents], (-1, 2, len(self.rest.residuals)))
        return found[:, 0].T @ self.loadings + self.rest.residuals @ self.tail, found[
            :, 1
        ].T @ self.loadings**2

    def findings(self) -> Findings:
        return Findings("Principal components.")


@dataclass(frozen=True)
class _Belief:
    offset: Array
    loadings: Array
    means: Array
    variances: Array

    @cached_property
    def mean(self) -> Array:
        return self.values(self.means)

    @cached_property
    def variance(self) -> Array:
        return self.variances @ self.loadings**2 + 0 * self.offset

    def values(self, latents: Array, /) -> Array:
        return self.offset + latents @ self.loadings
