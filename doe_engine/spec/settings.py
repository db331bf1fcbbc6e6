"""Everything that the user declares about a campaign, checked as a whole."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from doe_engine.errors import DoeError, SpecError, unknown
from doe_engine.spec import limits
from doe_engine.spec.csv_reader import read_points
from doe_engine.spec.inputs import parse_input
from doe_engine.spec.outputs import Output
from doe_engine.spec.space import Space
from doe_engine.spec.validation import Declared, Number, Texts, Whole, plain, validate

DEFAULT_SOURCE = "simulator"
RUN_COLUMNS = ("run_id", "run_source", "run_status", "run_cost", "run_seconds", "run_reason", "run_origin")


class Source(Declared):
    """A simulator, or the origin of imported runs."""

    cost: Annotated[Number, Field(gt=0)] = 1.0
    outputs: Texts | None = None
    """None where it gives them all."""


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
            name: validate(Output, declared, ("outputs", name))
            for name, declared in _named("outputs", outline.outputs, limits.OUTPUTS).items()
        }
        sources = {
            name: validate(Source, declared, ("sources", name))
            for name, declared in _named("sources", outline.sources, limits.SOURCES).items()
        }
        _check_columns(inputs, outputs)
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
        )
        settings._check_sources()
        return settings

    def dump(self) -> dict[str, Any]:
        """The JSON data from which `parse` makes these settings again."""
        space = self.space
        candidates = None if space.candidates is None else space.columns(space.candidates)
        data: dict[str, Any] = plain(
            {
                "inputs": {name: kind.model_dump() for name, kind in space.inputs.items()},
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
            }
        )
        return data

    @property
    def learnt(self) -> tuple[str, ...]:
        """The outputs that are modelled."""
        return tuple(name for name, output in self.outputs.items() if output.learn)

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
        """The outputs of a source."""
        return self.sources[source].outputs or tuple(self.outputs)

    def _check_sources(self) -> None:
        if self.target not in self.sources:
            raise SpecError(("target",), unknown("source", self.target, self.sources))
        if not self.learnt:
            raise SpecError(("outputs",), "No output is learnt. Remove `learn: false` from at least one.")
        for name, source in self.sources.items():
            keys = ("sources", name, "outputs")
            if source.outputs == ():
                raise SpecError(keys, "The list is empty. Name an output, or leave the key out.")
            for output in self.gives(name):
                if output not in self.outputs:
                    raise SpecError(keys, unknown("output", output, self.outputs))
        for output in self.learnt:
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


def _check_columns(inputs: Collection[str], outputs: Collection[str]) -> None:
    """Refuse names that would collide in the tables of runs and of predictions."""
    taken = dict.fromkeys(RUN_COLUMNS, "a column of the table of runs")
    taken |= {f"{name}_std": f"the uncertainty of {name!r}" for name in outputs}
    for key, role, names in (("inputs", "an input", inputs), ("outputs", "an output", outputs)):
        for name in names:
            if name in taken:
                raise SpecError((key, name), f"The name {name!r} is taken by {taken[name]}. Choose another.")
            taken[name] = role
