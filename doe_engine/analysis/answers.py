"""The answer to a campaign's own goal, whichever that is."""

from __future__ import annotations

from typing import Any, Protocol

from doe_engine.analysis.calibration import calibrate
from doe_engine.analysis.events import event_probability
from doe_engine.analysis.optimum import best
from doe_engine.analysis.propagation import propagate
from doe_engine.analysis.study import Study, model_of

MOST_OUTPUTS = 12
"""Whose distributions answer the goal of learning."""


class Told(Protocol):
    """An answer, for people and for programs."""

    @property
    def sentences(self) -> list[str]:
        """One that has several lines is a table."""

    def as_json(self) -> dict[str, Any]: ...


class Distributions:
    """What learning tells: how each of its outputs that is one number is distributed."""

    def __init__(self, study: Study) -> None:
        model = model_of(study)
        names = model.settings.goal.outputs(model.settings)
        numbers = [name for name in names if not model.axes(name)] or [f"max({names[0]})"]
        self.outputs = {name: propagate(model, name) for name in numbers[:MOST_OUTPUTS]}

    @property
    def sentences(self) -> list[str]:
        return [sentence for found in self.outputs.values() for sentence in found.sentences]

    def as_json(self) -> dict[str, Any]:
        return {"outputs": {name: found.as_json() for name, found in self.outputs.items()}}


def answer(study: Study) -> Told:
    match model_of(study).settings.goal.kind:
        case "optimum":
            return best(study)
        case "probability":
            return event_probability(study)
        case "match":
            return calibrate(study)
    return Distributions(study)
