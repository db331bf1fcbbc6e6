"""A simulator that is an external program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from doe_engine.run import reading
from doe_engine.run.outcome import Interruption, Reading
from doe_engine.run.process import Abandoned, GuardedProcess, await_any, ending
from doe_engine.run.templates import fill
from doe_engine.run.workspace import STDERR, STDOUT
from doe_engine.run.written import Written
from doe_engine.spec.simulator import ReadSpec


@dataclass(frozen=True)
class Command:
    """A program, started without a shell in the run's folder, and how to read its outputs."""

    words: tuple[str, ...]
    outputs: tuple[str, ...]
    extras: reading.Extras
    places: dict[str, ReadSpec]
    read_from: str | None
    env: dict[str, str]
    timeout: float | None

    def __call__(
        self, inputs: Mapping[str, object], folder: Path, env: Mapping[str, str], abandoned: Abandoned
    ) -> Reading:
        words = [fill(word, inputs) for word in self.words]
        process = GuardedProcess(words, folder=folder, env={**self.env, **env})
        try:
            await_any([process.lifeline], self.timeout, abandoned)
        finally:
            code = process.end()
        if process.loss:
            raise Interruption(f"some of its output could not be written: {process.loss}")
        if code:
            raise ending(code, folder)
        result = self.read(folder)
        # Many solvers report an error and still exit with 0.
        if not result.outputs and (
            said := reading.last_words(folder / STDERR) or reading.last_words(folder / STDOUT)
        ):
            return Reading({}, f"{result.problem}; the simulator said: {said}")
        return result

    def read(self, folder: Path) -> Reading:
        """The outputs of the run that was made in a folder."""
        return Written(folder, self.read_from or STDOUT, self.outputs, self.extras).read(self.places)
