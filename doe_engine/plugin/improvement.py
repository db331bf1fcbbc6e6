"""The expected improvement of an optimum or of a Pareto front, and the search for where it is greatest."""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np
from scipy import optimize

from doe_engine.gp.arrays import Array, Indices
from doe_engine.plugin.derived import stencil
from doe_engine.plugin.pareto import open_boxes, undominated
from doe_engine.plugin.terms import SplitNormal, Terms

_REFERENCE = 0.1  # Of an objective's range along the front: how far past its ends a gain still counts.
_TAIL = 1e6  # Beyond so many deviations a score grows as its logarithm, so that no gain rounds to zero.
_PRECISION = 1e-7  # Of a term's spread. A search keeps so far inside a condition that is known exactly.
_RADII = np.geomspace(1e-3, 0.3, 128)  # Of the points that are scattered around the front.
_ITERATIONS = 12  # Of a local search. The next ask starts from the run that this one finds.
_THOROUGH = 100  # The iterations of a search for an answer, which no later search takes further.
_LUCK = 1, 3  # Deviations, on either side of a 95% interval's two.
_WAY = np.linspace(0, 1, 13)[1:]  # From one of those optima to the next.
_FIRST_STEP = 0.1  # Of the cube. SLSQP's first step is the loss's slope, and a whole one leaves the basin.
_STEP = 1e-4  # Of central differences of the gain, whose tails magnify a variance's rounding.
_FINE_STEP = 1e-5  # Of those of the terms. An optimum on a kink is found no closer than this.
_MOST_VALUES = 2**20  # Of points by boxes at a time.


def front_rows(values: Array, objectives: int) -> Indices:
    """Of terms (n, terms), the rows that meet every condition and that no other such row beats."""
    allowed = np.flatnonzero((values[:, objectives:] >= 0).all(axis=1) & np.isfinite(values).all(axis=1))
    return allowed[undominated(values[allowed, :objectives])]


class Improvement:
    """The volume that a run is expected to add to what the allowed runs dominate, if it is allowed itself.

    With one objective that is the expected improvement, and until a run is allowed it is the
    probability of finding one. A pending run counts with its predicted terms. `boldness` multiplies the
    deviations. Terms have Student's tails: with a normal's, a model that is wrongly sure of all other places
    would prefer a run beside the best one, however little that can gain.
    """

    def __init__(self, terms: Terms, pending: Array, boldness: float = 1.0) -> None:
        self._terms, self._count = terms, terms.objectives
        X, Y = terms.quantity.runs
        self._X = np.vstack([X, pending])
        self._known = known = np.vstack([Y, SplitNormal.of(terms.quantity, pending).median])
        self._front = front_rows(known, self._count)
        # A pending run that is predicted to lead already seeks the bottom of the best basin.
        self._boldness = 1.0 if (self._front >= len(X)).any() else boldness
        defined = np.ma.masked_invalid(np.vstack([known, np.full(known.shape[1], np.nan)]))
        spread = np.ma.filled(defined.max(axis=0) - defined.min(axis=0), 0)
        self._spread = np.where(spread > 0, spread, 1)

    def __call__(self, X: Array) -> Array:
        """Σ over the open boxes of Πⱼ E[(uⱼ − max(lⱼ, yⱼ))₊], times the probability of each condition."""
        step = max(1, _MOST_VALUES // (len(self._boxes[0]) if len(self._front) else 1))
        return np.concatenate([self._gain(X[at : at + step]) for at in range(0, max(len(X), 1), step)])

    def contenders(self, pool: Array, rng: np.random.Generator) -> Array:
        """Points in the order of their gain, from a pool, from around the front and from local searches.

        The gain gathers in ever narrower peaks, on ridges along the conditions, which no sample would hit.
        """
        leaders = self._X[rng.permutation(self._front)].clip(0, 1)
        X = self._ranked(np.vstack([pool, self._scattered(leaders, rng)]))
        far = self._ranked(pool)[0]
        near = leaders[0] if self._count == 1 and len(leaders) else X[0]
        ends = np.array([self._descend(near, 1), self._descend(near, -1), self._descend(far, -1)])
        X = self._ranked(np.vstack([self._scattered(ends, rng)[::2], X[: len(pool)]]))
        return self._ranked(np.vstack([ends, self._climb(np.vstack([ends, far, X[0]])), X]))

    def extremes(self, caution: int = 0, iterations: int = _ITERATIONS) -> Array:
        """For each objective by itself, the point where it is least, sought from the front's end."""
        found = [self._descend(end, caution, only, iterations) for only, end in enumerate(self._ends)]
        return self._snapped(np.array(found))

    def prospects(self) -> Array:
        """Points on the way from the front's ends to where each objective would be least with more luck.

        An interval's far end lies among them, at whatever number of deviations it reaches.
        """
        path = np.array([self._ends, *(self.extremes(-luck, _THOROUGH) for luck in _LUCK)])
        points = path[:-1] + _WAY[:, None, None, None] * np.diff(path, axis=0)
        return self._snapped(points.reshape(-1, path.shape[-1]))

    @property
    def _ends(self) -> Array:
        rows = self._front[self._known[self._front, : self._count].argmin(axis=0)]
        return np.asarray(self._X[rows].clip(0, 1))

    def _gain(self, X: Array) -> Array:
        belief = SplitNormal.of(self._terms.quantity, X)
        allowed = _student(belief.score[:, self._count :] / self._boldness)[0].prod(axis=1)
        return np.asarray(np.fmax(self._volume(belief) * allowed, 0))

    def _volume(self, belief: SplitNormal) -> Array:
        """NaN where an objective has no value."""
        if not len(self._front):  # The allowed points may all be worse than every run so far.
            return np.asarray(1 + 0 * belief.median[:, : self._count].sum(axis=1))
        volumes = np.ones(1)
        for objective, (edges, lower, upper) in enumerate(self._edges):
            median, deviation = belief.median[:, [objective]], self._boldness * belief.below[:, [objective]]
            reach = deviation * _student((edges - median) / deviation)[1]
            reach[:, 0] = 0  # The first edge is −∞.
            volumes = volumes * (reach[:, upper] - reach[:, lower])
        return np.asarray(volumes.sum(axis=1))

    @cached_property
    def _boxes(self) -> tuple[Array, Array]:
        """What no run dominates, up to a little past the ends that the front has or is predicted to have."""
        whole = front = self._known[self._front]
        if self._terms.ends is not None:
            whole = np.vstack([front, self._terms.ends])
        whole = whole[front_rows(whole, self._count), : self._count]
        reach = np.maximum(np.ptp(whole, axis=0), _REFERENCE * self._spread[: self._count])
        return open_boxes(front[:, : self._count], whole.max(axis=0) + _REFERENCE * reach)

    @cached_property
    def _edges(self) -> list[tuple[Array, Indices, Indices]]:
        """For each objective, the boxes' distinct edges, and each box's two places among them."""
        found = [np.unique(ends, return_inverse=True) for ends in np.concatenate(self._boxes).T]
        return [(np.maximum(edges, edges[1]), *places.reshape(2, -1)) for edges, places in found]

    def _snapped(self, X: Array) -> Array:
        return self._terms.snap(X.clip(0, 1))

    def _ranked(self, X: Array) -> Array:
        X = self._snapped(X)
        return X[np.argsort(-self(X))]

    def _scattered(self, centres: Array, rng: np.random.Generator) -> Array:
        if not len(centres):
            return centres
        steps = _RADII[:, None] * rng.standard_normal((len(_RADII), centres.shape[1]))
        return np.asarray(np.resize(centres, steps.shape) + steps)

    def _descend(
        self, start: Array, caution: int, only: int | None = None, iterations: int = _ITERATIONS
    ) -> Array:
        """Lower `only` one objective, or all by the same share of their spreads, with no margin below zero.

        With a caution of 1, the margins count as a deviation worse than predicted. With −1, all terms count
        as a deviation better, and with 0 as predicted.
        """
        lowered, dim = np.arange(len(self._spread)) < self._count, len(start)

        @lru_cache(maxsize=1)
        def room(x: tuple[float, ...]) -> tuple[Array, Array]:
            points = np.vstack([x, stencil(np.array([x]), _FINE_STEP)])
            median, below, _ = SplitNormal.of(self._terms.quantity, self._terms.snap(points))
            shifts = np.where(lowered, max(-caution, 0), -caution) * below
            values = (np.where(lowered, -median, median) + shifts) / self._spread - _PRECISION
            up, down = (values := np.nan_to_num(values, nan=-1))[1:].reshape(2, dim, -1)
            return values[0], (up - down).T / (2 * _FINE_STEP)

        first = room(tuple(start))[0] * lowered
        kept = ~lowered | (only is None) | (np.arange(len(lowered)) == only)
        found = optimize.minimize(
            lambda v: (-_FIRST_STEP * v[-1], -_FIRST_STEP * np.eye(dim + 1)[-1]),
            np.append(start, 0),
            jac=True,
            method="SLSQP",
            bounds=[*[(0, 1)] * dim, (None, None)],
            constraints={
                "type": "ineq",
                "fun": lambda v: (room(tuple(v[:-1]))[0] - first - lowered * v[-1])[kept],
                "jac": lambda v: np.column_stack([room(tuple(v[:-1]))[1], -1.0 * lowered])[kept],
            },
            options={"maxiter": iterations, "ftol": _FIRST_STEP * _PRECISION},
        )
        return np.where(np.isfinite(found.x[:-1]), found.x[:-1], start)

    def _climb(self, starts: Array) -> Array:
        """Raise the logarithm of the gain from each start. One search takes them all, as a call is slow."""
        count, dim = starts.shape

        def loss(flat: Array) -> tuple[float, Array]:
            X = flat.reshape(count, dim)
            gains = self(self._terms.snap(np.vstack([X, stencil(X, _STEP)])))
            losses = -np.log(gains + np.finfo(float).tiny)
            slopes = np.array([1, -1]) @ losses[count:].reshape(count, 2, dim) / (2 * _STEP)
            return losses[:count].sum(), slopes.ravel()

        options = {"maxiter": _ITERATIONS, "maxfun": 2 * _ITERATIONS}
        found = optimize.minimize(
            loss, starts.ravel(), jac=True, bounds=optimize.Bounds(0, 1), options=options
        )
        return np.reshape(found.x, starts.shape)


def _softened(z: Array) -> Array:
    return np.asarray(np.maximum(z, -_TAIL * (1 + np.log(np.maximum(-z / _TAIL, 1)))))


def _student(z: Array) -> tuple[Array, Array]:
    """P(T < z) and E[(z − T)₊], for Student's T of four degrees and variance one.

    With r = √(2 + z²) and u = 1 + z/r they are u²(3 − u)/4 and ru²/4.
    """
    r = np.sqrt(2 + np.square(z := _softened(z)))
    u = np.where(z < 0, 2 / (r + abs(z)), r + z) / r
    return u * u * (3 - u) / 4, r * u * u / 4
