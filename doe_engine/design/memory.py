"""What the planner carries from one ask to the next. Losing it loses no run."""

from __future__ import annotations

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from doe_engine.plugin.protocols import Parameters


class Remembered(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Forecast(Remembered):
    """What the surrogate expected of a target run when it was asked for, before any calibration."""

    run: int
    x: list[float]
    sums: list[tuple[int, float, float]]
    """Of the mean's entries, as `forecasts` folds them: each one's place, value and share of the variance."""
    variance: float
    noise: float
    weight: float | None = None
    """For a check run, which was drawn at random: the domain's density there over that of the draw."""


class Miss(Remembered):
    """A forecast whose result has come."""

    squared: float
    variance: float
    noise: float
    weight: float | None = None


class OutputState(Remembered):
    parameters: Parameters | None = None
    """The surrogate's."""
    counts: list[int] = []
    """The results by source that they were learnt from."""
    forecasts: list[Forecast] = []
    """Of the pending runs."""
    misses: list[Miss] = []
    """The latest ones, in the order in which their results came."""


class ErrorEstimate(Remembered):
    """The root mean squared error of the predicted mean over the domain, relative to the output's spread."""

    estimate: float
    low: float
    high: float
    forecasts: int
    """How many runs it rests on that were predicted before they were made."""
    checks: int
    """How many of those were drawn at random."""
    gap: str = ""
    """What part of the domain no run has reached, in words. Its whole spread then counts as error."""


class Plan(Remembered):
    """Runs that were chosen ahead, which hold for as long as the counts of all and of failed runs do."""

    counts: tuple[int, int]
    runs: list[tuple[int, list[float]]]


class Memory(Remembered):
    outputs: dict[str, OutputState] = {}
    errors: dict[str, ErrorEstimate] = {}
    """In the order in which they were estimated."""
    curve: list[tuple[float, float]] = []
    """The cost spent, and the worst estimated error."""
    answer_error: float | None = None
    """Of the goal's answer. It takes as long to find as a run does to choose, so only a stop keeps it."""
    proven: float | None = None
    """The error that check runs have shown to be reached."""
    noisy: bool = False
    """Whether a repeated run would teach something."""
    plan: Plan | None = None

    @classmethod
    def read(cls, stored: Any) -> Memory:
        """What another release remembered may not fit, and is then learnt again."""
        try:
            return cls.model_validate(stored)
        except ValidationError:
            return cls()
