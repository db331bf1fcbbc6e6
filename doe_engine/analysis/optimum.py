"""The best allowed run, or the trade-off between several objectives."""

from __future__ import annotations

from typing import Any

import numpy as np

from doe_engine.analysis.propagation import Estimate
from doe_engine.analysis.study import Study, goal_of, model_of
from doe_engine.analysis.wording import apart, listed, shown, unit_of
from doe_engine.design.goals import Optimum
from doe_engine.design.goals.answer import TAIL
from doe_engine.design.goals.optimum import ASSURANCE
from doe_engine.design.problem import Array, Indices, Mask
from doe_engine.gp.threads import one_thread
from doe_engine.grades import percent
from doe_engine.loop.campaign import Campaign
from doe_engine.loop.model import Model
from doe_engine.loop.quantities import declaration
from doe_engine.loop.runs import Runs
from doe_engine.spec import goals

_MOST_SHOWN = 20  # Rows of a front, in words.


class Best(Runs):
    """A table of runs: `run_id`, the inputs, the outputs and the objectives. Print it for the same in words.

    Where the model judges an objective, as its results are noisy, `<objective>_mean` holds that judgement.
    """

    error: float
    """By how many spreads an allowed point may still beat these runs on every objective (97.5% bound)."""
    attainable: dict[str, Estimate]
    """By objective, its best value among these runs, and a 95% interval for its best allowed value."""
    tried: dict[str, Array]
    """By objective, its value at every run that counts, as it is judged."""
    ids: Indices
    """Of those runs."""
    allowed: Mask
    """Which of them meet the conditions."""
    sentences: list[str]

    def __str__(self) -> str:
        return "\n".join(self.sentences)

    def as_json(self) -> dict[str, Any]:
        columns = {name: column.tolist() for name, column in self.items() if name not in self.axes}
        return {
            "runs": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
            "attainable": {name: found._asdict() for name, found in self.attainable.items()},
            "error": self.error,
        }


def best(study: Study, **question: Any) -> Best:
    """The best allowed run, or those that no other beats on every objective. It is empty if none is allowed.

    `maximize`, `minimize` and `subject_to` put another question than the campaign's goal to the same runs.
    """
    model = model_of(study)
    goal = goal_of(model, goals.Optimum, question)
    with one_thread():
        answer = model.answer(goal)
        assert isinstance(answer, Optimum)
        ids, values, count = answer.terms.quantity.ids, answer.values, len(goal.signs)
        table = _table(study, model, goal, ids[answer.front])
        table.error, table.ids, table.allowed = (
            answer.error,
            ids,
            np.asarray((values[:, count:] >= 0).all(axis=1)),
        )
        table.tried, table.attainable = {}, {}
        for column, (name, sign) in enumerate(goal.signs.items()):
            decode = declaration(model.settings, name).decode
            table.tried[name] = decode(sign * values[:, column])
            if answer.modelled[column]:
                table[f"{name}_mean"] = table.tried[name][answer.front]
            if len(table):
                found = decode(sign * _attainable(answer, column))
                table.attainable[name] = Estimate(float(found[0]), float(found.min()), float(found.max()))
    table.sentences = _found(model, goal, answer, table) if len(table) else _not_found(answer, goal)
    table.sentences += filter(None, [answer.gap])
    return table


def _table(study: Study, model: Model, goal: goals.Optimum, ids: Indices) -> Best:
    """A campaign has every digit of its inputs, and the outputs that are only recorded."""
    rows = np.searchsorted(model.history.ids, ids)
    if isinstance(study, Campaign):
        runs = study.runs
        columns = {name: runs[name][ids] for name in (*model.space.names, *model.settings.outputs)}
    else:
        columns = model.space.columns(model.space.decode(model.history.X[rows]))
    results = {
        name: model.results(name)[rows] for name in (*model.outputs, *goal.signs) if name not in columns
    }
    table = Best({"run_id": ids} | columns | results)
    table.axes = {name: axes for name in model.settings.outputs if (axes := model.settings.axes(name))}
    return table


def _attainable(answer: Optimum, column: int) -> Array:
    """The front's least value of an objective, and the ends of the interval of the least allowed one."""
    front, rivals = (each[..., column] for each in answer.draws)
    least = front.min(axis=1)
    low = np.quantile(np.minimum(least, rivals.min(axis=1, initial=np.inf)), TAIL)
    return np.array([answer.values[answer.front, column].min(), low, np.quantile(least, 1 - TAIL)])


def _found(model: Model, goal: goals.Optimum, answer: Optimum, table: Best) -> list[str]:
    allowed = "allowed " * bool(goal.subject_to)
    judged = [f"{name}_mean" if f"{name}_mean" in table else name for name in goal.signs]
    if len(goal.signs) == 1:
        ((name, found),) = table.attainable.items()
        (low, high), unit = apart(found.low, found.high), unit_of(model, name)
        point = model.space.point(model.space.values({each: table[each] for each in model.space.names})[0])
        inputs = ", ".join(f"{each} = {shown(point[each])}" for each in model.space.varying if each in point)
        sentences = [
            f"The best {allowed}run is run {table['run_id'][0]}, with {name} = "
            f"{shown(found.estimate)}{unit}, at {inputs}.",
            f"The {'lowest' if goal.minimize else 'highest'} {allowed}{name} anywhere lies between {low} and "
            f"{high}{unit} (95% interval). Another run may gain up to {percent(table.error)} of its spread."
            if low != high
            else "By the model, no other point would improve on that in the digits shown.",
        ]
    else:
        sentences = [
            f"The trade-off between {listed(goal.signs)} is made by {len(table):,} of the "
            f"{table.allowed.sum():,} {allowed}runs: no other beats one of them on every objective.",
            f"Another run may beat them on every objective by up to {percent(table.error)} of its spread.",
            _aligned(table, list(dict.fromkeys(["run_id", *judged, *model.space.varying]))),
        ]
    if answer.modelled.any():
        rule = f" A run is allowed once each condition holds with {ASSURANCE:.0%} probability."
        sentences.insert(2, "The results are noisy, so the model judges the runs." + rule * bool(allowed))
    return sentences


def _not_found(answer: Optimum, goal: goals.Optimum) -> list[str]:
    if not goal.subject_to or not len(answer.rows):
        return ["No run within the bounds and the constraints has given every objective yet."]
    chance = np.isfinite(answer.draws[1]).any(axis=(1, 2)).mean()
    outlook = f"about {chance:.0%}" if chance >= 0.01 else "under 1%, so the conditions may be too tight"
    return [
        f"None of the {len(answer.rows):,} runs meets {listed(map(repr, goal.subject_to))} yet.",
        f"By the model, the chance that some point does is {outlook}.",
    ]


def _aligned(table: Best, names: list[str]) -> str:
    rows = np.unique(np.linspace(0, len(table) - 1, _MOST_SHOWN).round().astype(int))
    columns = [[name, *map(shown, table[name][rows].tolist())] for name in names]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    lines = ["  ".join(row) for row in zip(*padded, strict=True)]
    return "\n".join(lines + [f"These are {len(rows)} of the {len(table):,}."] * (len(rows) < len(table)))
