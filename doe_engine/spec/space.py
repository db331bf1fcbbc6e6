"""The inputs together with their constraints: the points that may be run, and how they are distributed."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from doe_engine.errors import DoeError, SpecError
from doe_engine.spec import coverage, limits
from doe_engine.spec.clauses import Clause, Comparison, conjuncts, parse_clause
from doe_engine.spec.columns import Array, Column, columns_by_name, flattened, ordered_columns, require
from doe_engine.spec.conflicts import conflict
from doe_engine.spec.coordinates import Coordinates
from doe_engine.spec.expressions import Scope
from doe_engine.spec.inputs import Continuous, Input
from doe_engine.spec.region import Region, regions

logger = logging.getLogger(__name__)

_CUBE_ROUNDING = 1e-14  # The share of its size by which a value may move on its way through the cube.
_SAME_SHARE = 1e-12  # Of the cube's edge.


class Constraint(NamedTuple):
    text: str
    clauses: list[Clause]
    """Which must all hold. A comparison that uses an absent input is waived."""


class Space(Coordinates):
    """The points that may be run. X is points of the cube."""

    def __init__(self, inputs: Mapping[str, Input], constraints: Sequence[str] = (), candidates: Any = None):
        super().__init__(inputs)
        if not self.varying:
            raise SpecError(("inputs",), "Every input is constant. Give at least one a range or choices.")
        scope = Scope(self.inputs)
        self.constraints = [
            Constraint(text, conjuncts(parse_clause(text, scope, ("constraints", position))))
            for position, text in enumerate(constraints)
        ]
        self.clauses = [clause for constraint in self.constraints for clause in constraint.clauses]
        self._check_equalities()
        self.candidates = None if candidates is None else self._read_candidates(candidates)

    def values(self, table: Any, taken: Column | None = None) -> Array:
        """Check a user's array or named columns. Constants may be left out.

        `taken`, of shape (inputs,) or (m, inputs), says which inputs each row's source takes. What is given
        for any other, or for one that does not exist in that row, is passed over.
        """
        taken = np.atleast_2d(np.ones(len(self.names), dtype=bool) if taken is None else taken)
        own = [name for name, takers in zip(self.names, taken.T, strict=True) if takers.any()]
        given = columns_by_name(table, self.names) or ordered_columns(table, self.names, self.varying, own)
        columns = flattened(given, self.names)
        values = np.full((len(next(iter(columns.values()), taken)), len(self.names)), np.nan)
        if columns and len(taken) not in (1, len(values)):
            raise DoeError(f"X has {len(values)} rows and source has {len(taken)}. Give one for each run.")
        for name in self.in_order:
            j, kind = self.names.index(name), self.inputs[name]
            needed = np.broadcast_to(taken[:, j], len(values))
            needed = needed & self.existing(values)[:, j] if name in self.conditions else needed
            if name in columns:
                stand_in = kind.cells(np.array(kind.bounds[:1], dtype=np.float64)).astype(object)
                cells = columns[name] if needed.all() else np.where(needed, columns[name], stand_in)
                values[needed, j] = kind.values(name, cells)[needed]
            elif name not in self.varying:
                values[needed, j] = kind.bounds[0]
            elif needed.any():
                raise DoeError(f"There is no column {name!r}, only {', '.join(given)}. Give every input.")
        return values

    def with_former(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """The columns of runs, in which an input that is left out takes the value that it `was`."""
        former = {
            name: self.inputs[name].was
            for name in self.varying
            if name not in columns and self.inputs[name].was is not None
        }
        for name, value in former.items():
            logger.warning(
                "These runs have no column for %s, so they take the value that it was, %r.", name, value
            )
        return {**columns, **former}

    def breaches(self, values: Array) -> dict[str, Column]:
        """By each bound or constraint that is broken, in words, the rows that break it."""
        broken = {
            f"the bounds of {name}, {kind.description}": ~(
                kind.takes(np.nan_to_num(column, nan=kind.bounds[0]))
            )
            for column, (name, kind) in zip(values.T, self.inputs.items(), strict=True)
        }
        broken |= {f"the constraint {text!r}": ~met for text, met in self._met(values)}
        return {rule: rows for rule, rows in broken.items() if rows.any()}

    def contains(self, values: Array) -> Column:
        """Which rows lie within the bounds and meet the constraints."""
        return np.asarray(
            ~np.any([np.zeros(len(values), dtype=bool), *self.breaches(values).values()], axis=0)
        )

    def allows(self, X: Array) -> Column:
        """Which points of the cube meet the constraints."""
        return self._meet(self.decode(X)) if self.constraints else np.ones(len(X), dtype=bool)

    def unmasked(self, cube: Array) -> Array:
        """A value that a constraint singles out, as `q == 0` does, comes back with every digit."""
        values = super().unmasked(cube)
        for region, columns in self._regions:
            for column, pin in region.flats.pins.values():
                found, kind = values[:, columns[column]], self.inputs[self.names[columns[column]]]
                size = (
                    abs(pin)
                    if isinstance(kind, Continuous) and kind.scale == "log"
                    else max(map(abs, kind.bounds))
                )
                found[(abs(found - pin) <= _CUBE_ROUNDING * size) & kind.takes(np.array([pin]))] = pin
        return values

    def decode(self, cube: Array) -> Array:
        """From the cube to values within the bounds."""
        return self.masked(self.unmasked(cube))

    def invert(self, cube: Array) -> Array:
        """The inverse of `encode`, also outside the bounds and between steps, where added runs may lie."""
        values = self.decode(cube)
        for column, (name, kind) in zip(values.T, self.inputs.items(), strict=True):
            if isinstance(kind, Continuous):
                shares = cube[:, self.slices[name].start]
                elsewhere = abs(kind.encode(column)[:, 0] - shares) > _SAME_SHARE
                column[elsewhere] = kind.unbounded(shares[elsewhere])
        return values

    def exact(self, cube: Array) -> Array:
        """Like `decode`, but where the points are listed, the nearest with every digit that it was given."""
        if self._listed is None or self.finite is None:
            return self.decode(cube)
        return self._listed[[int(abs(self.finite - point).sum(axis=1).argmin()) for point in cube]]

    def settled(self, values: Array, held: Sequence[str] = ()) -> Array:
        """Unmasked values, moved onto the equalities that they need by the inputs that are not `held`."""
        values, fixed = values.copy(), np.isin(self.names, held)
        for region, columns in self._regions:
            values[:, columns] = region.flats.settle(values[:, columns], fixed[columns])[0]
        return values

    def snap(self, X: Array) -> Array:
        """Move points of the cube to values that the inputs take, and onto the equalities."""
        free = [isinstance(kind, Continuous) and kind.count == np.inf for kind in self.inputs.values()]
        if all(free) and not (self.conditions or self.flat):
            return X.copy()
        before = self.unmasked(X)
        after = self.masked(self.settled(before))
        unchanged = ((after == before) & free).repeat([kind.width for kind in self.inputs.values()], axis=1)
        return np.where(unchanged, X, self.encode(after))

    def sample(self, shares: Array, rng: np.random.Generator) -> Array:
        """Allowed points that follow the domain's distribution, from uniform shares (m, varying).

        A point is that of `from_uniform` where the constraints leave it so. Rounding may lose a few.
        """
        self.require_possible()
        values = self.quantiles(shares)
        for region, columns in self._regions:
            values[:, columns] = region.complete(values[:, columns], rng)
        X = self.encode(self.masked(values))
        return X[self.allows(X)]

    def from_uniform(self, shares: Array) -> Array:
        """From a number in [0, 1] for each varying input, (m, varying), to points of the cube.

        Independent uniform numbers give points that follow the inputs' distributions. Those of them that
        `allows` accepts follow the domain's, unless it is `flat`.
        """
        return self.encode(self.masked(self.quantiles(shares)))

    def from_normal(self, scores: Array) -> Array:
        """Like `from_uniform`, for independent standard normal variables."""
        from scipy.special import ndtr  # Telling a result or asking for the status must not wait for scipy.

        return self.from_uniform(ndtr(scores))

    def to_normal(self, X: Array) -> Array:
        """The inverse of `from_normal`, shape (m, varying)."""
        from scipy.special import ndtri

        values = dict(zip(self.names, self.unmasked(X).T, strict=True))
        shares = np.column_stack([self.inputs[name].share(values[name]) for name in self.varying])
        return np.asarray(ndtri(shares.clip(np.finfo(float).eps, 1 - np.finfo(float).eps)))

    def log_density(self, X: Array) -> Array:
        """Of the domain's distribution over the cube, up to a constant: −inf where no run is allowed."""
        values = self.unmasked(X)
        parts = np.column_stack(
            [kind.log_density(values[:, j]) for j, kind in enumerate(self.inputs.values())]
        )
        allowed = np.all((X >= 0) & (X <= 1), axis=1) & self.allows(X)
        return np.where(allowed, parts.sum(axis=1, where=self.existing(values)), -np.inf)

    @cached_property
    def flat(self) -> bool:
        """Whether equalities leave the domain, or a part of it, no volume in the cube."""
        return any(len(region.flats) for region, _ in self._regions)

    @cached_property
    def summed(self) -> set[str]:
        """The inputs that an equality ties to others."""
        return {
            region.coordinates.names[column]
            for region, _ in self._regions
            for column in np.flatnonzero(region.flats.weights[region.flats.is_sum].any(axis=0))
        }

    @cached_property
    def finite(self) -> Array | None:
        """Every allowed point in the cube, where they are candidates or a small grid."""
        return None if self._listed is None else self.encode(self._listed)

    def unrun(self, runs: Array) -> Array:
        """For each allowed choice that none of these runs has, a point with it."""
        return self._examples[coverage.unrun_choices(self, self._examples, runs).any(axis=1)]

    def gap(self, runs: Array, X: Array, weights: Array) -> tuple[float, str]:
        """The share of a weighted sample of the domain that these runs do not reach, and that in words."""
        return coverage.gap(self, self._examples, runs, X, weights)

    def require_possible(self) -> None:
        """Refuse constraints that no point meets, naming those that conflict."""
        for region, _ in self._regions if self.candidates is None else ():
            if len(region.found[0]):
                continue
            clauses = conflict(region)
            guilty = [
                at for at, each in enumerate(self.constraints) if set(each.clauses).intersection(clauses)
            ]
            texts = " and ".join(f"{self.constraints[at].text!r:.120}" for at in guilty)
            advice = "Loosen a constraint, or widen the bounds."
            if any(each.is_curved_equality for clause in clauses for each in clause.comparisons):
                advice = "An equality must be linear, with no choices. Or let the simulator compute an input."
            raise SpecError(
                ("constraints", guilty[-1]),
                f"No point within the bounds meets {texts}{' together' * (len(guilty) > 1)}. {advice}",
            )

    @cached_property
    def _regions(self) -> list[tuple[Region, list[int]]]:
        """Each with the positions of its inputs."""
        return [
            (each, list(map(self.names.index, each.coordinates.names)))
            for each in regions(self, self.clauses)
        ]

    @cached_property
    def _examples(self) -> Array:
        return coverage.examples(self)

    @cached_property
    def _listed(self) -> Array | None:
        if (values := self.grid() if self.candidates is None else self.candidates) is None:
            return None
        # To `unique`, no NaN is like another.
        values = np.unique(np.nan_to_num(self.masked(values), nan=np.inf), axis=0)
        values[values == np.inf] = np.nan
        return np.asarray(values[self._meet(values)])

    def _met(self, values: Array) -> Iterator[tuple[str, Column]]:
        columns = self.columns(values)
        present = {
            name: ~gaps for name, gaps in zip(self.names, np.isnan(values).T, strict=True) if gaps.any()
        }
        for text, clauses in self.constraints:
            met = np.ones(len(values), dtype=bool)
            for clause in clauses:
                met &= clause.holds(columns, present, waived=True)
            yield text, met

    def _meet(self, values: Array) -> Column:
        return np.asarray(
            np.all([np.ones(len(values), dtype=bool), *(met for _, met in self._met(values))], axis=0)
        )

    def _check_equalities(self) -> None:
        """A mixture that one absent part would waive is more likely a mistake than meant."""
        for position, constraint in enumerate(self.constraints):
            for clause in constraint.clauses:
                whens = {self.inputs[name].when for name in clause.names if name in self.varying}
                if len(whens) > 1 and isinstance(clause, Comparison) and clause.sign == "==":
                    raise SpecError(
                        ("constraints", position),
                        "The inputs of this equality do not always exist together. Say where it applies: "
                        "\"kind == 'plain' or a + b + c == 1\" beside \"kind != 'plain' or a + b == 1\".",
                    )

    def _read_candidates(self, table: Any) -> Array:
        try:
            values = self.values(table)
            for column, (name, kind) in zip(values.T, self.inputs.items(), strict=True):
                inside = kind.takes(np.nan_to_num(column, nan=kind.bounds[0]))
                require(inside, name, column, f"a value within the bounds, {kind.description}")
        except DoeError as error:
            raise SpecError(("candidates",), str(error)) from None
        if not 0 < len(values) <= limits.CANDIDATES:
            raise SpecError(("candidates",), f"Give 1 to {limits.CANDIDATES:,} rows, not {len(values):,}.")
        if not self._meet(values).any():
            raise SpecError(("candidates",), "No row meets the constraints. Loosen them, or give other rows.")
        return values
