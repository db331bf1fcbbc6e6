"""A random walk that keeps many points evenly spread over a region: hit-and-run with slice sampling.

Each step draws one input afresh from its own distribution, on the chord that the bounds and the linear
inequalities leave. As few other inputs follow as keep the equalities. Where the point then breaks another
constraint, the chord shrinks towards its start and the draw is made again (Neal, "Slice sampling", 2003).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from doe_engine.spec.clauses import Linear
from doe_engine.spec.columns import Array, Column, Indices
from doe_engine.spec.coordinates import Coordinates
from doe_engine.spec.flats import Flats, as_matrix, shortest_step
from doe_engine.spec.inputs import Continuous

Test = Callable[[Array], Column]
"""From values (m, inputs) to which of those points may be walked to."""

_SHRINKINGS = 12  # They narrow a chord to about a thousandth. A point that finds no place stays.
_MANY = 100  # Points, beyond three times whose range a region hardly reaches.
_MOST_FACES = 2  # Inequalities that one step runs parallel to, which carries it along a thin slab.
_NEGLIGIBLE = 1e-13  # A share of a number that is only rounding, after some steps of arithmetic.


class Walk:
    def __init__(self, coordinates: Coordinates, flats: Flats, ceilings: Sequence[Linear]) -> None:
        self._flats, self._kinds = flats, list(coordinates.inputs.values())
        self.weights, self.totals = as_matrix(ceilings, coordinates.names)
        """Of the linear inequalities."""
        # An input that decides a point's case stays, or points would drift into the cases with most room.
        deciding = {name for clause, _ in flats.optional for name in clause.names}
        for name in reversed(coordinates.conditions):
            deciding |= set(coordinates.conditions[name].names) if name in deciding else set()
        self.movable = [
            j
            for j, (name, kind) in enumerate(coordinates.inputs.items())
            if kind.count == math.inf or (kind.count > 1 and name not in deciding)
        ]
        self._stepped = [j for j, kind in enumerate(self._kinds) if kind.count < math.inf]
        self._uneven = [
            j for j, kind in enumerate(self._kinds) if isinstance(kind, Continuous) and kind.is_uneven
        ]

    def run(
        self, values: Array, cases: Column, leads: Sequence[int], test: Test | None, rng: np.random.Generator
    ) -> Array:
        """Take a step with each of these inputs. A point gets no further from an inequality it breaks."""
        values, pinned = values.copy(), self._flats.pinned(cases)
        for lead in leads:
            rows = np.flatnonzero(~pinned[:, lead])
            moving = slice(None) if len(rows) == len(values) else rows
            columns, direction = self._line(lead, cases[moving], pinned[moving], rng)
            values[moving] = self._step(values[moving], lead, columns, direction, test, rng)
        return values

    def _line(
        self, lead: int, cases: Column, pinned: Column, rng: np.random.Generator
    ) -> tuple[Indices, Array]:
        """For each point, the inputs (m, k) that follow the lead, and their change for each unit of it."""
        flats, count = self._flats, len(cases)
        faces = rng.permutation(np.flatnonzero(self.weights[:, lead]))[: rng.integers(_MOST_FACES + 1)]
        kept = np.vstack([flats.weights[flats.is_sum], self.weights[faces]]) * flats.ranges
        if not kept[:, lead].any():
            return np.empty((count, 0), dtype=np.int64), np.empty((count, 0))
        others = rng.permutation(np.flatnonzero(kept.any(axis=0) & (np.arange(kept.shape[1]) != lead)))
        size = min(len(kept), len(others))
        if pinned.any():
            columns = others[np.argsort(rng.random((count, len(others))) + pinned[:, others])[:, :size]]
        else:
            columns = others[
                (rng.integers(len(others) or 1, size=(count, 1)) + np.arange(size)) % (len(others) or 1)
            ]
        applied = np.hstack([cases[:, flats.is_sum], np.ones((count, len(faces)), dtype=bool)])
        free = ~np.take_along_axis(pinned, columns, axis=1)
        rows, gaps = (
            kept.T[columns].swapaxes(1, 2) * applied[:, :, None] * free[:, None],
            -kept[:, lead] * applied,
        )
        step = shortest_step(rows, gaps)
        step[abs(step) < _NEGLIGIBLE] = 0
        # NaN marks the points whose followers cannot make up for the lead.
        step[
            (abs(np.einsum("mrk,mk->mr", rows, step) - gaps) > _NEGLIGIBLE * abs(kept).max(axis=1)).any(
                axis=1
            )
        ] = np.nan
        return columns, step * flats.ranges[columns] / flats.ranges[lead]

    def _chord(self, values: Array, lead: int, columns: Indices, direction: Array) -> tuple[Array, Array]:
        """The lowest and the highest value that the lead can have on each line."""
        flats, followers = self._flats, np.take_along_axis(values, columns, axis=1)
        slack = np.hstack(
            [
                flats.high[columns] - followers,
                followers - flats.low[columns],
                self.totals - values @ self.weights.T,
            ]
        )
        rates = np.hstack(
            [
                direction,
                -direction,
                self.weights[:, lead] + np.einsum("mkc,mk->mc", self.weights.T[columns], direction),
            ]
        )
        # Along a face that the line is parallel to, the rate is only rounding.
        rates[:, 2 * columns.shape[1] :] *= abs(rates[:, 2 * columns.shape[1] :]) > _NEGLIGIBLE * abs(
            self.weights[:, lead]
        )
        reach = slack.clip(min=0) / np.where(rates == 0, 1, rates)
        down, up = np.where(rates < 0, reach, -np.inf), np.where(rates > 0, reach, np.inf)
        start = values[:, lead]
        low, high = start + down.max(axis=1, initial=-np.inf), start + up.min(axis=1, initial=np.inf)
        return low.clip(min=flats.low[lead]), high.clip(max=flats.high[lead])

    def _step(
        self,
        values: Array,
        lead: int,
        columns: Indices,
        direction: Array,
        test: Test | None,
        rng: np.random.Generator,
    ) -> Array:
        kind, flats = self._kinds[lead], self._flats
        rows = np.flatnonzero(~np.isnan(direction).any(axis=1))
        low, high = self._chord(values, lead, columns, np.nan_to_num(direction))
        here = kind.share(values[:, lead], rng.random(len(values)))
        first, last = kind.share(low, 0), kind.share(high, 1)
        if test and kind.count == math.inf and len(here) >= _MANY and (span := np.ptp(here)):
            # Many points show how far the region reaches, which saves shrinking down to it.
            first, last = first.clip(min=here.min() - span), last.clip(max=here.max() + span)
        uneven = [j for j in self._uneven if j != lead and columns.size]
        floor = self._log_density(values, uneven) - rng.exponential(size=len(values))
        slack = (
            _NEGLIGIBLE
            * np.maximum(-flats.low, flats.high)
            * np.isin(np.arange(len(self._kinds)), self._stepped)
        )
        for _ in range(_SHRINKINGS):
            shares, trial = rng.uniform(first[rows], np.maximum(first[rows], last[rows])), values[rows]
            drawn, at = kind.quantile(shares), (np.arange(len(rows))[:, None], columns[rows])
            moved = trial[at] + (drawn - trial[:, lead])[:, None] * direction[rows]
            trial[at], trial[:, lead] = moved.clip(flats.low[at[1]], flats.high[at[1]]), drawn
            good = (low[rows] - slack[lead] <= drawn) & (drawn <= high[rows] + slack[lead])
            for j in self._stepped if columns.size else ():
                nearest = self._kinds[j].nearest(trial[:, j])
                good &= abs(nearest - trial[:, j]) <= slack[j]
                trial[:, j] = nearest
            good &= self._log_density(trial, uneven) >= floor[rows]
            if test:
                good &= test(trial)
            values[rows[good]] = trial[good]
            rows, shares = rows[~good], shares[~good]
            if not len(rows):
                break
            first[rows] = np.where(shares < here[rows], shares, first[rows])
            last[rows] = np.where(shares < here[rows], last[rows], shares)
        return values

    def _log_density(self, values: Array, columns: list[int]) -> Array:
        """Of these inputs, by their own units, in which a line is straight."""
        total = np.zeros(len(values))
        for j in columns:
            total += self._kinds[j].log_density(values[:, j]) + np.log(
                self._kinds[j].tangent(values[:, j])[:, 0]
            )
        return total
