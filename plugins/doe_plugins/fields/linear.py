"""A field that is a known function of the inputs plus a weighted sum of its latents."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from doe_engine.plugin import Array, Findings, Posterior
from doe_engine.plugin.fields import ALL, Entries

_PATTERNS = 12  # Of the error. More would make every draw dearer, and change only small correlations.


def patterns(residuals: Array) -> Array:
    """Loadings (k, v) of size one, with the covariance of held-out residuals (n, v) up to a factor.

    They are the residuals' leading components, scaled entry by entry so that each variance is kept whole.
    """
    squares, vectors = np.linalg.eigh(residuals @ residuals.T)
    loadings = vectors[:, -min(_PATTERNS, residuals.shape[1]) :].T @ residuals
    whole, kept = (np.einsum("nv,nv->v", each, each) for each in (residuals, loadings))
    factors = np.divide(whole, kept, out=np.zeros_like(whole), where=kept > 0)
    return np.asarray(loadings * np.sqrt(factors) / np.sqrt(squares.sum() or 1))


@dataclass(frozen=True)
class LinearBelief:
    offset: Array
    """Shape (m, entries). NaN for an entry that no run has given."""
    loadings: Array
    means: Array
    variances: Array

    @cached_property
    def mean(self) -> Array:
        return self.values(self.means)

    @cached_property
    def variance(self) -> Array:
        return np.asarray(self.variances @ self.loadings**2 + 0 * self.offset)

    def row(self, row: int) -> LinearBelief:
        """At one of its points."""
        at = slice(row, row + 1)
        return replace(self, offset=self.offset[at], means=self.means[at], variances=self.variances[at])

    def values(self, latents: Array, /) -> Array:
        flat = latents.reshape(-1, len(self.loadings)) @ self.loadings
        values = flat.reshape(*latents.shape[:-1], -1)
        values += self.offset
        return values


@dataclass(frozen=True)
class Linear:
    offset: Callable[[Array, Entries], Array]
    latents: Sequence[Posterior]
    loadings: Array
    """Shape (k, v)."""
    Y: Array
    """The target's runs, with their gaps filled."""
    residuals: Callable[[], Array]
    """Theirs when they are held out. For a large field it is made only if it is needed."""
    told: Findings

    def given(self, X: Array, mean: Array, variance: Array, entries: Entries = ALL, /) -> LinearBelief:
        offset = self.offset(X, entries)
        return LinearBelief(offset, self.loadings[:, entries], mean, variance)

    def left_out(self) -> LinearBelief:
        """About each run of the target, from the others."""
        variances = np.column_stack([latent.leave_one_out()[1] for latent in self.latents])
        return LinearBelief(self.Y - self.residuals(), self.loadings, 0 * variances, variances)

    def leave_one_out(self) -> tuple[Array, Array]:
        return self.residuals(), self.left_out().variance

    def findings(self) -> Findings:
        return self.told
