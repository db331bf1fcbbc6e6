"""Everything that the user declares about a campaign, checked as a whole."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from doe_engine.errors import DoeError, SpecError, unknown
from doe_engine.spec import limits
from doe_engine.spec.axes import Axes
from doe_engine.spec.columns import Column, is_gap
from doe_engine.spec.csv_reader import read_points
from doe_engine.spec.expressions import Scope
from doe_engine.spec.formulas import Formula, parse_formulas
from doe_engine.spec.goals import Goal, Learn, parse_goal
from doe_engine.spec.input_forms import parse_input
from doe_engine.spec.labelled import original_name
from doe_engine.spec.names import check_names, derivative_names
from doe_engine.spec.outputs import Output, noise_name, parse_output
from doe_engine.spec.space import Space
from doe_engine.spec.validation import Declared, Number, Texts, Whole, plain, validate

DEFAULT_SOURCE = "simulator"


class Source(Declared):
    """A simulator, or the origin of imported runs."""

    cost: Annotated[Number, Field(gt=0)] = 1.0
    outputs: Texts | None = None
    """None where it gives them all."""
    inputs: Texts | None = None
    """None where it takes them all."""


class Stop(Declared):
    """When to stop before the budget is spent."""

    error: Annotated[Number, Field(gt=0)]


class Arguments(Declared):
    """The outline of a declaration. Its parts are checked one by one, to give better messages."""

    inputs: dict[Any, Any]
    outputs: Any = ("y",)
    sources: Any = (DEFAULT_SOURCE,)
    target: str | None = None
    surrogate: Any = "auto"
    criterion: Any = "auto"
    budget: Annotated[Number, Field(ge=0)] | None = None
    seed: Annotated[Whole, Field(ge=0)] = 0
    constraints: Annotated[Texts, Field(max_length=limits.CONSTRAINTS)] = ()
    candidates: Any = None
    stop: Any = None
    goal: Any = None
    title: Annotated[str, Field(max_length=limits.TITLE_CHARACTERS)] | None = None


@dataclass(frozen=True)
class Settings:
    """A campaign's arguments, without its store."""

    space: Space
    outputs: dict[str, Output]
    sources: dict[str, Source]
    target: str
    surrogate: Any
    criterion: Any
    budget: float | None
    seed: int
    stop: Stop | None
    goal: Goal
    formulas: dict[str, Formula]
    title: str | None

    @classmethod
    def parse(cls, arguments: Mapping[str, Any]) -> Settings:
        """Check the arguments. One that is None takes its default."""
        given = {key: value for key, value in arguments.items() if value is not None}
        candidates = given.pop("candidates", None)
        given = plain(given)
        if given.get("budget") == math.inf:
            del given["budget"]
        outline = validate(Arguments, given, ())
        inputs = {
            name: parse_input(declared, ("inputs", name))
            for name, declared in _named("inputs", outline.inputs, limits.INPUTS).items()
        }
        outputs = {
            name: parse_output(declared, ("outputs", name))
            for name, declared in _named("outputs", outline.outputs, limits.OUTPUTS).items()
        }
        sources = {
            name: validate(Source, declared, ("sources", name))
            for name, declared in _named("sources", outline.sources, limits.SOURCES).items()
        }
        check_names(inputs, outputs)
        if isinstance(candidates, str | os.PathLike):
            try:
                candidates = read_points(candidates, Space(inputs))
            except DoeError as error:
                raise SpecError(("candidates",), str(error)) from None
        settings = cls(
            Space(inputs, outline.constraints, candidates),
            outputs,
            sources,
            next(iter(sources)) if outline.target is None else outline.target,
            outline.surrogate,
            outline.criterion,
            outline.budget,
            outline.seed,
            None if outline.stop is None else validate(Stop, outline.stop, ("stop",)),
            parse_goal(outline.goal),
            parse_formulas(inputs, outputs),
            outline.title,
        )
        settings._check_sources()
        return replace(settings, goal=settings.goal.checked(settings))

    def dump(self) -> dict[str, Any]:
        """The JSON data from which `parse` makes these settings again."""
        space = self.space
        candidates: Any = None if space.candidates is None else space.columns(space.candidates)
        for name in space.conditions if candidates else ():  # JSON has no NaN.
            candidates[name] = [
                None if is_gap(cell) and not isinstance(cell, str) else cell
                for cell in candidates[name].tolist()
            ]
        data: dict[str, Any] = plain(
            {
                "inputs": {name: kind.declared for name, kind in space.inputs.items()},
                "outputs": {name: output.model_dump() for name, output in self.outputs.items()},
                "sources": {name: source.model_dump() for name, source in self.sources.items()},
                "target": self.target,
                "surrogate": self.surrogate,
                "criterion": self.criterion,
                "budget": self.budget,
                "seed": self.seed,
                "constraints": [constraint.text for constraint in space.constraints],
                "candidates": candidates,
                "stop": self.stop and self.stop.model_dump(),
                "goal": None if self.goal == Learn() else self.goal.model_dump(),
                "title": self.title,
            }
        )
        return data

    @cached_property
    def measured(self) -> tuple[str, ...]:
        """The outputs that runs give, which are all but the formulas."""
        return tuple(name for name in self.outputs if name not in self.formulas)

    @cached_property
    def arrays(self) -> dict[str, Axes]:
        """The axes of each measured output that has some."""
        return {name: output.axes for name, output in self.outputs.items() if output.axes}

    @cached_property
    def learnt(self) -> tuple[str, ...]:
        """The measured outputs of one number that are modelled: the columns of the planner's results."""
        return tuple(name for name in self.measured if self.outputs[name].learn and name not in self.arrays)

    @cached_property
    def learnt_fields(self) -> tuple[str, ...]:
        """The measured outputs with axes that are modelled."""
        return tuple(name for name in self.arrays if self.outputs[name].learn)

    @cached_property
    def predicted(self) -> tuple[str, ...]:
        """Both of those, and the formulas that use no other output, in the declared order."""
        parts = {name: (name, *formula.outputs) for name, formula in self.formulas.items()}
        return tuple(
            name
            for name in self.outputs
            if all(self.outputs[part].learn for part in parts.get(name, (name,)))
        )

    def axes(self, output: str) -> Axes:
        """Those of any output, a formula included. One number has none."""
        axes: Axes = (self.formulas.get(output) or self.outputs[output]).axes
        return axes

    @cached_property
    def scope(self) -> Scope:
        """For an expression of the inputs and outputs."""
        return Scope(self.space.inputs, {name: self.axes(name) for name in self.outputs})

    @cached_property
    def noises(self) -> dict[str, str]:
        """By measured output of one number, the name under which a run may give its noise."""
        return {name: noise_name(name) for name in self.measured if name not in self.arrays}

    @cached_property
    def derivatives(self) -> dict[str, dict[str, str]]:
        """By output with a gradient and then by input that is a number, the derivative's name."""
        return derivative_names(self.space.inputs, self.outputs)

    @cached_property
    def result_numbers(self) -> tuple[str, ...]:
        """The names under which a run may give one number."""
        slopes = [name for by_input in self.derivatives.values() for name in by_input.values()]
        return (*self.noises, *self.noises.values(), *slopes)

    @cached_property
    def result_fields(self) -> tuple[str, ...]:
        """What is stored of a run's result, with the measured outputs first."""
        return tuple(dict.fromkeys([*self.measured, *self.result_numbers, *map(original_name, self.arrays)]))

    def result_names(self, source: str | None = None) -> tuple[str, ...]:
        """Every name that the result of a source, or of any, may hold."""
        names: list[str] = []
        for output in self.measured if source is None else self.gives(source):
            steps = [name for name, axis in self.axes(output).items() if axis.ordered]
            beside = steps if output in self.arrays else [self.noises[output]]
            names += [output, *beside, *self.derivatives.get(output, {}).values()]
        return tuple(dict.fromkeys(names))

    @property
    def source_names(self) -> tuple[str, ...]:
        """The target, then the others from dear to cheap, in whatever order they were listed."""
        return tuple(
            sorted(self.sources, key=lambda name: (name != self.target, -self.sources[name].cost, name))
        )

    def source_index(self, name: object) -> int:
        """A source's place in `source_names`."""
        if name not in self.source_names:
            raise DoeError(unknown("source", name, self.sources))
        return self.source_names.index(name)

    def gives(self, source: str) -> tuple[str, ...]:
        """The outputs of a source, which are never formulas."""
        return self.sources[source].outputs or self.measured

    def takes(self, source: str) -> tuple[str, ...]:
        """The inputs of a source."""
        listed = self.sources[source].inputs or self.space.names
        return tuple(name for name in self.space.names if name in listed)

    @cached_property
    def taken(self) -> Column:
        """Shape (sources, inputs): which inputs each source takes, in the order of `source_names`."""
        return np.array([np.isin(self.space.names, self.takes(source)) for source in self.source_names])

    def _check_inputs_of(self, source: str) -> None:
        space, keys, listed = self.space, ("sources", source, "inputs"), self.sources[source].inputs
        if listed is None:
            return
        for name in listed:
            if name not in space.inputs:
                raise SpecError(keys, unknown("input", name, space.names))
            for needed in space.conditions[name].names if name in space.conditions else ():
                if needed not in listed:
                    raise SpecError(keys, f"Whether {name!r} exists depends on {needed!r}. List that too.")
        if source == self.target and not set(listed) >= set(space.names):
            raise SpecError(keys, "The target takes every input. Leave the key out.")
        if not set(listed) & set(space.varying):
            raise SpecError(keys, "Name an input that varies, or leave the key out.")

    def _check_sources(self) -> None:
        if self.target not in self.sources:
            raise SpecError(("target",), unknown("source", self.target, self.sources))
        if not self.learnt + self.learnt_fields:
            raise SpecError(
                ("outputs",), "No output is learnt. Give one with no formula and no `learn: false`."
            )
        for name, source in self.sources.items():
            self._check_inputs_of(name)
            keys = ("sources", name, "outputs")
            if source.outputs == ():
                raise SpecError(keys, "The list is empty. Name an output, or leave the key out.")
            for output in self.gives(name):
                if output in self.formulas:
                    raise SpecError(keys, f"{output!r} is a formula, which no source gives. Leave it out.")
                if output not in self.outputs:
                    raise SpecError(keys, unknown("output", output, self.outputs))
        for output in self.learnt + self.learnt_fields:
            if output not in self.gives(self.target):
                raise SpecError(
                    ("sources", self.target, "outputs"),
                    f"The target must give {output!r}. List it here, or declare it with `learn: false`.",
                )


def _named(key: str, declared: Any, limit: int) -> dict[str, Any]:
    """A name, a list of names or a mapping, as a mapping from names to their declarations."""
    names = [declared] if isinstance(declared, str) else declared
    if not isinstance(names, list | tuple | dict):
        raise SpecError((key,), f"Give a list of names or a mapping, not {declared!r:.80}.")
    if not 0 < len(names) <= limit:
        raise SpecError((key,), f"Give 1 to {limit} {key}, not {len(names)}.")
    named: dict[str, Any] = {}
    for position, name in enumerate(names):
        keys = (key, name if isinstance(names, dict) else position)
        if not _is_name(name):
            raise SpecError(
                keys,
                f"{name!r:.80} is no name. Give a text of 1 to {limits.NAME_CHARACTERS} characters, "
                "on one line and with no space at its ends.",
            )
        if name in named:
            raise SpecError(keys, f"{name!r} is listed twice. Remove one.")
        declaration = names[name] if isinstance(names, dict) else None
        named[name] = {} if declaration is None else declaration
    return named


def _is_name(name: object) -> bool:
    if not isinstance(name, str):
        return False
    return name.isprintable() and name == name.strip() and 0 < len(name) <= limits.NAME_CHARACTERS
