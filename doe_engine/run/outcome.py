"""The ways in which a run can end."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Reading(NamedTuple):
    """The finite outputs of a run, and why the others are missing."""

    outputs: dict[str, Any]
    """Numbers and arrays, as `tell` takes them."""
    problem: str | None = None


@dataclass(frozen=True)
class Logs:
    """The ends of a run's logs, for a driver that cannot see the worker's disk."""

    folder: str
    ends: dict[str, bytes]
    """By the name of the file."""


@dataclass(frozen=True)
class _Ended:
    logs: Logs | None = field(default=None, kw_only=True, compare=False, repr=False)
    """Of a run that went wrong."""


@dataclass(frozen=True)
class Finished(_Ended):
    """The simulator ran to its end. With no outputs the run has failed, and `problem` says why."""

    outputs: dict[str, Any]
    problem: str | None
    seconds: float


@dataclass(frozen=True)
class Interrupted(_Ended):
    """Something outside the simulator ended the run, which says nothing about its inputs."""

    reason: str


@dataclass(frozen=True)
class Obstructed(_Ended):
    """The run could not be made, and no other will fare better until the user mends something."""

    reason: str


Outcome = Finished | Interrupted | Obstructed


class SimulatorFailure(Exception):
    """A crash or a timeout."""


class Interruption(Exception):
    """Raised on a worker to end a run as `Interrupted`."""


class Obstruction(Exception):
    """Raised on a worker to end a run as `Obstructed`."""
