"""The language of constraints and formulas. A text is parsed into numpy calls, and is never executed."""

from __future__ import annotations

import ast
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doe_engine.errors import DoeError, Keys, SpecError, unknown
from doe_engine.spec import limits
from doe_engine.spec.axes import Axes, shape_of
from doe_engine.spec.columns import Array
from doe_engine.spec.inputs import Input, options_of
from doe_engine.spec.operations import (
    ARITHMETIC,
    COMPARISONS,
    EXTREMES,
    FUNCTIONS,
    REDUCTIONS,
    Term,
    apply,
    count_nonzero,
    fold,
    picked,
    reduced,
)

Values = Mapping[str, Any]
"""By name and in the user's units: inputs of shape (...), and outputs of shape (..., *axes)."""


@dataclass(frozen=True)
class Scope:
    """The names that an expression may use."""

    inputs: Mapping[str, Input]
    outputs: Mapping[str, Axes] = field(default_factory=dict)

    @cached_property
    def axes(self) -> Axes:
        return {name: axis for axes in self.outputs.values() for name, axis in axes.items()}

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Python's parser normalises names, so that the micro sign comes back as a Greek letter."""
        names = [*self.inputs, *self.outputs, *self.axes]
        return {unicodedata.normalize("NFKC", name): name for name in names} | {name: name for name in names}


class _Step(NamedTuple):
    """A function of the results of `parts`, or where there are none, of the values by name."""

    function: Callable[..., Term]
    parts: list[Callable[[], _Step]]


class Expression:
    """A parsed text. Neither parsing nor evaluating recurses, so a long sum needs no deep stack."""

    def __init__(self, text: str, scope: Scope, keys: Keys) -> None:
        self.text = text
        self.names: list[str] = []
        """The inputs and outputs that it mentions."""
        self._scope, self._keys, self.line = scope, keys, " ".join(text.split("\n")).strip()
        if len(text) > limits.EXPRESSION_CHARACTERS:
            raise self._error(f"It has over {limits.EXPRESSION_CHARACTERS} characters. Split it up.")
        self._steps: list[_Step] = []
        try:
            waiting: list[Callable[[], _Step]] = [partial(self._root, ast.parse(self.line, mode="eval").body)]
            while waiting:
                self._steps.append(waiting.pop()())
                waiting += self._steps[-1].parts[::-1]
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise self._error(f"It cannot be read. Write it as in {self._example!r}.") from None

    _example = "lift / drag"

    def _root(self, node: ast.expr) -> _Step:
        return self._number(node)

    def find_axes(self) -> Axes:
        """The axes of its result, found by evaluating it at no point. That also checks how it uses them."""
        nothing = {name: np.empty((0, *shape_of(self._scope.outputs.get(name, {})))) for name in self.names}
        try:
            return self.term(nothing).axes
        except (DoeError, OverflowError) as error:
            raise self._error(str(error)) from None

    def evaluate(self, values: Values) -> Array:
        """Shape (..., *axes), where the leading dimensions of the values that it uses broadcast together."""
        return np.asarray(self.term(self._arrays(values)).values, dtype=np.float64)

    def _arrays(self, values: Values) -> Values:
        return {name: np.asarray(values[name]) for name in self.names}

    def term(self, values: Values) -> Term:
        """From arrays. It never converts them, so an export can pass its own kind and record the steps."""
        stack: list[Term] = []
        with np.errstate(all="ignore"):
            for function, parts in reversed(self._steps):
                stack.append(function(*[stack.pop() for _ in parts]) if parts else function(values))
        return stack.pop()

    def _number(self, node: ast.expr) -> _Step:
        match node:
            case ast.Constant(int() | float() as literal):
                return _constant(Term(float(literal), {}))
            case ast.Name("pi") if "pi" not in self._scope.spellings:
                return _constant(Term(np.pi, {}))
            case ast.Name(name):
                return self._named(self._spelt(name))
            case ast.BinOp(_, ast.BitXor(), _):
                raise self._error("Write a power as a ** b.")
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                return self._of_numbers(partial(apply, ARITHMETIC[type(op)]), left, right)
            case ast.UnaryOp(sign, part) if type(sign) in ARITHMETIC:
                return self._of_numbers(partial(apply, ARITHMETIC[type(sign)]), part)
            case ast.Call(ast.Name(name), [part], []) if name in FUNCTIONS:
                return self._of_numbers(partial(apply, FUNCTIONS[name]), part)
            case ast.Call(ast.Name(name), [_, _, *_] as parts, []) if name in EXTREMES:
                return self._of_numbers(partial(fold, EXTREMES[name]), *parts)
            case ast.Call(ast.Name("nonzero"), [_, *_] as parts, []):
                return self._of_numbers(count_nonzero, *parts)
            case ast.Call(ast.Name(name), [part], []) if name in REDUCTIONS:
                return self._of_numbers(partial(reduced, name, None), part)
            case ast.Call(
                ast.Name(name), [part], [ast.keyword("over", ast.Name(over) | ast.Constant(str(over)))]
            ) if name in REDUCTIONS:
                return self._of_numbers(partial(reduced, name, self._spelt(over)), part)
            case ast.Call(ast.Name("at"), [part], [_, *_] as keywords):
                places = {self._spelt(str(word.arg)): self._place(word.value) for word in keywords}
                return self._of_numbers(partial(picked, places), part)
        along = ", mean, sum, integral and at(curve, time=600)" if self._scope.outputs else ""
        raise self._error(
            f"{self._quote(node)} is not allowed. Use names, numbers, + - * / // % **, "
            f"and {', '.join([*FUNCTIONS, *EXTREMES, 'nonzero'])}{along}."
        )

    def _of_numbers(self, function: Callable[..., Term], *nodes: ast.expr) -> _Step:
        return _Step(function, [partial(self._number, node) for node in nodes])

    def _place(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() | str() as place):
                return place
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as size)):
                return -size
        raise self._error(f"Give `at` a number or a member's name in quotes, not {self._quote(node)}.")

    def _named(self, name: str) -> _Step:
        scope = self._scope
        if name in scope.axes:
            if not scope.axes[name].ordered:
                raise self._error(f"The axis {name!r} has members, and no coordinates to compute with.")
            return _constant(Term(scope.axes[name].labels, {name: scope.axes[name]}))
        if name not in scope.spellings.values():
            kind = "input or output" if scope.outputs else "input"
            known = [*scope.inputs, *scope.outputs]
            raise self._error(unknown(kind, name, known) + " Put a choice's option in quotes.")
        if texts := [option for option in self._options(name) if isinstance(option, str)]:
            raise self._error(f"{name!r} is not a number. Compare it as in {name} == {texts[0]!r}.")
        self._use(name)
        return _Step(
            lambda values: Term(np.astype(values[name], np.float64), scope.outputs.get(name, {})), []
        )

    def _options(self, name: str) -> tuple[Any, ...]:
        return (options_of(self._scope.inputs[name]) or ()) if name in self._scope.inputs else ()

    def _use(self, name: str) -> None:
        if name not in self.names:
            self.names.append(name)

    def _spelt(self, name: str) -> str:
        return self._scope.spellings.get(name, name)

    def _quote(self, node: ast.expr) -> str:
        return f"{ast.get_source_segment(self.line, node)!r:.80}"

    def _error(self, problem: str) -> SpecError:
        return SpecError(self._keys, f"In {self.text[:80]!r}: {problem}")


class Condition(Expression):
    """An expression that holds or does not, such as "vin <= supply - 0.2"."""

    _example = "a <= 2 * b - 1"

    def __init__(self, text: str, scope: Scope, keys: Keys) -> None:
        super().__init__(text, scope, keys)
        if axes := self.find_axes():
            raise self._error(f"It gives an answer for each {next(iter(axes))}. Compare a max, min or mean.")

    def holds(self, values: Values) -> NDArray[np.bool_]:
        """Shape (...). A comparison with a missing value does not hold."""
        return np.asarray(self.term(self._arrays(values)).values, dtype=bool)

    def _root(self, node: ast.expr) -> _Step:
        match node:
            case ast.BoolOp(op, parts):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return _Step(partial(fold, join), [partial(self._root, part) for part in parts])
            case ast.UnaryOp(ast.Not(), part):
                return _Step(partial(apply, np.logical_not), [partial(self._root, part)])
            case ast.Compare(first, ops, rest):
                pairs = zip(ops, pairwise([first, *rest]), strict=True)
                return _Step(
                    partial(fold, np.logical_and),
                    [partial(self._comparison, op, *sides) for op, sides in pairs],
                )
        raise self._error(f"{self._quote(node)} compares nothing. Use <, <=, >, >=, == or !=.")

    def _comparison(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> _Step:
        if type(op) not in COMPARISONS:
            raise self._error("Compare with <, <=, >, >=, == or !=.")
        compare = COMPARISONS[type(op)]
        match left, right:
            case (ast.Name(name), ast.Constant(option)) | (ast.Constant(option), ast.Name(name)) if (
                isinstance(op, ast.Eq | ast.NotEq) and (options := self._options(name := self._spelt(name)))
            ):
                if option not in options:
                    raise self._error(unknown(f"choice of {name}", option, options))
                self._use(name)
                return _Step(lambda values: Term(compare(values[name], option), {}), [])
        return self._of_numbers(partial(apply, compare), left, right)


def _constant(term: Term) -> _Step:
    return _Step(lambda _: term, [])
