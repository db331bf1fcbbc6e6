"""A condition on the inputs, taken apart into its comparisons so that points can be found that meet it."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, cast

import numpy as np

from doe_engine.errors import Keys
from doe_engine.spec.columns import Array, Column
from doe_engine.spec.expressions import Condition, Expression, Scope, Values
from doe_engine.spec.inputs import Constant, Continuous, options_of

Presence = Mapping[str, Column]
"""By input that some points lack, the points that have it."""

EQUAL_WITHIN = 1e-9
"""Of its terms' ranges, by which a given point may miss an equality, so that ten typed digits pass."""
_ROUNDING = 4 * np.finfo(float).eps
_SIGNS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


@dataclass(frozen=True)
class Linear:
    """The sum of weight × input, which is equal to `total` or at most that."""

    weights: dict[str, float]
    total: float


class Comparison:
    """Two sides and a sign. `sign` is that which must hold, after any `not` around it."""

    def __init__(self, left: str, sign: str, right: str, scope: Scope, keys: Keys, *, negated: bool) -> None:
        self.sign = _OPPOSITE[sign] if negated else sign
        self._condition = Condition(f"{left}{sign}{right}", scope, keys)
        self._texts, self._scope, self._keys, self._negated = (left, right), scope, keys, negated
        self.names = self._condition.names
        self.comparisons = [self]

    def holds(self, columns: Values, present: Presence, *, waived: bool) -> Column:
        """Where it uses an absent input, it holds if `waived`, and else is false before any `not`."""
        holds: Any
        if self.sign in ("==", "!=") and self._linear:
            miss = abs(
                sum(weight * columns[name] for name, weight in self._linear.weights.items())
                - self._linear.total
            )
            holds = miss <= self._tolerance if self.sign == "==" else miss > self._tolerance
        else:
            holds = self._condition.term(columns).values
            holds = np.logical_not(holds) if self._negated else holds
        for name in self.names:
            if name in present:
                holds = np.where(present[name], holds, waived or self._negated)
        return cast(Column, holds)

    def shortfall(self, columns: Values, present: Presence) -> Array:
        """Zero where it holds, and elsewhere how far apart its sides are."""
        gap = abs(self._difference(columns)) if self._sides else 1.0
        gap = np.clip(np.nan_to_num(gap, nan=np.inf), 1e-100, 1e100)
        return np.where(self.holds(columns, present, waived=True), 0.0, gap)

    @property
    def ceiling(self) -> Linear | None:
        """Of a linear inequality."""
        if self.sign in ("==", "!=") or not self._linear:
            return None
        side = 1 if self.sign in ("<", "<=") else -1
        return Linear(
            {name: side * weight for name, weight in self._linear.weights.items()}, side * self._linear.total
        )

    @property
    def equality(self) -> Linear | None:
        """Of a linear equality."""
        return self._linear if self.sign == "==" else None

    @property
    def is_curved_equality(self) -> bool:
        """Whether it asks a continuous input to meet an equality that is not linear."""
        return self.sign == "==" and not self._linear and bool(self._continuous)

    @property
    def flats(self) -> list[Linear]:
        """The equalities that could make it hold, and that no point drawn at random would meet."""
        if self.equality:
            return [self.equality] if self._continuous else []
        counts = any(isinstance(node, ast.Name) and node.id == "nonzero" for node in self._nodes)
        stepwise = any(isinstance(node, ast.Mod | ast.FloorDiv) for node in self._nodes)
        # As in nonzero(a, b, c) <= 1, or a * b == 0.
        zeroable = self._continuous if counts or (self.sign == "==" and not stepwise) else []
        return [Linear({name: 1.0}, 0.0) for name in zeroable]

    @property
    def _continuous(self) -> list[str]:
        kinds = self._scope.inputs
        return [
            name
            for name in self.names
            if isinstance(kinds[name], Continuous) and kinds[name].count == math.inf
        ]

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(ast.walk(ast.parse(self._condition.line, mode="eval")))

    @cached_property
    def _sides(self) -> list[Expression]:
        """None where it compares a choice."""
        if any(options_of(self._scope.inputs[name]) for name in self.names):
            return []
        return [Expression(text, self._scope, self._keys) for text in self._texts]

    def _difference(self, columns: Values) -> Array:
        with np.errstate(all="ignore"):
            return self._sides[0].evaluate(columns) - self._sides[1].evaluate(columns)

    @cached_property
    def _linear(self) -> Linear | None:
        """The weights are read off its values along each input's axis."""
        kinds = {name: self._scope.inputs[name] for name in self.names}
        names = [name for name, kind in kinds.items() if not isinstance(kind, Constant)]
        if not (self._sides and names and all(isinstance(kinds[name], Continuous) for name in names)):
            return None
        if self._degree(names) > 1:
            return None
        # Powers of two divide exactly. As large as the inputs, they lose no term beside the total.
        reach = np.array([2.0 ** math.frexp(max(map(abs, kinds[name].bounds)))[1] for name in names])
        points = {name: kind.levels() for name, kind in kinds.items() if name not in names}
        points |= dict(zip(names, np.vstack([np.zeros(len(names)), np.diag(reach)]).T, strict=True))
        found = self._difference(points)
        if not np.isfinite(found).all() or not (weights := (found[1:] - found[0]) / reach).any():
            return None
        return Linear(
            {name: w for name, w in zip(names, weights.tolist(), strict=True) if w}, -float(found[0])
        )

    def _degree(self, names: list[str]) -> float:
        """As a polynomial in these inputs; infinite if it is none."""
        degrees: dict[ast.AST, float] = {}
        for node in reversed(self._nodes):
            parts = [degrees[part] for part in ast.iter_child_nodes(node)]
            match node:
                case ast.Name(name):
                    degrees[node] = self._scope.spellings.get(name, name) in names
                case ast.BinOp(_, ast.Mult(), _):
                    degrees[node] = sum(parts)
                case ast.BinOp(left, ast.Div(), right) if not degrees[right]:
                    degrees[node] = degrees[left]
                case (
                    ast.BinOp(_, ast.Add() | ast.Sub(), _) | ast.UnaryOp() | ast.Compare() | ast.Expression()
                ):
                    degrees[node] = max(parts)
                case _:
                    degrees[node] = math.inf if any(parts) else 0
        return degrees[self._nodes[0]]

    @cached_property
    def _tolerance(self) -> float:
        assert self._linear
        if len(self._linear.weights) == 1:
            return float(_ROUNDING * abs(self._linear.total))
        terms = abs(np.array(list(self._linear.weights.values())))
        bounds = np.array([self._scope.inputs[name].bounds for name in self._linear.weights])
        slack = EQUAL_WITHIN * terms @ np.ptp(bounds, axis=1) if self._continuous else 0.0
        return float(slack + _ROUNDING * terms @ abs(bounds).max(axis=1))


class Junction:
    """Clauses of which `every` one must hold, or else any one."""

    def __init__(self, parts: list[Clause], *, every: bool) -> None:
        self.parts, self.every = parts, every
        self.comparisons: list[Comparison] = [each for part in parts for each in part.comparisons]
        self.names: list[str] = list(dict.fromkeys(name for part in parts for name in part.names))

    def holds(self, columns: Values, present: Presence, *, waived: bool) -> Column:
        found = [part.holds(columns, present, waived=waived) for part in self.parts]
        return reduce(np.logical_and if self.every else np.logical_or, found)

    def shortfall(self, columns: Values, present: Presence) -> Array:
        return reduce(
            np.add if self.every else np.minimum, [part.shortfall(columns, present) for part in self.parts]
        )


Clause = Comparison | Junction


def parse_clause(text: str, scope: Scope, keys: Keys) -> Clause:
    """Check a condition, and move each `not` in to the comparisons."""
    line = Condition(text, scope, keys).line

    def parse(node: ast.expr, negated: bool) -> Clause:
        while isinstance(node, ast.UnaryOp):
            node, negated = node.operand, not negated
        parts: list[Clause]
        if isinstance(node, ast.BoolOp):
            parts, every = [parse(part, negated) for part in node.values], isinstance(node.op, ast.And)
        else:
            assert isinstance(node, ast.Compare)
            sides = [str(ast.get_source_segment(line, side)) for side in (node.left, *node.comparators)]
            parts, every = (
                [
                    Comparison(left, _SIGNS[type(op)], right, scope, keys, negated=negated)
                    for op, (left, right) in zip(node.ops, pairwise(sides), strict=True)
                ],
                True,
            )
        return parts[0] if len(parts) == 1 else Junction(parts, every=every != negated)

    return parse(ast.parse(line, mode="eval").body, False)


def conjuncts(clause: Clause) -> list[Clause]:
    """The parts that must all hold."""
    if isinstance(clause, Junction) and clause.every:
        return [each for part in clause.parts for each in conjuncts(part)]
    return [clause]
