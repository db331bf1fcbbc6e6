"""A source's simulator, run for one trial on a worker."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from doe_engine.errors import DoeError
from doe_engine.run import declared, fingerprint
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
from doe_engine.run.reading import PLAIN, Extras
from doe_engine.run.sources import Code
from doe_engine.run.space import SpaceWatch
from doe_engine.run.templates import Rounding
from doe_engine.run.workspace import STDERR, STDOUT, Contents, RunFolders, log_ends
from doe_engine.spec.results import read_result
from doe_engine.spec.settings import Settings
from doe_engine.spec.simulator import SimulatorSpec
from doe_engine.spec.trial import Trial

CLOCK_SECONDS = 2
"""The coarsest step of a disk's times."""


@dataclass(frozen=True)
class Simulator:
    """All that a worker needs to make a run."""

    program: Command | Function
    contents: Contents
    retries: int
    fingerprint: fingerprint.Fingerprint
    rounding: Rounding = field(default_factory=Rounding)
    declaration: dict[str, Any] | None = None
    """The campaign's inputs and this source's outputs, against which a result is checked."""
    optional: tuple[str, ...] = ()
    """The inputs that a trial may lack. The program then gets None for them."""

    @classmethod
    def of_function(
        cls,
        function: Callable[..., object],
        outputs: Sequence[str],
        timeout: float | None,
        retries: int,
        contents: Contents | None = None,
        extras: Extras = PLAIN,
    ) -> Simulator:
        """Any callable."""
        code, contents = Code.pickled(function), contents or Contents(Path.cwd())
        parts = fingerprint.of_callable(function, code.sources) | declared.contents_fingerprint(contents)
        return cls(Function(code, tuple(outputs), extras, {}, timeout), contents, retries, parts)

    @classmethod
    def of_spec(
        cls,
        spec: SimulatorSpec,
        root: Path,
        inputs: Sequence[str],
        outputs: Sequence[str],
        extras: Extras = PLAIN,
    ) -> Simulator:
        """A declared simulator whose paths are relative to `root`. Errors carry keys within the spec."""
        contents = declared.contents(spec, root, inputs)
        program = declared.program(spec, contents, inputs, outputs, extras)
        parts = declared.program_fingerprint(spec, program) | declared.contents_fingerprint(contents)
        return cls(program, contents, spec.retries, parts, declared.rounding(program, contents, inputs))

    def serving(self, settings: Settings, source: str) -> Simulator:
        """As the simulator of a campaign's source."""
        whole = settings.dump()
        outputs = {name: whole["outputs"][name] | {"learn": True} for name in settings.gives(source)}
        rounding = self.rounding.within(settings.space.inputs, settings.space.summed)
        optional = tuple(name for name in settings.takes(source) if name in settings.space.conditions)
        declaration = {"inputs": whole["inputs"], "outputs": outputs}
        return replace(self, rounding=rounding, declaration=declaration, optional=optional)

    def run(self, trial: Trial, folders: RunFolders, abandoned: Abandoned = lambda: False) -> Outcome:
        """Make the run, unless it has been made already. A failure is tried again `retries` times."""
        try:
            outcome: Outcome | None = folders.recall(trial)
            if isinstance(outcome, Finished) and not self._checked(Reading(outcome.outputs)).outputs:
                outcome = None  # The outputs have been declared anew since.
            for _ in range(1 + self.retries):
                if outcome and (not isinstance(outcome, Finished) or outcome.outputs):
                    break
                outcome = self._try(trial, folders, abandoned)
        except OSError as error:
            return Obstructed(f"Cannot make run {trial.id} in {folders.root}: {error}.")
        assert outcome is not None
        return outcome

    def read_again(self, folder: Path, earlier: Finished, outputs: Collection[str]) -> dict[str, Any]:
        """What the folder of a finished run holds of some outputs that were declared since."""
        extras, given = self.program.extras, self.program.outputs
        # With an output dropped, a bare number or a list would now be read under other names.
        if not earlier.outputs.keys() <= {*given, *extras.optional(given)}:
            return {}
        # A link leads to a listed file, which this run did not write.
        if any((folder / name).is_symlink() for name in self.contents.results):
            return {}
        found = self.program.read(folder).outputs
        outputs = [name for name in outputs if name in found]
        wanted = {name: found[name] for name in (*outputs, *extras.optional(outputs)) if name in found}
        return self._checked(Reading(wanted)).outputs

    def release(self) -> None:
        """End the processes that this worker keeps for further runs."""
        if isinstance(self.program, Function):
            self.program.release()

    def _try(self, trial: Trial, folders: RunFolders, abandoned: Abandoned) -> Outcome:
        folder = folders.fresh(trial)
        place = f"(logs: {folder})"
        try:
            result = self._make(trial, folder, abandoned)
        except Interruption as error:
            return Interrupted(f"{error} {place}", logs=log_ends(folder))
        except Obstruction as error:
            advice = self.contents.missed(str(error), folder)
            return Obstructed(f"{error} {place} {advice}".strip(), logs=log_ends(folder))
        if result.problem:
            if not result.outputs and (advice := self.contents.missed(result.problem, folder)):
                return Obstructed(
                    f"Run {trial.id}: {result.problem} {place}. {advice}", logs=log_ends(folder)
                )
            result = replace(result, problem=f"{result.problem} {place}", logs=log_ends(folder))
        if result.outputs:
            folders.keep(folder, trial, result)
        return result

    def _make(self, trial: Trial, folder: Path, abandoned: Abandoned) -> Finished:
        inputs = dict.fromkeys(self.optional) | trial.inputs
        files = self.contents.place(folder, inputs)
        env = {"DOE_RUN_ID": str(trial.id), "DOE_RUN_FOLDER": str(folder)}

        def watch() -> bool:
            files.watch()
            return abandoned()

        untouched = _backdate(folder)
        start, space, reading = time.monotonic(), SpaceWatch(folder), Reading({})
        try:
            with space:
                reading = self.program(inputs, folder, env, watch)
            reading = self._checked(reading)
        except SimulatorFailure as error:
            reading = Reading({}, str(error))
        finally:
            seconds = time.monotonic() - start
            files.tidy(succeeded=bool(reading.outputs))
        outputs, problem = reading
        # A run that could not write says nothing about its inputs, and what it did write may be cut short.
        only_computed = isinstance(self.program, Function) and folder.stat().st_mtime_ns == untouched
        if problem or not only_computed or self.contents.templates or self.contents.listed:
            space.require_space()
        files.require_unshared()
        return Finished(outputs, problem, seconds)

    def _checked(self, reading: Reading) -> Reading:
        """A result that the campaign would refuse, or could learn nothing from, is a failed run."""
        if not self.declaration or not reading.outputs:
            return reading
        settings = Settings.parse(self.declaration)
        try:
            results = read_result(settings, settings.target, reading.outputs)
        except DoeError as error:
            return Reading({}, str(error).rstrip("."))
        if results.empty[0]:
            return Reading({}, results.remarks[0].rstrip("."))
        given = {name: reading.outputs[name] for name in settings.outputs if name in reading.outputs}
        if all(
            settings.outputs[name].scale == "log" and not _any_positive(value)
            for name, value in given.items()
        ):
            return Reading({}, f"an output on a log scale must be positive, but the run gave {given!r:.200}")
        return reading


def _any_positive(value: Any) -> bool:
    return bool(np.any(np.asarray(list(value.values()) if isinstance(value, dict) else value) > 0))


def _backdate(folder: Path) -> int:
    """Give a folder a time that any file made or deleted in it will change, and return that."""
    for log in (STDOUT, STDERR):
        (folder / log).touch()
    os.utime(folder, (time.time(), time.time() - CLOCK_SECONDS))
    return folder.stat().st_mtime_ns
