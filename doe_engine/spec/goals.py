"""What a campaign's runs are for. A new goal is a class here, listed in `GOALS`."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from doe_engine.errors import Keys, SpecError, unknown
from doe_engine.spec import limits
from doe_engine.spec.expressions import Expression
from doe_engine.spec.formulas import Formula
from doe_engine.spec.measurements import read_measurement
from doe_engine.spec.terms import Margin, parse_term, written_out
from doe_engine.spec.validation import Declared, Texts, validate

if TYPE_CHECKING:
    from doe_engine.spec.settings import Settings


class Goal(Declared):
    """Its fields are the keys under `goal`."""

    kind: ClassVar[str]
    """By which criteria know it."""

    @abstractmethod
    def outputs(self, settings: Settings) -> tuple[str, ...]:
        """The outputs and expressions that its answer rests on. A mistake in one raises a `SpecError`."""

    def checked(self, settings: Settings) -> Self:
        """As it is stored, if the campaign can serve it."""
        if not self.outputs(settings):
            raise SpecError(("goal",), "It uses no output that a run gives, so it needs no runs. Name one.")
        return self


class Learn(Goal):
    """Predict these outputs well everywhere. By default they are all that are learnt and are no formula."""

    kind: ClassVar[str] = "learn"
    learn: Annotated[Texts, Field(min_length=1)] | None = None

    def outputs(self, settings: Settings) -> tuple[str, ...]:
        for name in self.learn or ():
            if name not in settings.outputs:
                raise SpecError(("goal",), unknown("output", name, settings.outputs))
            parse_term(settings, name, ("goal",))
        default = [name for name in settings.predicted if name not in settings.formulas]
        return tuple(dict.fromkeys(self.learn or default))


class Optimum(Goal):
    """Find the best allowed run, or with several objectives, those that no other beats on all of them."""

    kind: ClassVar[str] = "optimum"
    maximize: Texts = ()
    minimize: Texts = ()
    subject_to: Annotated[Texts, Field(max_length=limits.CONSTRAINTS)] = ()

    @model_validator(mode="after")
    def _has_objectives(self) -> Self:
        named = [*self.maximize, *self.minimize]
        if not 0 < len(named) <= limits.OBJECTIVES:
            raise ValueError(
                f"Give 1 to {limits.OBJECTIVES} objectives under maximize and minimize, not {len(named)}."
            )
        if twice := [name for name in named if named.count(name) > 1]:
            raise ValueError(f"The objective {twice[0]!r} is listed twice. Remove one.")
        return self

    @property
    def signs(self) -> dict[str, int]:
        """By objective, the factor that makes less of it better."""
        return dict.fromkeys(self.maximize, -1) | dict.fromkeys(self.minimize, 1)

    def objectives(self, settings: Settings) -> list[Formula]:
        """In the order of `signs`."""
        formulas = []
        for key, texts in (("maximize", self.maximize), ("minimize", self.minimize)):
            for position, text in enumerate(texts):
                formulas.append(parse_term(settings, text, keys := ("goal", key, position)))
                if formulas[-1].axes:
                    raise SpecError(keys, f"{text!r} has axes. Give one number, such as max({text}).")
        return formulas

    def margins(self, settings: Settings) -> list[Margin]:
        texts = enumerate(self.subject_to)
        return [_margin(settings, text, ("goal", "subject_to", position)) for position, text in texts]

    def outputs(self, settings: Settings) -> tuple[str, ...]:
        self.objectives(settings)
        sides = [side for margin in self.margins(settings) for side in margin.sides]
        return _simulated(settings, [*self.signs, *sides])


class Probability(Goal):
    """Find how likely a condition is to hold, as the inputs follow their distributions."""

    kind: ClassVar[str] = "probability"
    probability: str

    def margin(self, settings: Settings) -> Margin:
        return _margin(settings, self.probability, ("goal", "probability"))

    def outputs(self, settings: Settings) -> tuple[str, ...]:
        return _simulated(settings, self.margin(settings).sides)


class Match(Goal):
    """Find the inputs that explain measurements."""

    kind: ClassVar[str] = "match"
    match: Annotated[dict[str, Any], Field(min_length=1)]
    """By output or expression, its `Measurement` as plain data."""

    def outputs(self, settings: Settings) -> tuple[str, ...]:
        for text in self.match:
            parse_term(settings, text, ("goal", "match", text))
        return _simulated(settings, self.match)

    def checked(self, settings: Settings) -> Self:
        """With the numbers of any file in place of its path."""
        super().checked(settings)
        read = {text: read_measurement(settings, text, given).declared for text, given in self.match.items()}
        return self.model_copy(update={"match": read})


GOALS: tuple[type[Goal], ...] = (Learn, Optimum, Probability, Match)


def parse_goal(declared: object) -> Goal:
    """The goal that has the first of the declared keys."""
    if declared is None or declared == {}:
        return Learn()
    if not isinstance(declared, dict):
        raise SpecError(("goal",), f"Give a mapping such as {{learn: [lift]}}, not {declared!r:.80}.")
    by_key, first = {key: goal for goal in GOALS for key in goal.model_fields}, next(iter(declared))
    for key in declared:
        if key not in by_key:
            raise SpecError(("goal", str(key)), unknown("goal", key, by_key))
        if by_key[key] is not by_key[first]:
            raise SpecError(("goal", key), f"A campaign has one goal at a time. Remove {first} or {key}.")
    return validate(by_key[first], declared, ("goal",))


def beside(folder: Path, declared: Any) -> Any:
    """A declared goal, with the paths of its measurements taken from this folder."""
    if not isinstance(declared, dict) or not isinstance(declared.get("match"), dict):
        return declared
    files = {
        text: given | {"value": folder / os.path.expanduser(given["value"])}
        for text, given in declared["match"].items()
        if isinstance(given, dict) and isinstance(given.get("value"), str)
    }
    return declared | {"match": declared["match"] | files}


def _margin(settings: Settings, text: str, keys: Keys) -> Margin:
    margin = Margin(text, settings.scope, keys)
    written_out(settings, margin, keys)
    return margin


def _simulated(settings: Settings, texts: Iterable[str]) -> tuple[str, ...]:
    """Those that rest on what runs give, each once."""

    def parts(text: str) -> tuple[str, ...]:
        if text in settings.outputs:
            return parse_term(settings, text, ()).outputs
        return written_out(settings, Expression(text, settings.scope, ()), ()).outputs

    return tuple(filter(parts, dict.fromkeys(texts)))
