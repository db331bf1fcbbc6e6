"""A formula of quantities, as one more quantity."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from doe_engine.gp.arrays import Array, Indices
from doe_engine.gp.prior import spans
from doe_engine.plugin.fields import ALL, DrawnBelief, Entries, FieldBelief, FieldRuns, defined_mean
from doe_engine.plugin.protocols import Findings
from doe_engine.plugin.quantity import Quantity

Function = Callable[[Array, Sequence[Array]], Array]
"""From points (m, d) and its parts (..., m, their sizes) to a formula's values (..., m, its size)."""

_MOST_VALUES = 2**22  # Of a part's draws at a time.
_RESAMPLED = 32  # Runs whose misses stand for those that a left-out run could have had.


def formula_of(function: Function, parts: Sequence[Quantity], runs: FieldRuns, ids: Indices) -> Quantity:
    """Its `runs`, with these ids, are among those of every part. The parts are taken as independent."""
    field = _Formula(function, parts, runs, ids)
    return Quantity(field, field.latents, runs, ids, field.width)


class _Formula:
    def __init__(self, function: Function, parts: Sequence[Quantity], runs: FieldRuns, ids: Indices) -> None:
        self.function, self.parts, self._runs, self._ids = function, parts, runs, ids
        self.latents = [latent for part in parts for latent in part.latents]
        self.spans = spans(len(part.latents) for part in parts)
        self.width = reduce(max, (part.width for part in parts), int(runs.Y.shape[1]))

    def given(self, X: Array, mean: Array, variance: Array, entries: Entries = ALL, /) -> FieldBelief:
        return _FormulaBelief(self, X, mean, variance, entries)

    def findings(self) -> Findings:
        return Findings("A formula, which is predicted from the models of its parts.")

    def leave_one_out(self) -> tuple[Array, Array]:
        """The formula of its parts' predictions, each disturbed by the standardised misses of other runs.

        Whole runs are resampled, which keeps the correlation among entries and among parts.
        """
        (X, Y), found = self._runs, []
        for part in self.parts:
            rows = np.searchsorted(part.ids, self._ids)
            residuals, variances = (each[rows] for each in part.field.leave_one_out())
            spread = np.sqrt(variances)
            misses = np.divide(residuals, spread, out=np.zeros_like(spread), where=spread > 0)[-_RESAMPLED:]
            found.append((part.runs.Y[rows] - residuals, spread, np.nan_to_num([*misses, *-misses])))
        mean, variance = np.empty((2, *Y.shape))
        for row in range(len(Y)):
            drawn = [(centre[row] + spread[row] * misses)[:, None] for centre, spread, misses in found]
            values = self.function(X[[row]], drawn).reshape(-1, Y.shape[1])
            mean[row] = defined_mean(values)
            variance[row] = defined_mean(np.square(values - mean[row]))
        return Y - mean, variance


class _FormulaBelief(DrawnBelief):
    def __init__(self, formula: _Formula, X: Array, mean: Array, variance: Array, entries: Entries) -> None:
        super().__init__(mean, variance)
        self._formula, self._X, self._entries = formula, X, entries
        self._parts = [
            (part.field.given(X, mean[:, at], variance[:, at]), at)
            for part, at in zip(formula.parts, formula.spans, strict=True)
        ]

    def values(self, latents: Array, /) -> Array:
        step, found = max(1, _MOST_VALUES // (len(self._X) * self._formula.width)), []
        for start in range(0, len(latents), step):
            some = latents[start : start + step]
            values = self._formula.function(self._X, [part.values(some[..., at]) for part, at in self._parts])
            found.append(np.broadcast_to(values, (*some.shape[:2], values.shape[-1]))[..., self._entries])
        return np.concatenate(found)
