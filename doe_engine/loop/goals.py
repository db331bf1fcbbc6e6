"""A declared goal as the planner knows it: one formula, whose entries are the goal's terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from doe_engine.design.problem import Array, Goal, Output
from doe_engine.loop.quantities import declaration, evaluate
from doe_engine.spec import goals as declared
from doe_engine.spec.formulas import Formula
from doe_engine.spec.measurements import Measurement, read_measurement
from doe_engine.spec.settings import Settings
from doe_engine.spec.terms import Margin, parse_term, written_out

_Term = tuple[Formula, Callable[[Array], Array]]
"""A formula, and the way from its values on the learnt scale to terms."""


def planned_goal(settings: Settings, goal: declared.Goal) -> Goal | None:
    """None for the goal of learning, which has no answer but the model."""
    terms: list[_Term] = []
    margins: list[Margin] = []
    own: list[Margin] = []
    if isinstance(goal, declared.Optimum):
        signs = (partial(np.multiply, sign) for sign in goal.signs.values())
        terms += zip(goal.objectives(settings), signs, strict=True)
        # With the inputs' own constraints among them, a search can follow their boundaries too.
        own = [Margin(constraint.text, settings.scope, ()) for constraint in settings.space.constraints]
        margins = goal.margins(settings)
    elif isinstance(goal, declared.Probability):
        margins = [goal.margin(settings)]
    elif isinstance(goal, declared.Match):
        for text, given in goal.match.items():
            decode, measured = declaration(settings, text).decode, read_measurement(settings, text, given)
            terms.append((parse_term(settings, text, ()), partial(_residuals, measured, decode)))
    else:
        return None
    objectives = len(terms) * isinstance(goal, declared.Optimum)
    terms += [(written_out(settings, margin, ()), np.asarray) for margin in margins]
    # A constraint on an input that does not exist at a point is left to the domain.
    defined = partial(np.nan_to_num, nan=1)
    terms += [(written_out(settings, margin, ()), defined) for margin in own if margin.continuous]
    uses = tuple(formula.outputs for formula, _ in terms)
    parts = tuple(dict.fromkeys(name for names in uses for name in names))
    output = Output("", float, formula=partial(_joined, settings, terms, parts), parts=parts)
    return Goal(goal.kind, output, goal.outputs(settings), objectives, uses)


def _residuals(measured: Measurement, decode: Callable[[Array], Array], values: Array) -> Array:
    return (measured.of(decode(values)) - measured.value) / measured.std


def _joined(
    settings: Settings, terms: Sequence[_Term], names: Sequence[str], X: Array, parts: Sequence[Array]
) -> Array:
    by_name = dict(zip(names, parts, strict=True))
    found = [
        finish(evaluate(settings, formula, X, [by_name[name] for name in formula.outputs]))
        for formula, finish in terms
    ]
    leading = np.broadcast_shapes((len(X),), *(each.shape[:-1] for each in found))
    return np.concatenate([np.broadcast_to(each, (*leading, each.shape[-1])) for each in found], axis=-1)
