"""Fitting the compact form to one output's predictions, and measuring on fresh points how far it is off."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from doe_engine.design.sampling import admit
from doe_engine.export.compact import Effort, fit_form
from doe_engine.export.fronts import crowded, polynomial
from doe_engine.export.graph import Graph
from doe_engine.export.inputs import TracedInputs, coded
from doe_engine.export.tracing import Traced, traced
from doe_engine.gp.arrays import Array
from doe_engine.plugin.protocols import Front
from doe_engine.spec.space import Space

_AIM = 0.25  # Of the limit, on the points that a form is fitted to, which it suits better than fresh ones.
_CLOSE = (
    0.85  # Of the limit. No larger form is tried then, as other points would find this one within it too.
)
_TRUNCATED_SHARE = 0.5  # Of the aim, for the principal components that are left out.
_EVEN_SHARE = 0.125
_BASIS_POINTS = 1024
_MOST_VALUES = 2**24  # Predicted at a time, which take 128 MB.
_ROUNDING = 1e-10  # Of an output's size. A smaller spread is no variation.


class Copy(NamedTuple):
    """A traced form, and its difference from the model over the model's spread."""

    values: Traced
    """Shape (1, size)."""
    difference: float
    """The root mean square over the domain."""
    high: float
    """The same, two standard errors up."""
    largest: float
    """At any one of the fresh points."""
    spread: float
    points: int


@dataclass(frozen=True)
class Original:
    """What is to be copied."""

    predict: Callable[[Array], Array]
    """From the space's values (m, inputs) to (m, size), which is not finite where it has no value."""
    size: int
    space: Space
    inputs: TracedInputs
    fronts: Sequence[Front]
    runs: Array
    """In the cube."""
    guess: Traced | None = None
    """Shape (1, size). The form is fitted to what it leaves, and has no value where it has none."""

    def copy(self, limit: float, efforts: Sequence[Effort]) -> Copy:
        """The closest of ever larger forms, up to the first that is well within the limit."""
        rng, copies = np.random.default_rng(0), []
        for effort in efforts:
            copies.append(self._compared(self._fitted(effort, _AIM * limit, rng), effort.points, rng))
            if copies[-1].high <= _CLOSE * limit:
                break
        return min(copies, key=lambda copy: copy.high)

    def _fitted(self, effort: Effort, aim: float, rng: np.random.Generator) -> Traced:
        X, weights = self._training_points(effort.points, rng)
        count = min(_BASIS_POINTS, _MOST_VALUES // self.size)
        values = self.space.decode(X)
        first = self._wanted(values[:count])
        # An entry that has no value anywhere keeps none, and a point that lacks any other is left out.
        known = np.isfinite(first).any(axis=0)
        whole = np.isfinite(first[:, known]).all(axis=1)
        if not known.any() or not whole.any():
            return traced(np.full((1, self.size), np.nan))
        first, shares = first[whole][:, known], weights[:count][whole] / weights[:count][whole].sum()
        enough = aim * _spread(first, shares) * np.sqrt(known.sum())
        guess = traced(np.zeros((1, self.size)) if self.guess is None else self.guess)
        left = first - self._evaluated(guess, values[:count][whole])[:, known]
        # A guess that does not help still says where there is no value.
        guess, first = (
            (guess, left) if _spread(left, shares) <= _spread(first, shares) else (0 * guess, first)
        )
        centre, basis = np.full(self.size, np.nan), np.zeros((len(first), self.size))
        centre[known], leading = _components(first, shares, _TRUNCATED_SHARE * enough)
        if not len(leading):
            return traced(guess + centre)
        basis = basis[: len(leading)]
        basis[:, known] = leading
        scores = np.vstack([left[:, known] @ leading.T for left, _ in self._misses(guess + centre, values)])
        rows = np.isfinite(scores).all(axis=1)
        U, weights = self._coordinates(X[rows]), weights[rows] / weights[rows].sum()
        # A column that no point moves keeps its own scale.
        middle, unit = U.mean(axis=0), np.where(np.ptp(U, axis=0) > 0, U.std(axis=0), 1)
        runs = (self._coordinates(rng.permutation(self.runs)[: effort.centres // 2]) - middle) / unit
        form = fit_form((U - middle) / unit, scores[rows], weights, runs, effort, enough, rng)
        fitted = form((self._coordinates(self.inputs.cube) - middle) / unit) @ basis + centre
        return traced(fitted if self.guess is None else fitted + guess)

    def _training_points(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Some are even over the bounds, since a distribution's tails are where a rare event is sought."""
        X, weights = crowded(self.space, self.fronts, count, rng)
        even = admit(self.space, rng.random((int(_EVEN_SHARE * count), self.space.dim)))
        order = rng.permutation(len(X) + len(even))
        return np.vstack([X, even])[order], np.append(weights, np.full(len(even), weights.mean()))[order]

    def _compared(self, form: Traced, count: int, rng: np.random.Generator) -> Copy:
        """By evaluating the very graph that is written out."""
        X, weights = crowded(self.space, self.fronts, count, rng)
        squares, first = [], None
        for misses, predicted in self._misses(form, self.space.decode(X)):
            given = np.isfinite(predicted)
            wrong = np.where(given, np.nan_to_num(misses**2, nan=np.inf, posinf=np.inf), 0)
            squares.append(
                np.divide(
                    wrong.sum(axis=1),
                    given.sum(axis=1),
                    out=np.full(len(given), np.nan),
                    where=given.any(axis=1),
                )
            )
            first = predicted if first is None else first
        assert first is not None
        spread, square = _spread(first, weights[: len(first)]), np.concatenate(squares)
        weights, square = weights[~np.isnan(square)], square[~np.isnan(square)] / spread**2
        if not len(square) or np.isinf(square).any():
            return Copy(form, np.inf, np.inf, np.inf, spread, len(square))
        mean = np.average(square, weights=weights)
        doubt = np.linalg.norm(weights * (square - mean)) / weights.sum()
        return Copy(
            form, np.sqrt(mean), np.sqrt(mean + 2 * doubt), np.sqrt(square.max()), spread, len(square)
        )

    def _wanted(self, values: Array) -> Array:
        if self.guess is None:
            return self.predict(values)
        return np.where(np.isfinite(self._evaluated(self.guess, values)), self.predict(values), np.nan)

    def _misses(self, form: Traced, values: Array) -> Iterator[tuple[Array, Array]]:
        """For some points at a time, the predictions less the form, and the predictions."""
        step = _MOST_VALUES // self.size
        for start in range(0, len(values), step):
            predicted = self._wanted(values[start : start + step])
            yield predicted - self._evaluated(form, values[start : start + step]), predicted

    def _evaluated(self, form: Traced, values: Array) -> Array:
        return Graph({"": form.flat()}).evaluate(coded(self.space, values))[""]

    @cached_property
    def _coordinates(self) -> Callable[[Any], Any]:
        """From the cube to its own columns and the fronts'."""
        levels = [polynomial(front, self.space.dim, np.random.default_rng(0)) for front in self.fronts]
        return lambda X: np.hstack([X, *(level.coordinates(X) for level in levels)])


def _spread(Y: Array, weights: Array) -> float:
    """The root of the entries' mean variance, and never zero."""
    masked = np.ma.masked_invalid(Y)
    centre = np.ma.average(masked, axis=0, weights=weights)
    variance = np.ma.average((masked - centre) ** 2, axis=0, weights=weights).mean()
    return float(np.ma.filled(np.sqrt(variance) + _ROUNDING * abs(centre).max(), 0)) or 1.0


def _components(Y: Array, weights: Array, dropped: float) -> tuple[Array, Array]:
    """The mean, and the fewest principal directions (k, size) that leave out no more than `dropped`."""
    centre = weights @ Y
    _, sizes, directions = np.linalg.svd(np.sqrt(weights)[:, None] * (Y - centre), full_matrices=False)
    return centre, directions[np.cumsum(sizes[::-1] ** 2)[::-1] > dropped**2]
