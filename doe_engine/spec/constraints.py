"""Constraints on inputs. The text is parsed into numpy calls, and is never executed."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doe_engine.errors import Keys, SpecError, unknown
from doe_engine.spec import limits
from doe_engine.spec.columns import Column
from doe_engine.spec.inputs import Input, options_of

Term = Callable[[Mapping[str, Column]], Any]

ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
COMPARISONS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
FUNCTIONS = {name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan")}
EXTREMES = {"min": np.minimum, "max": np.maximum}


class Constraint:
    """A condition such as "vin <= supply - 0.2", in the user's units."""

    def __init__(self, text: str, inputs: Mapping[str, Input], keys: Keys) -> None:
        self.text = text
        self._inputs = inputs
        self._keys = keys
        if len(text) > limits.CONSTRAINT_CHARACTERS:
            raise self._error(f"It has over {limits.CONSTRAINT_CHARACTERS} characters. Split it up.")
        try:
            self._holds = self._condition(ast.parse(" ".join(text.split("\n")).strip(), mode="eval").body)
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise self._error("It cannot be read. Write a comparison such as 'a <= 2 * b - 1'.") from None

    def holds(self, columns: Mapping[str, Column]) -> NDArray[np.bool_]:
        """Whether each row meets it, given every input as the user knows it."""
        with np.errstate(all="ignore"):
            return np.asarray(self._holds(columns), dtype=bool)

    def _condition(self, node: ast.expr) -> Term:
        match node:
            case ast.BoolOp(op, parts):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return _fold(join, [self._condition(part) for part in parts])
            case ast.UnaryOp(ast.Not(), part):
                return _apply(np.logical_not, self._condition(part))
            case ast.Compare(first, ops, rest):
                pairs = zip(ops, pairwise([first, *rest]), strict=True)
                return _fold(np.logical_and, [self._comparison(op, *sides) for op, sides in pairs])
        raise self._error(f"{ast.unparse(node)!r} compares nothing. Use <, <=, >, >=, == or !=.")

    def _comparison(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Term:
        if type(op) not in COMPARISONS:
            raise self._error("Compare with <, <=, >, >=, == or !=.")
        compare = COMPARISONS[type(op)]
        if isinstance(op, ast.Eq | ast.NotEq):
            match left, right:
                case (ast.Name(name), ast.Constant(option)) | (ast.Constant(option), ast.Name(name)) if (
                    name in self._inputs and (options := options_of(self._inputs[name]))
                ):
                    if option not in options:
                        raise self._error(unknown(f"choice of {name}", option, options))
                    return lambda columns: compare(columns[name], option)
        return _apply(compare, self._number(left), self._number(right))

    def _number(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(int() | float() as literal):
                value = float(literal)
                return lambda _: value
            case ast.Name("pi") if "pi" not in self._inputs:
                return lambda _: np.pi
            case ast.Name(name):
                return self._input(name)
            case ast.BinOp(_, ast.BitXor(), _):
                raise self._error("Write a power as a ** b.")
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                return _apply(ARITHMETIC[type(op)], self._number(left), self._number(right))
            case ast.UnaryOp(sign, part) if type(sign) in ARITHMETIC:
                return _apply(ARITHMETIC[type(sign)], self._number(part))
            case ast.Call(ast.Name(name), [part], []) if name in FUNCTIONS:
                return _apply(FUNCTIONS[name], self._number(part))
            case ast.Call(ast.Name(name), [_, _, *_] as parts, []) if name in EXTREMES:
                return _fold(EXTREMES[name], [self._number(part) for part in parts])
        raise self._error(
            f"{ast.unparse(node)!r} is not allowed. Use inputs, numbers, + - * / // % **, "
            f"and {', '.join([*FUNCTIONS, *EXTREMES])}."
        )

    def _input(self, name: str) -> Term:
        if name not in self._inputs:
            raise self._error(unknown("input", name, self._inputs) + " Put a choice's option in quotes.")
        texts = [option for option in options_of(self._inputs[name]) or () if isinstance(option, str)]
        if texts:
            raise self._error(f"{name!r} is not a number. Compare it as in {name} == {texts[0]!r}.")
        return lambda columns: columns[name].astype(np.float64)

    def _error(self, problem: str) -> SpecError:
        return SpecError(self._keys, f"In {self.text[:80]!r}: {problem}")


def _apply(function: Callable[..., Any], *terms: Term) -> Term:
    return lambda columns: function(*[term(columns) for term in terms])


def _fold(function: Callable[..., Any], terms: list[Term]) -> Term:
    return lambda columns: reduce(function, [term(columns) for term in terms])
