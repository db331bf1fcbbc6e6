"""A quantity: an output, an entry of one or a formula of several, with its uncertainty.

Each is a function of independent scalar latents. Its moments, its draws and the scalar posterior that a
criterion takes all follow from that, here and nowhere else.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from doe_engine.gp.arrays import Indices, Mask
from doe_engine.plugin import derived
from doe_engine.plugin.compose import Rescaled, ScaledBelief, Wrapper, conditioned
from doe_engine.plugin.fields import (
    ALL,
    DrawnBelief,
    Entries,
    FieldBelief,
    FieldPosterior,
    FieldRuns,
    balanced_normals,
    defined_mean,
    spread_entries,
)
from doe_engine.plugin.protocols import TARGET, Array, Belief, Findings, Posterior

BLOCK_VALUES = 2**15
"""Values that are predicted at a time. Their draws then take some tens of megabytes."""
POOLED_ENTRIES = 512
"""Of a large field, so many stand for all in a mean over its entries."""
_TINY = 1e-150  # Its square is still a number.


@dataclass(frozen=True)
class Quantity:
    """It has `size` entries, on the scale on which it is learnt. One number is one entry."""

    field: FieldPosterior
    latents: Sequence[Posterior]
    """The field's, as they have been calibrated or conditioned."""
    runs: FieldRuns
    """The target's results."""
    ids: Indices
    """Of those runs."""
    width: int
    """The most values that it handles for one point, those of a formula's parts included."""

    @property
    def size(self) -> int:
        return int(self.runs.Y.shape[1])

    def changed(self, change: Callable[[Posterior], Posterior]) -> Quantity:
        """With something done to each latent."""
        changed = [change(latent) for latent in self.distinct]
        return replace(self, latents=[changed[group] for group in self.groups])

    def widened(self, factor: float) -> Quantity:
        return self.changed(lambda latent: Rescaled(latent, factor))

    def knowing(self, X: Array, sources: Indices) -> Quantity:
        """Once runs at X (k, d) by `sources` (k,) are sure to be made."""
        return self.changed(lambda latent: _Knowing(latent, X, sources))

    def only_from(self, sources: Mask) -> Quantity:
        """With nothing to learn from a run of any other source."""
        return self if sources.all() else self.changed(lambda latent: _OnlyFrom(latent, sources))

    def moments(self, X: Array, entries: Entries = ALL, *, noise: bool = True) -> tuple[Array, Array]:
        """The mean and variance (m, entries) of a new run, or of the noise-free response."""
        mean, variance = np.empty((2, len(X), len(np.arange(self.size)[entries])))
        for rows, belief, *_ in self._blocks(X, self._latent_moments(X, noise), entries):
            mean[rows], variance[rows] = belief.mean, belief.variance
        return mean, variance

    def marginal_draws(self, X: Array, pairs: int, *, noise: bool = True) -> Iterator[tuple[slice, Array]]:
        """For some rows of X at a time, balanced draws (draws, rows, size) of each point by itself."""
        return self.deviated(X, balanced_normals(len(self.latents), pairs), noise=noise)

    def deviated(self, X: Array, normals: Array, *, noise: bool = True) -> Iterator[tuple[slice, Array]]:
        """The same, where the latents lie so many deviations (draws, k) from their means."""
        blocks = self._blocks(X, self._latent_moments(X, noise), ALL, len(normals) // 64)
        for rows, belief, mean, spread in blocks:
            yield rows, belief.values(mean + spread * normals[:, None])

    def sample(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        """Joint draws of the noise-free response, of shape (count, m, size)."""
        drawn = np.empty((count, len(X), len(self.latents)))
        for group, latent in enumerate(self.distinct):
            copies = np.flatnonzero(self.groups == group)
            flat = derived.sample(latent, X, count * len(copies), rng)
            drawn[:, :, copies] = flat.reshape(count, len(copies), len(X)).mT
        return self.values(X, drawn)

    def values(self, X: Array, latents: Array) -> Array:
        """From any draws of its latents at X, (draws, m, k), to its own, (draws, m, size)."""
        values = np.empty((len(latents), len(X), self.size))
        for rows, belief, *_ in self._blocks(X, self._latent_moments(X, False), ALL, len(latents) // 64):
            values[:, rows] = belief.values(latents[:, rows])
        return values

    def sensitivities(self, X: Array) -> list[tuple[Posterior, Array]]:
        """Each distinct latent, with the factors (m,) by which its variance adds to that of `posterior`."""
        slopes = _Linearised(self).at(X).slopes
        return [(latent, np.vecdot(a, a)) for latent, a in zip(self.distinct, slopes, strict=True)]

    @cached_property
    def posterior(self) -> Posterior:
        """As one normal number at each point, for a criterion. That of a curve is pooled over its entries."""
        return self.latents[0] if isinstance(self.field, Number) else _Linearised(self)

    @cached_property
    def distinct(self) -> list[Posterior]:
        return list({id(latent): latent for latent in self.latents}.values())

    @cached_property
    def groups(self) -> Indices:
        """For each latent, its place among the distinct ones."""
        places = {id(latent): place for place, latent in enumerate(self.distinct)}
        return np.array([places[id(latent)] for latent in self.latents], dtype=np.int64)

    def _by_latent(self, columns: Sequence[Array], count: int) -> Array:
        return np.reshape(columns, (len(columns), count))[self.groups].T

    def _latent_moments(self, X: Array, noise: bool) -> tuple[Array, Array]:
        found = [derived.moments(latent, X) for latent in self.distinct]
        mean, variance, added = (self._by_latent([each[at] for each in found], len(X)) for at in range(3))
        return mean, variance + noise * added

    def _blocks(
        self, X: Array, latents: tuple[Array, Array], entries: Entries, load: int = 1
    ) -> Iterator[tuple[slice, FieldBelief, Array, Array]]:
        """Rows of X, the belief there, and the latents' means and standard deviations."""
        width = self.width if entries is ALL or self.width > self.size else len(np.arange(self.size)[entries])
        step = max(1, BLOCK_VALUES // (max(width, len(self.latents)) * max(load, 1)))
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            mean, variance = latents[0][rows], latents[1][rows]
            yield rows, self.field.given(X[rows], mean, variance, entries), mean, np.sqrt(variance)


class Number:
    """A scalar posterior as a field of one entry, which is its one latent."""

    def __init__(self, posterior: Posterior) -> None:
        self.latents = [posterior]

    def given(self, X: Array, mean: Array, variance: Array, entries: Entries = ALL, /) -> FieldBelief:
        return _NumberBelief(mean, variance)

    def leave_one_out(self) -> tuple[Array, Array]:
        residual, variance = self.latents[0].leave_one_out()
        return residual[:, None], variance[:, None]


@dataclass(frozen=True)
class _NumberBelief:
    mean: Array
    variance: Array

    def values(self, latents: Array, /) -> Array:
        return latents


class _Knowing(Wrapper):
    """Conditioned only when it is first used, which a criterion may never do."""

    def __init__(self, base: Posterior, X: Array, sources: Indices) -> None:
        super().__init__(base)
        self._conditioned = cache(lambda: conditioned(base, X, sources))

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        return self._conditioned().at(X, source)


class _OnlyFrom(Wrapper):
    def __init__(self, base: Posterior, sources: Mask) -> None:
        super().__init__(base)
        self._sources = sources

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        belief = self.base.at(X, source if self._sources[source] else TARGET)
        return ScaledBelief(belief, belief.mean, float(self._sources[source]), 1.0)


class _Linearised:
    """q(x) ≈ mean(x) + Σⱼ aⱼ(x) (zⱼ(x) − its mean), with a scaled so that the variance is exact.

    For one number, aⱼ is the regression of its draws on latent j, which sees past a kink as a derivative
    would not. For several entries the mean and the variance are averages over them, and aⱼ is the size of
    the change that latent j makes. Where a formula is undefined, the mean is NaN and the variance zero.
    """

    def __init__(self, quantity: Quantity) -> None:
        self._quantity, self._entries = quantity, spread_entries(quantity.size, POOLED_ENTRIES)
        groups = quantity.groups == np.arange(len(quantity.distinct))[:, None]
        self._columns = groups if quantity.size == 1 else np.eye(len(groups), dtype=bool)
        self._steps = np.vstack([np.zeros(groups.shape[1]), groups])

    def at(self, X: Array, source: int = TARGET, /) -> _LinearisedBelief:
        quantity = self._quantity
        beliefs = [latent.at(X) for latent in quantity.distinct]
        totals = [belief.variance + belief.noise for belief in beliefs]
        latents = (quantity._by_latent(each, len(X)) for each in ([b.mean for b in beliefs], totals))
        (mean, variance), shares = np.empty((2, len(X))), np.empty((len(X), self._columns.shape[1]))
        for rows, belief, centre, spread in quantity._blocks(
            X, (next(latents), next(latents)), self._entries
        ):
            mean[rows], variance[rows] = defined_mean(belief.mean, 1), defined_mean(belief.variance, 1)
            shares[rows] = self._effects(belief, centre, spread)
        shares = np.nan_to_num(shares, posinf=0, neginf=0) + _TINY
        shares /= np.linalg.norm(shares, axis=1, keepdims=True)
        shares *= np.sqrt(np.nan_to_num(variance))[:, None]
        slopes = [
            shares[:, at] / np.sqrt(each)[:, None] for at, each in zip(self._columns, totals, strict=True)
        ]
        if source != TARGET:
            beliefs = [latent.at(X, source) for latent in quantity.distinct]
        return _LinearisedBelief(mean, beliefs, slopes)

    def leave_one_out(self) -> tuple[Array, Array]:
        residuals, variances = self._quantity.field.leave_one_out()
        if self._quantity.size == 1:
            return residuals[:, 0], variances[:, 0]
        known = np.where(np.isnan(residuals), np.nan, variances)
        return np.sqrt(defined_mean(residuals**2, 1)), defined_mean(known, 1)

    def findings(self) -> Findings:
        return derived.findings(self._quantity.field)

    def _effects(self, belief: FieldBelief, centre: Array, spread: Array) -> Array:
        if self._quantity.size == 1:
            normals = balanced_normals(centre.shape[1])
            if isinstance(belief, DrawnBelief):
                draws = belief.draws[..., 0]
            else:
                draws = belief.values(centre + spread * normals[:, None])[..., 0]
            return np.asarray(np.where(np.isfinite(draws), draws - belief.mean[:, 0], 0).T @ normals)
        values = belief.values(centre + spread * self._steps[:, None])
        return np.sqrt(defined_mean(np.square(values[1:] - values[0]), 2)).T


@dataclass(frozen=True)
class _LinearisedBelief:
    mean: Array
    latents: Sequence[Belief]
    slopes: Sequence[Array]
    """On the copies of each distinct latent, of shape (m, copies)."""

    @cached_property
    def variance(self) -> Array:
        return self._total([latent.variance for latent in self.latents])

    @cached_property
    def noise(self) -> Array:
        return self._total([latent.noise for latent in self.latents]) + _TINY**2

    def covariance(self, other: _LinearisedBelief, /) -> Array:
        total = np.zeros((len(self.mean), len(other.mean)))
        for mine, a, theirs, b in zip(self.latents, self.slopes, other.latents, other.slopes, strict=True):
            total += mine.covariance(theirs) * (a @ b.T)
        return total

    def _total(self, variances: Sequence[Array]) -> Array:
        terms = (np.vecdot(a, a) * variance for a, variance in zip(self.slopes, variances, strict=True))
        return sum(terms, np.zeros(len(self.mean)))
