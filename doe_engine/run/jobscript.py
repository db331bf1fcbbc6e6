"""What a batch job asks for and runs: the campaign's settings, over the site's, over defaults."""

from __future__ import annotations

import logging
import math
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dask.config

from doe_engine.errors import SpecError
from doe_engine.run.servers import LOOPBACK, PrivateWorker

logger = logging.getLogger(__name__)

THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
OPENINGS = ("security", "protocol", "dashboard", "dashboard_address", "jupyter")
"""dask's options that could let others in."""
LOG_FOLDER = "job-logs"
END_MARK = "The job's script has ended."
LONE_NUMBER_SECONDS = {"slurm": 60, "lsf": 60, "oar": 3600}
"""What a wall time of "1" means, where that is not a second."""


class JobSettings:
    """Splits the keys of a `cluster` into the scheduler's options and those of dask-jobqueue's job class."""

    def __init__(self, system: str, given: Mapping[str, Any], root: Path) -> None:
        self._system, self._root = system, root
        self._given = {key: value for key, value in given.items() if value is not None}
        self._section = f"jobqueue.{self._given.get('config_name', system)}"
        self.scheduler = dict(self._setting("scheduler_options") or {})
        self._given.pop("scheduler_options", None)
        for options in (self._given, self.scheduler):
            for key in OPENINGS:
                if options.pop(key, None) is not None:
                    logger.warning(
                        "%s has no effect: batch jobs always use TLS with a new key, and serve no pages.", key
                    )
        if not self.scheduler.keys() & {"host", "interface"}:
            interface = self._setting("interface")
            self.scheduler |= {"interface": interface} if interface else {"host": LOOPBACK}
        self.walltime = self._walltime()
        self.logs = self._folder("log_directory") or root / LOG_FOLDER
        # Only Slurm is known to keep a job's script from other users.
        self.key_folder = self._folder("shared_temp_directory") or (None if system == "slurm" else root)
        self._given.pop("shared_temp_directory", None)

    def job_options(self, name: str, key: Path | str) -> dict[str, Any]:
        """The arguments of one job. `key` is the file of the TLS key, or the key itself."""
        processes = int(self._setting("processes") or 1)
        # dask's nanny would otherwise hold each simulator to one thread.
        share = max(1, int(self._setting("cores") or 1) // processes)
        threads = [f"export {limit}=${{{limit}:-{share}}}" for limit in THREAD_LIMITS]
        prologue = self._lines("job_script_prologue", "env_extra")
        # Each worker process makes one run at a time, which has that share of the job's cores.
        arguments = ["--nthreads", "1", *self._lines("worker_extra_args", "extra"), "--no-dashboard"]
        if self.scheduler.get("host") == LOOPBACK and not self._setting("interface"):
            arguments += ["--host", LOOPBACK]  # A nanny's worker would listen on every network.
        arguments += ["--worker-class", f"{PrivateWorker.__module__}.{PrivateWorker.__name__}"]
        arguments += [f'--tls-{part} "$doe_key"' for part in ("ca-file", "cert", "key")]
        options = self._given | {
            "name": name,
            "python": self._setting("python") or shlex.quote(sys.executable),
            "protocol": "tls",
            "processes": processes,
            "worker_extra_args": arguments,
            "job_script_prologue": [*self._preamble(name, key), *threads, *prologue],
        }
        if self._setting("log_directory"):  # It takes the batch system's own remarks too.
            options["log_directory"] = str(self.logs)
        elif self._system == "slurm":  # It fails a job whose node lacks the folder of its default log.
            directives = self._lines("job_extra_directives", "job_extra")
            options["job_extra_directives"] = ["-o /dev/null", *directives]
        return options

    def quote_logs(self, header: str) -> str:
        """dask-jobqueue writes the folder of the logs into a job's directives as it is, spaces and all."""
        return re.sub(rf"(?<= -[eo] ){re.escape(str(self.logs))}/.*", lambda path: _quoted(path[0]), header)

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def _preamble(self, name: str, key: Path | str) -> list[str]:
        """Shell lines that open the job's log, mark its end there, and put the key's file in `doe_key`."""
        lines = [
            f"doe_logs={shlex.quote(str(self.logs))}",
            '[ -w "$doe_logs" ] || doe_logs=${TMPDIR:-/tmp}',
            f'exec >>"$doe_logs/{name}.log" 2>&1',
        ]
        farewell = f'echo "{END_MARK}"'
        if isinstance(key, Path):
            return [*lines, f"doe_key={shlex.quote(str(key))}", f"trap {shlex.quote(farewell)} EXIT"]
        farewell = f'rm -f "$doe_key"; {farewell}'
        # A here-document, since anyone can read a program's arguments.
        written = f'cat >"$doe_key" <<END\n{key}END'
        return [*lines, "doe_key=$(mktemp)", f"trap {shlex.quote(farewell)} EXIT", written]

    def _setting(self, key: str) -> Any:
        return self._given.get(key, dask.config.get(f"{self._section}.{key}", None))

    def _lines(self, key: str, older_key: str) -> list[str]:
        lines = self._setting(key) or self._setting(older_key) or []
        return [lines] if isinstance(lines, str) else list(lines)

    def _folder(self, key: str) -> Path | None:
        name = self._setting(key)
        return self._root / os.path.expanduser(os.path.expandvars(name)) if name else None

    def _walltime(self) -> float:
        if self._system == "htcondor":  # It has no wall time.
            return math.inf
        key, walltime = f"{self._section}.walltime", self._setting("walltime")
        default = dask.config.get(key, None, config=dask.config.merge(*dask.config.defaults))
        in_sites_file = dask.config.get(key, None, config=dask.config.collect())
        if walltime in (None, default) and not ("walltime" in self._given or in_sites_file):
            raise SpecError(
                (),
                'Give the jobs a walltime of several runs, as in walltime: "24:00:00". '
                "Without one they would end after 30 minutes, with the runs in them.",
            )
        return walltime_seconds(self._system, str(walltime))


def walltime_seconds(system: str, text: str) -> float:
    """A wall time as this batch system reads it. Any other text is the system's to judge, and is endless."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,3})", text.strip())):
        return math.inf
    fields = [int(field) for field in found[2].split(":")]
    if found[1] or (system in ("lsf", "oar") and len(fields) > 1):  # These start with the hours.
        units = [3600, 60, 1]
    elif len(fields) == 1:
        units = [LONE_NUMBER_SECONDS.get(system, 1)]
    else:
        units = [86400, 3600, 60, 1][-len(fields) :]
    seconds = 86400 * int(found[1] or 0) + sum(n * unit for n, unit in zip(fields, units, strict=False))
    return seconds or math.inf


def _quoted(path: str) -> str:
    return f'"{path}"' if " " in path else path
