"""The allowed points of inputs that constraints tie together, drawn evenly however small a share they are.

Points are drawn exactly under one linear constraint, and under the others by rejection. A region that is too
thin for that is first entered, by walking down the linear inequalities and then by subset simulation on the
rest (Au and Beck, 2001), and a walk then spreads a pool of points.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from doe_engine.spec.clauses import Clause, Comparison
from doe_engine.spec.columns import Array, Column
from doe_engine.spec.coordinates import Coordinates
from doe_engine.spec.flats import Flats
from doe_engine.spec.inputs import Input
from doe_engine.spec.tilting import Tilted
from doe_engine.spec.walk import Test, Walk

Points = tuple[Array, Column]
"""Values, with one for every input whether or not it exists, and their cases."""

POOL = 2048
_ROOMY = 1 / 100  # Of random points. Where fewer are allowed, rejection is slower than the walk.
_SWEEPS = 16  # Steps with each input that spread the pool. One sweep leaves 2/3 of a mixture's unevenness.
_FRESH_STEPS = 4  # They make a draw from the pool differ from earlier ones.
_KEPT = 0.2  # The share of the points that each level of the subset simulation keeps.
_LEVELS = 100  # They reach a region that is 10⁻⁷⁰ of the box.
_SEARCH_VALUES = 8192  # Points times inputs in that search, whose number of levels grows with the inputs too.


class Region:
    """Values have a column for each of its own inputs."""

    def __init__(self, inputs: Mapping[str, Input], clauses: Sequence[Clause]) -> None:
        self.coordinates, self.clauses = Coordinates(inputs), list(clauses)
        self.flats = Flats(self.coordinates, clauses)

    def meets(self, values: Array, clauses: Sequence[Clause] | None = None) -> Column:
        columns = self.coordinates.columns(values)
        present, allowed = self.coordinates.presence(columns), np.ones(len(values), dtype=bool)
        for clause in self.clauses if clauses is None else clauses:
            allowed &= clause.holds(columns, present, waived=True)
        return allowed

    def settled(self, values: Array, rng: np.random.Generator) -> Points:
        """Moved onto the equalities that they need, chosen at random."""
        return self.flats.settle(values, np.zeros(values.shape[1], dtype=bool), rng)

    def complete(self, values: Array, rng: np.random.Generator) -> Array:
        """From points that follow the inputs' own distributions to allowed ones, keeping those that are."""
        if self.flats.is_sum.sum() > (self._tilted is not None) or self._share < _ROOMY:
            return self._from_pool(len(values), rng)
        values = (
            self._random(len(values), rng)[0] if self.flats.is_sum.any() else self.settled(values, rng)[0]
        )
        while len(broken := np.flatnonzero(~self.meets(values))):
            drawn = self._random(min(int(len(broken) / self._share) + 64, 8 * POOL), rng)[0]
            found = drawn[self.meets(drawn)][: len(broken)]
            values[broken[: len(found)]] = found
        return values

    @cached_property
    def found(self) -> Points:
        """Some allowed points, not yet evenly spread. There are none if the region seems to be empty."""
        rng, grid = np.random.default_rng(0), self.coordinates.grid()
        if grid is not None:
            return self._allowed((grid, np.ones((len(grid), len(self.flats)), dtype=bool)), self.clauses)
        if self._share >= _ROOMY or any(each.is_curved_equality for each in self._alone):
            return self._allowed(self._probe, self.clauses)
        points = self._within_linear(self._probe, rng)
        if len(points[0]) and self._unchorded:
            count = int(np.clip(_SEARCH_VALUES / len(self.coordinates.varying), POOL // 8, POOL))
            points = self._descend(self._spread(points, None, rng, count=count), rng)
        return self._allowed(points, self.clauses)

    @property
    def linear(self) -> list[Comparison]:
        """The linear constraints that every point must meet."""
        return [each for each in self._alone if each.equality or each.ceiling]

    def _random(self, count: int, rng: np.random.Generator) -> Points:
        values = self.coordinates.quantiles(rng.random((count, len(self.coordinates.varying))))
        if not self._tilted:
            return self.settled(values, rng)
        values[:, self._tilted.columns] = self._tilted.draw(count, rng)
        return values, np.ones((count, len(self.flats)), dtype=bool)

    @cached_property
    def _tilted(self) -> Tilted | None:
        """For the only equality or, where there is none, the inequality that most points break."""
        equalities = [each for each in self._alone if each.equality]
        if len(self.flats) > min(len(equalities), 1):
            return None
        shares = np.random.default_rng(0).random((POOL, len(self.coordinates.varying)))
        values, linear = (
            self.coordinates.quantiles(shares),
            equalities or [each for each in self._alone if each.ceiling],
        )
        ranked = sorted(linear, key=lambda each: self.meets(values, [each]).sum())
        return Tilted.fitting(self.coordinates, ranked[0]) if ranked else None

    @cached_property
    def _probe(self) -> Points:
        return self._random(POOL, np.random.default_rng(0))

    @cached_property
    def _share(self) -> float:
        return float(self.meets(self._probe[0]).mean())

    @cached_property
    def _alone(self) -> list[Comparison]:
        """The comparisons that every point must meet."""
        always = self.coordinates.conditions.keys().isdisjoint
        return [clause for clause in self.clauses if isinstance(clause, Comparison) and always(clause.names)]

    @cached_property
    def _walk(self) -> Walk:
        return Walk(self.coordinates, self.flats, [each.ceiling for each in self._alone if each.ceiling])

    @cached_property
    def _unchorded(self) -> list[Clause]:
        """The clauses that a step may break. With steps, a point can land on the very edge of a `<`."""
        stepped = {name for name, kind in self.coordinates.inputs.items() if 1 < kind.count < np.inf}
        edged = [each for each in self._alone if each.sign in ("<", ">") and stepped.intersection(each.names)]
        kept = [each for each in self._alone if (each.equality or each.ceiling) and each not in edged]
        return [clause for clause in self.clauses if clause not in kept]

    @property
    def _test(self) -> Test | None:
        return (lambda values: self.meets(values, self._unchorded)) if self._unchorded else None

    @cached_property
    def _pool(self) -> Points:
        return self._allowed(self._spread(self.found, self._test, np.random.default_rng(0)), self.clauses)

    def _from_pool(self, count: int, rng: np.random.Generator) -> Array:
        (values, cases), leads = self._pool, rng.permutation(self._walk.movable).tolist()
        rows = np.resize(rng.permutation(len(values)), count)
        # Beyond the pool's size points repeat, and must walk further to part.
        leads = leads[:_FRESH_STEPS] if count <= POOL else leads * _FRESH_STEPS
        return self._walk.run(values[rows], cases[rows], leads, self._test, rng)

    def _allowed(self, points: Points, clauses: Sequence[Clause]) -> Points:
        allowed = self.meets(points[0], clauses)
        return points[0][allowed], points[1][allowed]

    def _spread(
        self,
        points: Points,
        test: Test | None,
        rng: np.random.Generator,
        sweeps: int = _SWEEPS,
        count: int = POOL,
    ) -> Points:
        rows = np.resize(rng.permutation(len(points[0])), count)
        values, cases = points[0][rows], points[1][rows]
        return self._walk.run(values, cases, self._walk.movable * sweeps, test, rng), cases

    def _within_linear(self, points: Points, rng: np.random.Generator) -> Points:
        """Points that meet the linear constraints. Where walking finds none, linear programming may."""
        linear, walk = self.linear, self._walk
        values, cases = self._allowed(points, [each for each in linear if each.equality])
        if self.meets(points[0], linear).mean() >= _ROOMY:
            return self._allowed(points, linear)
        if (centre := self.centre()) is None:
            return values[:0], cases[:0]
        for _ in range(_SWEEPS if len(values) else 0):
            values = walk.run(values, cases, walk.movable, None, rng)
            if self.meets(values, linear).mean() > 1 / 2:
                break
        if self.meets(values, linear).any():
            return self._allowed((values, cases), linear)
        return self._allowed(self.settled(np.where(np.isnan(centre), points[0], centre), rng), linear)

    def centre(self) -> Array | None:
        """The middle of the largest ball within the linear constraints, with NaN for inputs in none."""
        from scipy.optimize import linprog

        flats, walk, linear = self.flats, self._walk, self.linear
        size, sums = len(flats.low), slice(sum(each.equality is not None for each in linear))
        faces = np.vstack([walk.weights * flats.ranges, np.eye(size), -np.eye(size)])
        ceilings = np.concatenate([walk.totals - walk.weights @ flats.low, np.ones(size), np.zeros(size)])
        lengths, equal = np.linalg.norm(faces, axis=1), flats.weights[sums] * flats.ranges
        scales = np.linalg.norm(equal, axis=1)
        solved = linprog(
            np.append(np.zeros(size), -1),
            np.column_stack([faces / lengths[:, None], np.ones(len(faces))]),
            ceilings / lengths,
            np.column_stack([equal / scales[:, None], np.zeros(len(equal))]),
            (flats.totals[sums] - flats.weights[sums] @ flats.low) / scales,
        )
        if not solved.success:
            return None
        values = flats.low + flats.ranges * solved.x[:-1]
        used = {name for each in linear for name in each.names}
        inputs = zip(self.coordinates.inputs.items(), values[:, None], strict=True)
        return np.concatenate(
            [kind.nearest(value) if name in used else [np.nan] for (name, kind), value in inputs]
        )

    def _descend(self, points: Points, rng: np.random.Generator) -> Points:
        """Keep the points that fall least short, spread them under that level, and so on down to zero."""

        def shortfalls(values: Array) -> Array:
            columns = self.coordinates.columns(values)
            present = self.coordinates.presence(columns)
            return np.array(
                [np.broadcast_to(each.shortfall(columns, present), len(values)) for each in self._unchorded]
            )

        sizes = np.array([np.median(row[row > 0]) if row.any() else 1.0 for row in shortfalls(points[0])])

        def is_under(level: float, values: Array) -> Column:
            return np.asarray((1 / sizes) @ shortfalls(values) <= level)

        level = np.inf
        for left in range(_LEVELS, 0, -1):
            total = (1 / sizes) @ shortfalls(points[0])
            if not len(lower := total[total < level]):
                break
            before, level = level, min(np.quantile(total, _KEPT, method="lower"), lower.max())
            # Gains only shrink, so stop where even the best point's would not reach zero in time.
            if not level or (before - total.min()) * left < total.min():
                break
            kept = points[0][total <= level], points[1][total <= level]
            points = self._spread(kept, partial(is_under, level), rng, 1, len(total))
        return points


def regions(coordinates: Coordinates, clauses: Sequence[Clause]) -> list[Region]:
    """Clauses that share no varying input, even through a `when`, make regions that are sampled apart."""
    groups: list[tuple[set[str], list[Clause]]] = []
    for clause in clauses:
        names, own = set(clause.names) or {coordinates.names[0]}, [clause]
        for name in reversed(coordinates.conditions):
            names |= set(coordinates.conditions[name].names) if name in names else set()
        for group in [group for group in groups if (group[0] & names).intersection(coordinates.varying)]:
            groups.remove(group)
            names, own = names | group[0], group[1] + own
        groups.append((names, own))
    return [
        Region({name: kind for name, kind in coordinates.inputs.items() if name in names}, own)
        for names, own in groups
    ]
