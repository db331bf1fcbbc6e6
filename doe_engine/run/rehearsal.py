"""Trying a simulator once, on this machine and outside any campaign."""

from __future__ import annotations

from doe_engine.run.outcome import Finished
from doe_engine.run.simulator import Simulator
from doe_engine.run.workspace import RunFolders, runs_folder
from doe_engine.spec.trial import Trial


def rehearse(simulator: Simulator, trial: Trial) -> Finished:
    """The run's result. Its folder is kept if anything went wrong."""
    with runs_folder(None) as root:
        try:
            outcome = simulator.run(trial, RunFolders(root, "rehearsal"))
        finally:
            simulator.release()
    return outcome if isinstance(outcome, Finished) else Finished({}, outcome.reason, 0.0)
