"""The outputs that are computed from inputs, outputs and each other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np

from doe_engine.errors import SpecError
from doe_engine.spec.axes import Axes
from doe_engine.spec.columns import Array
from doe_engine.spec.expressions import Expression, Scope, Values
from doe_engine.spec.inputs import Input
from doe_engine.spec.outputs import Output


@dataclass(frozen=True)
class Formula:
    """A formula, with the other formulas that it uses written out."""

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    """Those that it rests on and that simulators give."""
    axes: Axes
    steps: Mapping[str, Expression]
    """Each formula that it needs, after those that this needs in turn. It is the last itself."""

    def evaluate(self, values: Values) -> Array:
        """Shape (..., *axes), from its `inputs` of shape (...) and `outputs` of shape (..., *their axes).

        Leading dimensions broadcast, so inputs (points,) go with draws (draws, points, *axes).
        """
        known = {name: np.asarray(values[name]) for name in (*self.inputs, *self.outputs)}
        for name, expression in self.steps.items():
            known[name] = expression.evaluate(known)
        return known[self.name]


def parse_formulas(inputs: Mapping[str, Input], outputs: Mapping[str, Output]) -> dict[str, Formula]:
    """The formulas among the outputs, in the order in which they are declared."""
    # A formula's own axes are filled in below, before those of any formula that uses it are found.
    axes = {name: output.axes for name, output in outputs.items()}
    scope = Scope(inputs, axes)
    parsed = {
        name: Expression(output.formula, scope, ("outputs", name, "formula"))
        for name, output in outputs.items()
        if output.formula is not None
    }
    try:
        order = list(TopologicalSorter({name: each.names for name, each in parsed.items()}).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise SpecError(
            ("outputs", cycle[0], "formula"), f"It needs itself: {' needs '.join(cycle)}. Break the circle."
        ) from None
    formulas, needs = {}, {name: {name} for name in order}
    for name in filter(parsed.__contains__, order):
        if not parsed[name].names:
            raise SpecError(("outputs", name, "formula"), "It is a constant. Use an input or an output.")
        used = needs[name] = needs[name].union(*(needs[part] for part in parsed[name].names))
        axes[name] = parsed[name].find_axes()
        formulas[name] = Formula(
            name,
            tuple(part for part in inputs if part in used),
            tuple(part for part in outputs if part in used and part not in parsed),
            axes[name],
            {part: parsed[part] for part in order if part in used and part in parsed},
        )
    return {name: formulas[name] for name in parsed}
