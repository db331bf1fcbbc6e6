"""A run's folder: its templates, listed files and logs, and the receipt of its result."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from doe_engine.run.files import PlacedFiles, drop_shared_copies, listed_files
from doe_engine.run.outcome import Finished, Logs, Outcome
from doe_engine.run.templates import Template
from doe_engine.spec.trial import Trial

STDOUT = "stdout.txt"
STDERR = "stderr.txt"
RECEIPT = "doe-result.json"
ARRAYS = "doe-result.npz"
"""The curves and fields of a receipt."""
RETURNED = "doe-returned.json"
"""What a function returned beside its outputs."""
SPARE = ".doe-spare"
"""Space set aside for the receipt, since the disk may be full by the time that the run ends."""
SPARE_BYTES = 8192
LOG_END_BYTES = 2**16
"""What travels to the driver of each log: about a thousand lines."""
_NAME = r"""(?:'[^']+'|"[^"]+"|[^\s'"`‘’:,;()\[\]=]+)"""
_NOT_FOUND = (
    rf"({_NAME}):? (?:was )?(?:no such file|not found|does not exist)",
    r"(?:no such file(?: or directory)?|file not found|(?:can ?not|can't|could ?not|unable to|failed to) "
    rf"(?:open|find|read|load))(?:[ :=]+(?:the|input|include|file|name)\b)*[ :=`‘]+({_NAME})",
)
"""How programs say which file they miss."""


@dataclass(frozen=True)
class Contents:
    """What each run's folder starts with, by path within it."""

    home: Path
    """Where the user's own files are."""
    templates: dict[Path, Template] = field(default_factory=dict)
    listed: dict[Path, Path] = field(default_factory=dict)
    results: tuple[Path, ...] = ()
    """The files that the run must write itself."""

    def originals(self) -> dict[Path, Path]:
        """The files and folders that are there for the run to read."""
        return {
            name: original
            for name, original in listed_files(self.listed).items()
            if name not in self.results
            and name not in self.templates
            and name.parts[0] not in (STDOUT, STDERR, RECEIPT, ARRAYS, RETURNED, SPARE)
        }

    def place(self, folder: Path, inputs: Mapping[str, object]) -> PlacedFiles:
        for name, template in self.templates.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            template.write(folder / name, inputs)
        return PlacedFiles(self.originals(), folder)

    def missed(self, complaint: str, folder: Path) -> str:
        """Advice, if a run did not find a file in its folder that the user has at home."""
        for name in (
            name for pattern in _NOT_FOUND for name in re.findall(pattern, complaint, re.IGNORECASE)
        ):
            path = Path(os.path.normpath(name.strip("'\"").rstrip(".").removeprefix(f"{folder}/")))
            original = self.home / path
            if path.is_absolute() or os.path.lexists(folder / path) or path in self.results:
                continue
            # What another run has written is a result, which this one failed to write.
            if os.path.isfile(original) and not any(
                os.path.exists(run / path) for run in folder.parent.iterdir()
            ):
                return (
                    f"Each run works in a folder of its own, which lacks {path}. If the simulator reads "
                    f"{original}, list it under `files` or give its whole path. If that is an old result, "
                    "delete it."
                )
        return ""


def log_ends(folder: Path) -> Logs:
    """The ends of the logs in a run's folder."""
    ends = {}
    for name in (STDOUT, STDERR):
        with suppress(OSError), open(folder / name, "rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - LOG_END_BYTES))
            ends[name] = log.read()
    return Logs(str(folder), ends)


@dataclass(frozen=True)
class RunFolders:
    """The folders of a campaign's runs: `12` for run 12, then `12.2`, `12.3` if it runs again."""

    root: Path
    campaign: str

    def fresh(self, trial: Trial) -> Path:
        """Make an empty folder, so that nothing left by an earlier try can be read as a result."""
        self.root.mkdir(parents=True, exist_ok=True)
        for folder in self._tries(trial):
            with suppress(FileExistsError):
                folder.mkdir()
                break
        (folder / SPARE).write_bytes(bytes(SPARE_BYTES))
        return folder

    def keep(self, folder: Path, trial: Trial, result: Finished) -> None:
        """Leave a receipt, from which a later driver gets the result if this one dies before storing it."""
        arrays = {name: value for name, value in result.outputs.items() if isinstance(value, np.ndarray)}
        numbers = {name: value for name, value in result.outputs.items() if name not in arrays}
        content = {"outputs": numbers, "problem": result.problem, "seconds": result.seconds}
        receipt = json.dumps({"run": self._identity(trial), "result": content, "arrays": list(arrays)})
        with suppress(OSError):  # The result is on its way to the driver in any case.
            if arrays:
                np.savez(folder / ARRAYS, *arrays.values())
            with open(os.open(folder / SPARE, os.O_WRONLY | os.O_CREAT, 0o666), "w") as file:
                file.write(receipt)
                file.truncate()
            (folder / SPARE).replace(folder / RECEIPT)

    def recall(self, trial: Trial) -> Finished | None:
        """The result of an earlier try of this very run, if it left a whole receipt."""
        return next(
            (result for _, run, result in self._receipts(trial) if run == self._identity(trial)), None
        )

    def of_result(self, trial: Trial) -> tuple[Path, Finished] | None:
        """The folder of a finished run, and what was read there. Inputs may have been added since."""
        for folder, run, result in self._receipts(trial):
            if run["inputs"].items() <= trial.inputs.items() and run["campaign"] == self.campaign:
                return folder, result
        return None

    def received(self, trial: Trial, outcome: Outcome) -> Outcome:
        """On the driver: keep the logs' ends of a run whose folder is on another disk, and name that copy."""
        logs = outcome.logs
        if logs is None or log_ends(Path(logs.folder)) == logs:
            return outcome
        try:
            folder = self.fresh(trial)
            for name, end in logs.ends.items():
                (folder / name).write_bytes(end)
        except OSError:
            return outcome
        there, here = f"(logs: {logs.folder})", f"(logs: {folder})"
        if isinstance(outcome, Finished):
            return replace(
                outcome, problem=outcome.problem and outcome.problem.replace(there, here), logs=None
            )
        return replace(outcome, reason=outcome.reason.replace(there, here), logs=None)

    def _receipts(self, trial: Trial) -> Iterator[tuple[Path, dict[str, Any], Finished]]:
        for folder in takewhile(Path.exists, self._tries(trial)):
            with suppress(OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile):
                receipt = json.loads((folder / RECEIPT).read_text())
                if receipt.get("arrays"):
                    with open(folder / ARRAYS, "rb") as file:
                        receipt["result"]["outputs"].update(
                            zip(receipt["arrays"], np.load(file).values(), strict=True)
                        )
                yield folder, receipt["run"], Finished(**receipt["result"])

    def _identity(self, trial: Trial) -> dict[str, object]:
        return {"campaign": self.campaign, **asdict(trial)}

    def _tries(self, trial: Trial) -> Iterator[Path]:
        yield self.root / str(trial.id)
        for number in count(2):
            yield self.root / f"{trial.id}.{number}"


@contextmanager
def runs_folder(store: Path | None, chosen: str | os.PathLike[str] | None = None) -> Iterator[Path]:
    """The folder of the runs' folders. A temporary one is kept if a run's logs may be wanted."""
    temporary = chosen is None and store is None
    if chosen is not None:
        root = Path(chosen).resolve()
    elif store is not None:
        root = beside(store)
    else:
        root = Path(tempfile.mkdtemp(prefix="doe-runs-"))
    try:
        yield root
    finally:
        drop_shared_copies(root)
    with suppress(OSError, ValueError):
        receipts = (json.loads((run / RECEIPT).read_text()) for run in root.iterdir())
        if temporary and not any(receipt["result"]["problem"] for receipt in receipts):
            shutil.rmtree(root)


def beside(store: Path) -> Path:
    """Where the runs' folders of a store go by default."""
    return store.with_name(f"{store.name.removesuffix('.zarr')}.runs")
