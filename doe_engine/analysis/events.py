"""The probability of an event, as the inputs follow their distributions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from doe_engine.analysis.study import Study, goal_of, model_of
from doe_engine.analysis.wording import shown, with_interval
from doe_engine.design.goals import Event
from doe_engine.design.goals.event import RAREST
from doe_engine.design.problem import Array
from doe_engine.gp.threads import one_thread
from doe_engine.grades import rounded
from doe_engine.loop.model import Model
from doe_engine.spec import goals


@dataclass(frozen=True)
class EventProbability:
    """With a 95% interval that counts the model's uncertainty and the sampling. Print it for words."""

    event: str
    estimate: float
    low: float
    high: float
    error: float
    """The distance to the interval's further end, over the estimate."""
    typical: dict[str, Any]
    """The inputs at which the model finds the event likeliest. Empty if it finds it nowhere."""
    gap: str
    """In words, why the runs cannot bear it out yet, if that is so."""
    margins: Array = field(repr=False)
    """A sample of how far the event is from happening: it happens from zero upwards."""
    weights: Array = field(repr=False)
    """The probability that each stands for."""

    @property
    def sentences(self) -> list[str]:
        gap = [self.gap] * bool(self.gap)
        if self.high < RAREST:
            return [f"The probability of {self.event} is under {RAREST:g}, which is as good as none.", *gap]
        odds = f", or one in {float(rounded(1 / self.estimate)):,.0f}" if RAREST < self.estimate < 0.1 else ""
        first = (
            f"The probability of {self.event} is {with_interval(self.estimate, self.low, self.high)}{odds}."
        )
        place = ", ".join(f"{name} = {shown(value, 3)}" for name, value in self.typical.items())
        return [first] + [f"It is likeliest to happen near {place}."] * bool(place) + gap

    def __str__(self) -> str:
        return "\n".join(self.sentences)

    def as_json(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("event", "estimate", "low", "high", "error", "typical")}


def event_probability(study: Study, event: str | None = None) -> EventProbability:
    """That a condition such as "worst > 240" holds of the noise-free response. By default, the goal's."""
    model = model_of(study)
    goal = goal_of(model, goals.Probability, {} if event is None else {"probability": event})
    with one_thread():
        answer = model.answer(goal)
        assert isinstance(answer, Event)
        sample = answer.sample
    typical = _likeliest(model, sample.X[sample.score >= 0])
    return EventProbability(
        goal.probability, *answer.interval, answer.error, typical, answer.gap, sample.median, sample.weights
    )


def _likeliest(model: Model, X: Array) -> dict[str, Any]:
    """The point nearest to the centre of the inputs' normal scores, known as the design point."""
    if not len(X):
        return {}
    space = model.space
    point = space.point(space.decode(X[[np.square(space.to_normal(X)).sum(axis=1).argmin()]])[0])
    return {name: point[name] for name in space.varying if name in point}
