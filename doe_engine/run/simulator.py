"""A source's simulator, run for one trial on a worker."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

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
from doe_engine.run.sources import Code
from doe_engine.run.space import SpaceWatch
from doe_engine.run.templates import Rounding
from doe_engine.run.workspace import STDERR, STDOUT, Contents, RunFolders, log_ends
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
    positive: frozenset[str] = frozenset()
    """The outputs on a log scale."""

    @classmethod
    def of_function(
        cls,
        function: Callable[..., object],
        outputs: Sequence[str],
        timeout: float | None,
        retries: int,
        contents: Contents | None = None,
    ) -> Simulator:
        """Any callable."""
        code, contents = Code.pickled(function), contents or Contents(Path.cwd())
        parts = fingerprint.of_callable(function, code.sources) | declared.contents_fingerprint(contents)
        return cls(Function(code, tuple(outputs), {}, timeout), contents, retries, parts)

    @classmethod
    def of_spec(
        cls, spec: SimulatorSpec, root: Path, inputs: Sequence[str], outputs: Sequence[str]
    ) -> Simulator:
        """A declared simulator whose paths are relative to `root`. Errors carry keys within the spec."""
        contents = declared.contents(spec, root, inputs)
        program = declared.program(spec, contents, inputs, outputs)
        parts = declared.program_fingerprint(spec, program) | declared.contents_fingerprint(contents)
        return cls(program, contents, spec.retries, parts, declared.rounding(program, contents, inputs))

    def run(self, trial: Trial, folders: RunFolders, abandoned: Abandoned = lambda: False) -> Outcome:
        """Make the run, unless it has been made already. A failure is tried again `retries` times."""
        try:
            outcome: Outcome | None = folders.recall(trial)
            for _ in range(1 + self.retries):
                if outcome and (not isinstance(outcome, Finished) or outcome.outputs):
                    break
                outcome = self._try(trial, folders, abandoned)
        except OSError as error:
            return Obstructed(f"Cannot make run {trial.id} in {folders.root}: {error}.")
        assert outcome is not None
        return outcome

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
            advice = self.contents.missed(str(error), folder) or ""
            return Obstructed(f"{error} {place} {advice}".strip(), logs=log_ends(folder))
        if result.problem:
            if not result.outputs and (advice := self.contents.missed(result.problem, folder) or ""):
                return Obstructed(
                    f"Run {trial.id}: {result.problem} {place}. {advice}", logs=log_ends(folder)
                )
            result = replace(result, problem=f"{result.problem} {place}", logs=log_ends(folder))
        if result.outputs:
            folders.keep(folder, trial, result)
        return result

    def _make(self, trial: Trial, folder: Path, abandoned: Abandoned) -> Finished:
        files = self.contents.place(folder, trial.inputs)
        env = {"DOE_RUN_ID": str(trial.id), "DOE_RUN_FOLDER": str(folder)}

        def watch() -> bool:
            files.watch()
            return abandoned()

        untouched = _backdate(folder)
        start, space, reading = time.monotonic(), SpaceWatch(folder), Reading({})
        try:
            with space:
                reading = self.program(trial.inputs, folder, env, watch)
        except SimulatorFailure as error:
            reading = Reading({}, str(error))
        finally:
            seconds = time.monotonic() - start
            files.tidy(succeeded=bool(reading.outputs))
        outputs, problem = reading
        if outputs and all(name in self.positive and value <= 0 for name, value in outputs.items()):
            outputs, problem = {}, f"an output on a log scale must be positive, but the run gave {outputs}"
        # A run that could not write says nothing about its inputs, and what it did write may be cut short.
        only_computed = isinstance(self.program, Function) and folder.stat().st_mtime_ns == untouched
        if problem or not only_computed or self.contents.templates or self.contents.listed:
            space.require_space()
        files.require_unshared()
        return Finished(outputs, problem, seconds)


def _backdate(folder: Path) -> int:
    """Give a folder a time that any file made or deleted in it will change, and return that."""
    for log in (STDOUT, STDERR):
        (folder / log).touch()
    os.utime(folder, (time.time(), time.time() - CLOCK_SECONDS))
    return folder.stat().st_mtime_ns
