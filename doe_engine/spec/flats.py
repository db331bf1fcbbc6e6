"""Moving points onto linear equalities.

An equality that stands alone always applies. One beside an `or`, or a zero that `nonzero` counts, applies
only to the points that need it. Which apply to a point is its *case*, a row of truth values.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from doe_engine.spec.clauses import Clause, Comparison, Linear
from doe_engine.spec.columns import Array, Column, Indices
from doe_engine.spec.coordinates import Coordinates

_ROUNDS = 3  # Meeting one equality may break a clause that another would mend.
_INDEPENDENT = 1e-8  # A row of which less than this share is left, beside those before it, repeats them.


def as_matrix(forms: Sequence[Linear], names: Sequence[str]) -> tuple[Array, Array]:
    """The weights (forms, inputs) and the totals."""
    weights = np.reshape(
        [[form.weights.get(name, 0.0) for name in names] for form in forms], (-1, len(names))
    )
    return weights, np.array([form.total for form in forms])


def shortest_step(rows: Array, gaps: Array) -> Array:
    """For each point, the shortest d with rows @ d = gaps. Shapes (m, r, n), (m, r) and (m, n).

    Gram-Schmidt, which unlike a batched solve passes over rows that are zero or repeat others.
    """
    step, basis = np.zeros((len(rows), rows.shape[2])), list[Array]()
    for row, gap in zip(rows.swapaxes(0, 1), gaps.T, strict=True):
        rest = row
        for unit in basis:
            rest = rest - np.einsum("mn,mn->m", rest, unit)[:, None] * unit
        squared = np.einsum("mn,mn->m", rest, rest)
        length = np.where(
            squared > _INDEPENDENT**2 * np.einsum("mn,mn->m", row, row), np.sqrt(squared), np.inf
        )
        basis.append(rest / length[:, None])
        step += ((gap - np.einsum("mn,mn->m", row, step)) / length)[:, None] * basis[-1]
    return step


class Flats:
    """The equalities of some clauses. One with a single input is a *pin*, and the others are *sums*."""

    def __init__(self, coordinates: Coordinates, clauses: Sequence[Clause]) -> None:
        self._coordinates, names = coordinates, coordinates.names
        self._kinds = list(coordinates.inputs.values())
        self.low, self.high = np.array([kind.bounds for kind in self._kinds], dtype=np.float64).T
        self.ranges = np.where(self.high > self.low, self.high - self.low, 1.0)
        forms = [
            clause.equality for clause in clauses if self._always(clause) and isinstance(clause, Comparison)
        ]
        self._required = len(forms)
        self.optional: list[tuple[Clause, Indices]] = []
        """The clauses that have equalities to choose from, and the positions of those."""
        for clause in clauses:
            own = [form for each in clause.comparisons for form in each.flats if self._reachable(form)]
            if own and not self._always(clause):
                self.optional.append((clause, len(forms) + np.arange(len(own))))
                forms += own
        self.weights, self.totals = as_matrix([form for form in forms if form], names)
        self.is_sum = np.count_nonzero(self.weights, axis=1) > 1
        self._pinning = (self.weights != 0) & ~self.is_sum[:, None]
        self.pins = {
            int(flat): (int(column), float(self.totals[flat] / self.weights[flat, column]) + 0.0)
            for flat, column in np.argwhere(self._pinning)
        }
        """By position, a pin's input and value."""

    def __len__(self) -> int:
        return len(self.totals)

    def pinned(self, cases: Column) -> Column:
        """Shape (m, inputs)."""
        return np.asarray(cases.astype(np.float32) @ self._pinning > 0)

    def settle(
        self, values: Array, held: Column, rng: np.random.Generator | None = None
    ) -> tuple[Array, Column]:
        """Points near these that meet the equalities, and their cases. The `held` inputs do not move.

        A clause gets its nearest equalities first or, with `rng`, random ones. It may still be broken.
        """
        if not len(self):
            return values, np.zeros((len(values), 0), dtype=bool)
        distance = abs(values @ self.weights.T - self.totals) / (abs(self.weights) @ self.ranges)
        movable = (self.weights[:, ~held] != 0).any(axis=1)
        cases = (np.arange(len(self)) < self._required) | (distance == 0)
        order = np.where(movable, rng.random(distance.shape) if rng else distance, np.inf)
        for done in range(_ROUNDS):
            changed = [self._choose(clause, own, values, cases, order, held) for clause, own in self.optional]
            if done and not any(changed):
                break
            values = self._project(values, cases, held)
        return values, cases

    def _always(self, clause: Clause) -> bool:
        unconditional = self._coordinates.conditions.keys().isdisjoint(clause.names)
        return isinstance(clause, Comparison) and clause.equality is not None and unconditional

    def _reachable(self, form: Linear) -> bool:
        terms = [
            np.multiply(weight, self._coordinates.inputs[name].bounds)
            for name, weight in form.weights.items()
        ]
        return bool(sum(map(min, terms)) <= form.total <= sum(map(max, terms)))

    def _choose(
        self, clause: Clause, own: Indices, values: Array, cases: Column, order: Array, held: Column
    ) -> bool:
        """Add equalities to the cases until the clause holds, and then drop those that it does not need."""

        def holds(rows: Indices) -> Column:
            applied = cases[rows] & np.isin(np.arange(len(self)), own)
            columns = self._coordinates.columns(self._project(values[rows], applied, held))
            return np.broadcast_to(
                clause.holds(columns, self._coordinates.presence(columns), waived=True), len(rows)
            )

        rows, added = np.flatnonzero(~holds(np.arange(len(values)))), []
        for flats in own[np.argsort(order[:, own], axis=1)].T:
            if not len(rows):
                break
            new = rows[np.isfinite(order[rows, flats[rows]]) & ~cases[rows, flats[rows]]]
            # A pin replaces any other of the same input.
            cases[new] &= self._pinning[flats[new]].astype(np.float32) @ self._pinning.T == 0
            cases[new, flats[new]] = True
            added.append((new, flats[new]))
            rows = rows[~holds(rows)]
        for new, flats in added[:-1] if not isinstance(clause, Comparison) else ():
            kept = cases[new, flats]
            cases[new, flats] = False
            cases[new, flats] = kept & ~holds(new)
        return bool(added)

    def _project(self, values: Array, cases: Column, held: Column) -> Array:
        """Set the pins, and share each sum's gap among its free inputs, in proportion to their ranges.

        An input that passes a bound stays on it, and those with steps are rounded one after another.
        Each time the others make up the difference.
        """
        values = values.copy()
        for flat in np.flatnonzero(cases.any(axis=0) & ~self.is_sum).tolist():
            column, value = self.pins[flat]
            if not held[column]:
                within = np.clip([value], self.low[column], self.high[column])
                values[cases[:, flat], column] = self._kinds[column].nearest(within)
        applied = cases[:, self.is_sum]
        if not applied.any():
            return values
        weights, totals = self.weights[self.is_sum], self.totals[self.is_sum]
        free = ~held & ~self.pinned(cases) & (applied.astype(np.float32) @ (weights != 0) > 0)
        stepped = [int(j) for j in np.flatnonzero(free.any(axis=0)) if self._kinds[j].count < np.inf]
        while True:
            rows = applied[:, :, None] * (weights * self.ranges) * free[:, None, :]
            values += self.ranges * shortest_step(rows, totals - values @ weights.T)
            if (outside := free & ((values < self.low) | (values > self.high))).any():
                values, free = np.where(outside, values.clip(self.low, self.high), values), free & ~outside
            elif stepped:
                column = stepped.pop()
                values[:, column], free[:, column] = self._kinds[column].nearest(values[:, column]), False
            else:
                return values
