"""A source's simulator: made from what the user gave, and run for one trial on a worker."""

from __future__ import annotations

import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from doe_engine.errors import DoeError, SpecError, unknown
from doe_engine.run.command import Command
from doe_engine.run.function import Function
from doe_engine.run.outcome import (
    Finished,
    Interrupted,
    Interruption,
    Obstructed,
    Obstruction,
    Outcome,
    Reading,
    SimulatorFailure,
)
from doe_engine.run.process import Abandoned
from doe_engine.run.sources import Code
from doe_engine.run.workspace import Contents, RunFolders, Template
from doe_engine.spec.simulator import PLACEHOLDER, SimulatorSpec
from doe_engine.spec.trial import Trial

logger = logging.getLogger(__name__)

MAX_TEMPLATE_BYTES = 64 * 2**20
FULL_DISK_BYTES = 2**16
SCRIPTS = (".py", ".sh", ".bash", ".jl", ".m", ".r", ".pl", ".rb", ".js", ".tcl", ".jar")
"""A word of a command with such an ending is code, which no run writes to."""


@dataclass(frozen=True)
class Simulator:
    """All that a worker needs to make a run."""

    program: Command | Function
    contents: Contents
    retries: int
    positive: frozenset[str] = frozenset()
    """The outputs on a log scale."""

    @classmethod
    def of_function(
        cls, function: Callable[..., object], outputs: Sequence[str], timeout: float | None, retries: int
    ) -> Simulator:
        """A function, called in the current directory."""
        return cls(
            Function(Code.pickled(function), tuple(outputs), Path.cwd(), {}, timeout), Contents(), retries
        )

    @classmethod
    def of_spec(
        cls, spec: SimulatorSpec, root: Path, inputs: Sequence[str], outputs: Sequence[str]
    ) -> Simulator:
        """A declared simulator whose paths are relative to `root`. Errors carry keys within the spec."""
        contents = _contents(spec, root, inputs)
        program: Command | Function
        if spec.python:
            with _at("python"):
                code = Code.named(spec.python, root)
            cwd = None if spec.templates or spec.files else root
            program = Function(code, tuple(outputs), cwd, spec.env, spec.timeout)
        else:
            words = _words(spec.command or [], root, contents, inputs)
            _check_patterns(spec.read, outputs)
            _warn_of_unused(inputs, [*words, *(template.text for template in contents.templates.values())])
            program = Command(words, tuple(outputs), spec.read, spec.read_from, spec.env, spec.timeout)
        return cls(program, contents, spec.retries)

    def run(self, trial: Trial, folders: RunFolders, abandoned: Abandoned = lambda: False) -> Outcome:
        """Make the run, unless it has been made already. A failure is tried again `retries` times."""
        try:
            result = folders.recall(trial)
            for _ in range(1 + self.retries):
                if result and result.outputs:
                    break
                result = self._try(trial, folders, abandoned)
        except Interruption as error:
            return Interrupted(str(error))
        except Obstruction as error:
            return Obstructed(str(error))
        except OSError as error:
            return Obstructed(f"Cannot make run {trial.id} in {folders.root}: {error}.")
        assert result is not None
        return result

    def release(self) -> None:
        """End the processes that this worker keeps for further runs."""
        if isinstance(self.program, Function):
            self.program.release()

    def _try(self, trial: Trial, folders: RunFolders, abandoned: Abandoned) -> Finished:
        folder = folders.fresh(trial)
        self.contents.place(folder, trial.inputs)
        env = {"DOE_RUN_ID": str(trial.id), "DOE_RUN_FOLDER": str(folder)}
        start = time.monotonic()
        try:
            outputs, problem = self.program(trial.inputs, folder, env, abandoned)
        except SimulatorFailure as error:
            outputs, problem = Reading({}, str(error))
        except Interruption as error:
            raise Interruption(f"{error} (logs: {folder})") from None
        if outputs and all(name in self.positive and value <= 0 for name, value in outputs.items()):
            outputs, problem = {}, f"an output on a log scale must be positive, but the run gave {outputs}"
        result = Finished(outputs, problem and f"{problem} (logs: {folder})", time.monotonic() - start)
        # A run that could not write says nothing about its inputs, and what it did write may be cut short.
        if problem or isinstance(self.program, Command):
            _require_space(folder)
        if outputs:
            folders.keep(folder, trial, result)
        return result


def _require_space(folder: Path) -> None:
    disk = shutil.disk_usage(folder)
    if disk.total and disk.free < FULL_DISK_BYTES:  # Some file systems report no size at all.
        raise Obstruction(f"No space is left on the disk of {folder.parent}. Free some.")


@contextmanager
def _at(*keys: str | int) -> Iterator[None]:
    """Say which setting a mistake concerns."""
    try:
        yield
    except (DoeError, OSError) as error:
        raise SpecError(keys, str(error)) from None


def _contents(spec: SimulatorSpec, root: Path, inputs: Sequence[str]) -> Contents:
    templates, links = {}, {}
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
            links[name] = path
    return Contents(templates, links, Path(spec.read_from) if spec.read_from else None)


def _locate(given: str, root: Path) -> tuple[Path, Path]:
    """Where a file goes within a run's folder, and where it is now."""
    path = Path(os.path.normpath(root / Path(given).expanduser()))
    if not path.exists():
        raise DoeError(f"There is no file {path}.")
    return path.relative_to(root) if path.is_relative_to(root) else Path(path.name), path


def _words(command: list[str], root: Path, contents: Contents, inputs: Sequence[str]) -> tuple[str, ...]:
    """The command, with whole paths for a program or script that lies beside the campaign file."""
    words = []
    for position, word in enumerate(command):
        with _at("command", position):
            _check_placeholders(word, inputs)
        is_program = position == 0
        if any(Path(word).is_relative_to(name) for name in (*contents.templates, *contents.links)):
            word = os.path.join(".", word) if is_program and not shutil.which(word) else word
        elif is_program and "/" not in word and shutil.which(word):
            pass
        elif is_program or word.lower().endswith(SCRIPTS):
            path = root / os.path.expanduser(word)
            word = str(path) if os.path.isfile(path) else word
        words.append(word)
    return tuple(words)


def _check_placeholders(text: str, inputs: Sequence[str], place: str = "") -> None:
    for name in PLACEHOLDER.findall(text):
        # Nested braces around numbers, as in {{1, 2}}, belong to the simulator's own language.
        if name not in inputs and name[:1].isidentifier():
            raise DoeError(place + unknown("input", name, inputs))


def _warn_of_unused(inputs: Sequence[str], texts: Sequence[str]) -> None:
    """A cheap source may well ignore an input, but more often a template is missing from the list."""
    used = {name for text in texts for name in PLACEHOLDER.findall(text)}
    if unused := [f"{{{{ {name} }}}}" for name in inputs if name not in used]:
        logger.warning("%s gets no %s, in its command or its templates.", texts[0], ", ".join(unused))


def _check_patterns(patterns: Mapping[str, str], outputs: Sequence[str]) -> None:
    for name in patterns:
        if name not in outputs:
            raise SpecError(("read", name), unknown("output", name, outputs))
    for name in outputs if patterns else ():
        if name not in patterns:
            raise SpecError(("read",), f"No pattern reads {name!r}. Add one, or list this source's outputs.")
