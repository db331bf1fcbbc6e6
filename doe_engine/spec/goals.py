"""What a campaign's runs are for. A new goal is a class here, listed in `GOALS`."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from doe_engine.errors import SpecError, unknown
from doe_engine.spec.validation import Declared, Texts, validate

if TYPE_CHECKING:
    from doe_engine.spec.settings import Settings


class Goal(Declared):
    """Its fields are the keys under `goal`."""

    @abstractmethod
    def outputs(self, settings: Settings) -> tuple[str, ...]:
        """The outputs that its answer rests on, formulas among them."""

    def check(self, settings: Settings) -> None:
        """Raise a `SpecError` unless the campaign can serve it."""
        for name in self.outputs(settings):
            if name not in settings.outputs:
                raise SpecError(("goal",), unknown("output", name, settings.outputs))
            if name not in settings.predicted:
                raise SpecError(
                    ("goal",), f"{name!r} is only recorded, or uses an output that is. Remove `learn: false`."
                )


class Learn(Goal):
    """Predict these outputs well everywhere. By default they are all that are learnt and are no formula."""

    learn: Annotated[Texts, Field(min_length=1)] | None = None

    def outputs(self, settings: Settings) -> tuple[str, ...]:
        default = [name for name in settings.predicted if name not in settings.formulas]
        return tuple(dict.fromkeys(self.learn or default))


GOALS: tuple[type[Goal], ...] = (Learn,)


def parse_goal(declared: object) -> Goal:
    """The goal that has the first of the declared keys."""
    if declared is None or declared == {}:
        return Learn()
    if not isinstance(declared, dict):
        raise SpecError(("goal",), f"Give a mapping such as {{learn: [lift]}}, not {declared!r:.80}.")
    by_key, first = {key: goal for goal in GOALS for key in goal.model_fields}, next(iter(declared))
    if first not in by_key:
        raise SpecError(("goal", str(first)), unknown("goal", first, by_key))
    return validate(by_key[first], declared, ("goal",))
