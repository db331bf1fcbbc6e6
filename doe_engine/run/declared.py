"""From a simulator's settings to its program and its files, each checked before any run."""

from __future__ import annotations

import logging
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from doe_engine.errors import DoeError, SpecError, unknown
from doe_engine.run.command import Command
from doe_engine.run.fingerprint import Fingerprint, digest, of_files, of_modules
from doe_engine.run.function import Function
from doe_engine.run.reading import Extras
from doe_engine.run.sources import Code
from doe_engine.run.templates import Rounding, Template, placeholders
from doe_engine.run.workspace import Contents
from doe_engine.spec.simulator import ReadSpec, SimulatorSpec

logger = logging.getLogger(__name__)

MAX_TEMPLATE_BYTES = 64 * 2**20
SCRIPTS = (".py", ".sh", ".bash", ".jl", ".m", ".r", ".pl", ".rb", ".js", ".tcl", ".jar")
"""A word of a command with such an ending is code, which no run writes to."""
READING = "the reading of "
"""Starts the name of a fingerprint's part that concerns one output alone."""


def program(
    spec: SimulatorSpec, contents: Contents, inputs: Sequence[str], outputs: Sequence[str], extras: Extras
) -> Command | Function:
    """What makes a run."""
    if spec.python:
        with _at("python"):
            return Function(
                Code.named(spec.python, contents.home), tuple(outputs), extras, spec.env, spec.timeout
            )
    words = _words(spec.command or [], contents, inputs)
    _check_places(spec.read, outputs, extras)
    return Command(words, tuple(outputs), extras, spec.read, spec.read_from, spec.env, spec.timeout)


def rounding(program: Command | Function, contents: Contents, inputs: Sequence[str]) -> Rounding:
    """The formats in which the inputs are written."""
    words = program.words if isinstance(program, Command) else ()
    texts = [*words, *(template.text for template in contents.templates.values())]
    used = {placeholder for text in texts for placeholder in placeholders(text, inputs)}
    # A cheap source may well ignore an input, but more often a template is missing from the list.
    if words and (unused := [f"{{{{ {name} }}}}" for name in inputs if name not in dict(used)]):
        logger.warning("%s gets no %s, in its command or its templates.", words[0], ", ".join(unused))
    return Rounding.of(used)


def program_fingerprint(spec: SimulatorSpec, program: Command | Function) -> Fingerprint:
    """Of all but the templates and the listed files. A timeout or a number of retries changes no result."""
    parts = {f"the variable {name}": digest(value) for name, value in spec.env.items()}
    if isinstance(program, Function):
        names = str(spec.python).rpartition(":")[2].split(".")
        return parts | {"the function": digest(spec.python)} | of_modules(program.code.sources, names)
    parts |= {"the command": digest([spec.command, spec.read_from])}
    parts |= {
        READING + name: digest(place.model_dump(exclude_none=True)) for name, place in spec.read.items()
    }
    for position, (given, word) in enumerate(zip(spec.command or [], program.words, strict=True)):
        if os.path.isabs(word) and (position == 0 or word.lower().endswith(SCRIPTS)):
            with suppress(OSError):  # It may be on the workers alone.
                parts |= _script_fingerprint(given, Path(word))
    return parts


def contents_fingerprint(contents: Contents) -> Fingerprint:
    """Of the templates and the listed files."""
    parts = {
        f"the template {name}": digest(template.text.replace("\r\n", "\n"))
        for name, template in contents.templates.items()
    }
    originals = contents.originals()
    for position, top in enumerate(contents.listed):
        held = {
            str(name): path
            for name, path in originals.items()
            if name.is_relative_to(top) and path.is_file() and "__pycache__" not in name.parts
        }
        with _at("files", position):
            parts[f"the listed {top}"] = digest([list(held), of_files(held.values())])
    return parts


def _script_fingerprint(given: str, path: Path) -> Fingerprint:
    if path.suffix == ".py":
        with suppress(DoeError):  # It may be written for another Python.
            return of_modules(Code.named(f"{path}:main", path.parent).sources, None)
    return {f"the program {given}": of_files([path])}


@contextmanager
def _at(*keys: str | int) -> Iterator[None]:
    """Say which setting a mistake concerns."""
    try:
        yield
    except (DoeError, OSError) as error:
        raise SpecError(keys, str(error)) from None


def contents(spec: SimulatorSpec, root: Path, inputs: Sequence[str]) -> Contents:
    """The templates and the listed files."""
    templates, listed = {}, {}
    for position, given in enumerate(spec.templates):
        with _at("templates", position):
            name, path = _locate(given, root)
            if path.is_dir() or path.stat().st_size > MAX_TEMPLATE_BYTES:
                raise DoeError(f"A template is a file of up to 64 MB. List {given!r} under files instead.")
            templates[name] = Template.read(path)
            for number, line in enumerate(templates[name].text.split("\n"), start=1):
                _check_placeholders(line, inputs, f"{given}, line {number}: ")
    for position, given in enumerate(spec.files):
        with _at("files", position):
            name, path = _locate(given, root)
            if root.is_relative_to(path):
                raise DoeError(
                    f"{given!r} holds the runs' own folders. List the files in it that a run needs."
                )
            listed[name] = path
    return Contents(root, templates, listed, tuple(map(Path, spec.results)))


def _locate(given: str, root: Path) -> tuple[Path, Path]:
    """Where a file goes within a run's folder, and where it is now."""
    path = Path(os.path.normpath(root / Path(given).expanduser()))
    if not path.exists():
        raise DoeError(f"There is no file {path}.")
    return path.relative_to(root) if path.is_relative_to(root) else Path(path.name), path


def _words(command: list[str], contents: Contents, inputs: Sequence[str]) -> tuple[str, ...]:
    """The command, with whole paths for a program or script that lies beside the campaign file."""
    words = []
    for position, word in enumerate(command):
        with _at("command", position):
            _check_placeholders(word, inputs)
        is_program = position == 0
        if any(Path(word).is_relative_to(name) for name in (*contents.templates, *contents.listed)):
            word = os.path.join(".", word) if is_program and not shutil.which(word) else word
        elif is_program and "/" not in word and shutil.which(word):
            pass
        elif is_program or word.lower().endswith(SCRIPTS):
            path = contents.home / os.path.expanduser(word)
            word = str(path) if os.path.isfile(path) else word
        words.append(word)
    return tuple(words)


def _check_placeholders(text: str, inputs: Sequence[str], place: str = "") -> None:
    try:
        list(placeholders(text, inputs))
    except DoeError as error:
        raise DoeError(f"{place}{error}") from None


def _check_places(places: Mapping[str, ReadSpec], outputs: Sequence[str], extras: Extras) -> None:
    known = [*outputs, *extras.optional(outputs)]
    for name in places:
        if name not in known:
            raise SpecError(("read", name), unknown("output of this simulator", name, known))
    for name in outputs if places else ():
        if name not in places:
            raise SpecError(("read",), f"Nothing reads {name!r}. Add it, or list this source's outputs.")
