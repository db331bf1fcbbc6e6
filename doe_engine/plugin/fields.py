"""What a way of modelling curves and fields must offer.

A run gives v values, flattened with the last axis fastest. They are modelled as a function of k independent
scalar processes, the latents. The engine calibrates, conditions and draws those, so a plugin only says how
they make up the values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from scipy.special import ndtri

from doe_engine.gp.arrays import Array, Indices
from doe_engine.plugin.protocols import Posterior

if TYPE_CHECKING:
    from doe_engine.plugin.hooks import SurrogatePlugin

Entries = Indices | slice
"""Some of the v values."""
ALL = slice(None)
_LEAST_PAIRS = 32  # Of draws. Their mean is then off by under a tenth of the standard deviation.


class FieldRuns(NamedTuple):
    """The runs of one source."""

    X: Array
    """Shape (n, d)."""
    Y: Array
    """Shape (n, v). NaN where a value is missing, as past a curve's end. Each run has at least one."""


@dataclass(frozen=True)
class FieldData:
    """All that is known of one output with axes."""

    runs: Sequence[FieldRuns]
    """By source. The target has at least one run; a cheap source may have none."""
    shape: tuple[int, ...]
    coordinates: tuple[Array | None, ...]
    """Of each axis, or None for members that have no order."""
    surrogate: SurrogatePlugin
    """The campaign's own, for whatever is modelled as one number. It takes runs of all these sources."""
    focus: tuple[int, ...] = ()
    """The few entries that formulas hinge on, such as those near a maximum. Only `learn` is given them."""


class FieldBelief(Protocol):
    """The values at m points, for latents of known means and variances."""

    @property
    def mean(self) -> Array:
        """Shape (m, entries)."""

    @property
    def variance(self) -> Array:
        """Shape (m, entries), never negative."""

    def values(self, latents: Array, /) -> Array:
        """From draws of the latents (draws, m, k) to those of the values (draws, m, entries)."""


class FieldPosterior(Protocol):
    """An immutable distribution of the target's values."""

    @property
    def latents(self) -> Sequence[Posterior]:
        """One that is listed several times stands for so many independent copies, at the cost of one."""

    def given(self, X: Array, mean: Array, variance: Array, entries: Entries = ALL, /) -> FieldBelief:
        """The belief at X, where the latents have this mean and variance, each of shape (m, k)."""

    def leave_one_out(self) -> tuple[Array, Array]:
        """For each target run, Y minus its prediction from the other runs, and that residual's variance."""


class DrawnBelief:
    """A belief that is not linear in its latents. A subclass gives `values`; the moments follow by draws."""

    def __init__(self, mean: Array, variance: Array) -> None:
        self._centre, self._spread = mean, np.sqrt(variance)

    def values(self, latents: Array, /) -> Array:
        raise NotImplementedError

    @cached_property
    def draws(self) -> Array:
        """The values at `balanced_normals`. The same serve every point, so the moments are smooth in X."""
        return self.values(self._centre + self._spread * balanced_normals(self._centre.shape[1])[:, None])

    @cached_property
    def mean(self) -> Array:
        return defined_mean(self.draws)

    @cached_property
    def variance(self) -> Array:
        return defined_mean(np.square(self.draws - self.mean))


def defined_mean(values: Array, axis: int = 0) -> Array:
    """The mean of the finite values along an axis, and NaN where there is none."""
    finite = np.isfinite(values)
    if finite.all():
        return np.asarray(values.mean(axis=axis))
    with np.errstate(invalid="ignore"):
        return np.asarray(values.sum(axis=axis, where=finite) / finite.sum(axis=axis))


@cache
def balanced_normals(count: int, pairs: int = _LEAST_PAIRS) -> Array:
    """Draws (draws, count) with a mean of exactly 0 and a covariance of exactly I.

    So the moments of a linear function are exact. Each column is stratified, and each draw has its opposite.
    """
    pairs, rng = max(pairs, count), np.random.default_rng(0)
    sizes = rng.permuted(np.tile(ndtri((1 + (np.arange(pairs) + 0.5) / pairs) / 2), (count, 1)), axis=1).T
    left, _, right = np.linalg.svd(sizes * rng.choice([-1, 1], sizes.shape), full_matrices=False)
    normals: Array = np.sqrt(pairs) * np.concatenate([left @ right, -left @ right])
    normals.flags.writeable = False
    return normals


def spread_entries(size: int, count: int) -> Entries:
    """At most `count` of so many entries, the same each time, to estimate a mean over all of them."""
    return ALL if size <= count else np.sort(np.random.default_rng(0).choice(size, count, replace=False))
