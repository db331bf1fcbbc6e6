"""Talking to a batch system: submitting, listing and cancelling jobs, and reading what they left."""

from __future__ import annotations

import asyncio
import getpass
import os
import re
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from doe_engine.run.jobscript import END_MARK
from doe_engine.run.reading import tail

CALL_SECONDS = 120.0
"""How long a batch command may take. Slurm's own give up on a busy controller well within it."""
LISTINGS = {
    "slurm": "squeue --noheader --states=all --user={user} --format=%i,%T,%N",
    "pbs": "qstat -u {user}",
    "sge": "qstat -u {user}",
    "lsf": "bjobs -u {user}",
    "oar": "oarstat -u {user}",
    "moab": "showq -u {user}",
    "htcondor": "condor_q -nobatch {user}",
}
"""Commands that print a line for each of the user's jobs, which starts with its id."""
FINAL_STATE = re.compile(
    r",(BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT),(.*)"
)
"""Slurm lists a job for some minutes after its end, with how it ended and on which node."""
LOG_BYTES = 4096
LOG_LINES = 8


@dataclass
class Job:
    """A submitted job, and what is known of it."""

    handle: Any
    """dask-jobqueue's job."""
    log: Path
    connected: bool = False
    listing: str | None = None
    """Its line in the latest listing that had one."""
    delisted: bool = False

    def note(self, listing: dict[str, str]) -> None:
        # A job that was never listed may lie in a queue that the listing does not cover.
        line = listing.get(str(self.handle.job_id).partition(".")[0])
        self.delisted = self.listing is not None and line is None
        self.listing = line or self.listing

    def has_ended(self) -> bool:
        return self.delisted or bool(FINAL_STATE.search(self.listing or "")) or END_MARK in _end_of(self.log)

    def account(self) -> str:
        """What the batch system and the logs say of a job that has ended."""
        state = FINAL_STATE.search(self.listing or "")
        fate = f"Job {self.handle.job_id} ended" + (
            f" as {state[1]} on {state[2] or 'no node'}" if state else ""
        )
        remarks = self.log.parent.glob(f"*[!0-9]{self.handle.job_id}.err")
        for log in (self.log, *remarks):
            if lines := _end_of(log).replace(END_MARK, "").strip().splitlines():
                return "\n  ".join([f"{fate}. The end of {log}:", *lines[-LOG_LINES:]])
        return (
            f"{fate}, and wrote nothing to {self.log}. A node that cannot write to that folder keeps the "
            "log in its own $TMPDIR or /tmp."
        )


def job_class(base: Any) -> Any:
    """dask-jobqueue's job class, with a private script and commands that cannot hang."""

    @contextmanager
    def job_file(job: Any) -> Iterator[str]:
        with tempfile.NamedTemporaryFile("w", suffix=".sh") as file:  # Only its owner can read it.
            file.write(job.job_script())
            file.flush()
            yield file.name

    return type(base.__name__, (base,), {"job_file": job_file, "_call": staticmethod(call)})


async def listing(system: str) -> dict[str, str] | None:
    """The lines of the user's jobs by id, or None if the batch system does not answer."""
    try:
        text = await call(LISTINGS[system].format(user=getpass.getuser()).split())
    except (OSError, RuntimeError, KeyError):
        return None
    return {found[1]: found[0] for found in re.finditer(r"^ *(\d+).*", text, re.MULTILINE)}


async def call(command: list[str], *, shell: bool = False) -> str:
    """A command's output. As dask-jobqueue expects, a command that fails raises `RuntimeError`."""
    words = ["sh", "-c", *command] if shell else command
    # Files, since a pipe stays open as long as any process that the command left behind.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        # A session of its own keeps Ctrl-C from ending a submission whose job must then be cancelled.
        process = await asyncio.create_subprocess_exec(
            *words, stdin=asyncio.subprocess.DEVNULL, stdout=out, stderr=errors, start_new_session=True
        )
        try:
            await asyncio.wait_for(process.wait(), CALL_SECONDS)
        except TimeoutError:
            raise RuntimeError(f"{command[0]} gave no answer in {CALL_SECONDS:g} s") from None
        finally:
            if process.returncode is None:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
        out.seek(0)
        errors.seek(0)
        text, complaint = (file.read().decode(errors="replace") for file in (out, errors))
    if process.returncode:
        raise RuntimeError(f"{command[0]} exited with {process.returncode}: {complaint or text}")
    return text


def _end_of(log: Path) -> str:
    try:
        return tail(log, LOG_BYTES)
    except OSError:
        return ""
