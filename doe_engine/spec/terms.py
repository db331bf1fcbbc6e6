"""Expressions that are no declared output: those of a goal, and those that a model is asked about."""

from __future__ import annotations

import ast
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from doe_engine.errors import Keys, SpecError, unknown
from doe_engine.spec.columns import Array
from doe_engine.spec.expressions import Condition, Expression, Scope, Values, _Step
from doe_engine.spec.formulas import Formula
from doe_engine.spec.operations import apply, fold

if TYPE_CHECKING:
    from doe_engine.spec.settings import Settings


class Margin(Condition):
    """A condition as a number, which is at least zero exactly where it holds.

    That of `a >= b` is a − b. `and` takes the least, `or` the greatest, and `not` the negative.
    """

    _example = "stress <= 240"

    def __init__(self, text: str, scope: Scope, keys: Keys) -> None:
        self.sides: list[str] = []
        """The expressions that it compares by size."""
        self.continuous = True
        """Whether it has no equality, so that it tells how far it is from holding."""
        super().__init__(text, scope, keys)

    def evaluate(self, values: Values) -> Array:
        """Where an equality decides it, there is no distance to give: it is one, or else missing."""
        return np.nan_to_num(super().evaluate(values), nan=np.nan, posinf=1, neginf=np.nan)

    def _root(self, node: ast.expr) -> _Step:
        match node:
            case ast.BoolOp(op, parts):
                join = np.minimum if isinstance(op, ast.And) else np.fmax
                return _Step(partial(fold, join), [partial(self._root, part) for part in parts])
            case ast.UnaryOp(ast.Not(), part):
                return _Step(partial(apply, partial(_strictly_above, 0.0)), [partial(self._root, part)])
            case ast.Compare(first, ops, rest):
                pairs = zip(ops, pairwise([first, *rest]), strict=True)
                gaps = [partial(self._gap, op, *sides) for op, sides in pairs]
                return _Step(partial(fold, np.minimum), [*gaps])
        return super()._root(node)

    def _gap(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> _Step:
        if isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            self.sides += [str(ast.get_source_segment(self.line, side)) for side in (left, right)]
            gap = _strictly_above if isinstance(op, ast.Lt | ast.Gt) else np.subtract
            sides = (left, right) if isinstance(op, ast.Gt | ast.GtE) else (right, left)
            return self._of_numbers(partial(apply, gap), *sides)
        for node in (*ast.walk(left), *ast.walk(right)):
            if isinstance(node, ast.Name) and self._spelt(node.id) in self._scope.outputs:
                raise self._error(f"An output is never met exactly. Give a range, as in 0 <= {node.id} <= 1.")
        self.continuous = False
        sure = partial(apply, lambda holds: np.where(holds, np.inf, -np.inf))
        return _Step(sure, [partial(self._comparison, op, left, right)])


def _strictly_above(high: Any, low: Any) -> Any:
    gap = np.subtract(high, low)
    return np.where(gap == np.inf, gap, np.nextafter(gap, -np.inf))


def parse_term(settings: Settings, text: str, keys: Keys) -> Formula:
    """An output that is predicted, or an expression of those and the inputs."""
    if text in settings.formulas:
        return _learnt(settings, settings.formulas[text], keys)
    if text in settings.outputs:
        return _learnt(settings, Formula(text, (), (text,), settings.axes(text), {}), keys)
    if not isinstance(text, str) or (text.isidentifier() and text not in settings.scope.spellings):
        raise SpecError(keys, unknown("output", text, settings.predicted))
    expression = Expression(text, settings.scope, keys)
    if not expression.names:
        raise SpecError(keys, f"{text!r} is a constant. Use an input or an output.")
    return written_out(settings, expression, keys)


def written_out(settings: Settings, expression: Expression, keys: Keys) -> Formula:
    """With the declared formulas that it uses. Its name is empty, as no declared one is."""
    formulas = [settings.formulas[name] for name in expression.names if name in settings.formulas]
    used = {*expression.names, *(name for each in formulas for name in (*each.inputs, *each.outputs))}
    formula = Formula(
        "",
        tuple(name for name in settings.space.inputs if name in used),
        tuple(name for name in settings.measured if name in used),
        expression.find_axes(),
        {name: step for each in formulas for name, step in each.steps.items()} | {"": expression},
    )
    return _learnt(settings, formula, keys)


def _learnt(settings: Settings, formula: Formula, keys: Keys) -> Formula:
    for name in (formula.name, *formula.outputs):
        if name in settings.outputs and not settings.outputs[name].learn:
            raise SpecError(keys, f"The output {name!r} is only recorded. Declare it with `learn: true`.")
    return formula
