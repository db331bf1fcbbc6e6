"""How a source is run: the campaign file's `simulator` key.

These models check form alone and touch no file, so a campaign's results can be read on a machine that
lacks its simulator. The runner checks that the files exist.
"""

from __future__ import annotations

import re
import shlex
from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    model_validator,
)

from doe_engine.spec.cluster import ClusterSpec as ClusterSpec  # Users import both specs from here.

PLACEHOLDER = re.compile(r"\{\{[ \t]*([^{}\n]*?)[ \t]*\}\}")
"""`{{ name }}`, which stands for an input's value in a template or a command."""


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _words(command: Any) -> Any:
    if isinstance(command, str):
        # The spaces within a placeholder must not split a word.
        joined = PLACEHOLDER.sub(lambda found: "{{" + found[1].replace(" ", "\0") + "}}", command)
        command = [word.replace("\0", " ") for word in shlex.split(joined)]
    if isinstance(command, list):
        for word in command:
            if isinstance(word, dict | bool):
                raise ValueError("Put quotes around each word such as '{{ x }}' in the command.")
            if word in ("|", ">", ">>", "<", "2>&1", "&&"):
                raise ValueError(
                    f"No shell runs the command, so {word!r} cannot work. Call a script instead."
                )
    return command


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}.") from None
    if not groups:
        raise ValueError(f"'{text}' needs parentheses around the number, as in 'lift = (\\S+)'.")
    return text


def _column(given: Any) -> str | int | None:
    if given is None or (isinstance(given, str) and given.strip()) or (type(given) is int and given > 0):
        return given
    raise ValueError(f"Give the column's title, or its number counted from 1, not {given!r:.80}.")


def _function(text: str) -> str:
    module, _, name = text.rpartition(":")
    if not module or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"{text!r} must name a file or module and a function, as in 'model.py:simulate'.")
    return text


def _inside_run_folder(name: str) -> str:
    if PurePath(name).is_absolute() or ".." in PurePath(name).parts:
        raise ValueError(
            f"{name!r} must lie in the run's own folder, or runs could read each other's results."
        )
    return name


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class ReadSpec(_Settings):
    """Where a command leaves a value. With only a file, it is all that the file holds under that name."""

    file: Annotated[str, AfterValidator(_inside_run_folder)] | None = None
    column: Annotated[str | int | None, PlainValidator(_column)] = None
    pattern: Annotated[str, AfterValidator(_pattern)] | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.column is not None and self.pattern:
            raise ValueError("Give either a column or a pattern.")
        return self


def _place(given: Any) -> Any:
    return {"pattern": _pattern(str(given))} if isinstance(given, str | int | float) else given


class SimulatorSpec(_Settings):
    """A Python function or an external command. Paths are relative to the campaign file."""

    python: Annotated[str, AfterValidator(_function)] | None = None
    command: Annotated[list[str], BeforeValidator(_words), Field(min_length=1)] | None = None
    templates: Annotated[list[str], BeforeValidator(_listed)] = []
    files: Annotated[list[str], BeforeValidator(_listed)] = []
    read: dict[str, Annotated[ReadSpec, BeforeValidator(_place)]] = {}
    read_from: Annotated[str, AfterValidator(_inside_run_folder)] | None = None
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False)
    retries: int = Field(0, ge=0, le=100)
    env: dict[str, str] = {}

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if (self.python is None) == (self.command is None):
            raise ValueError("Give either python: 'model.py:simulate' or command: [program, argument].")
        if self.python and (self.read or self.read_from):
            raise ValueError("A Python simulator returns its outputs. Remove read and read_from.")
        for name in self.results:
            if PurePath(name) in map(PurePath, self.templates):
                key = "read_from" if name == self.read_from else "read"
                raise ValueError(f"{key} names the template {name!r}. Name a file that the run writes.")
        return self

    @property
    def results(self) -> list[str]:
        """The files that outputs are read from."""
        return [name for name in (self.read_from, *(place.file for place in self.read.values())) if name]
