"""A run's folder: its templates, linked files and logs, and the receipt of its result."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path

from doe_engine.run.outcome import Finished, Obstruction
from doe_engine.spec.simulator import PLACEHOLDER
from doe_engine.spec.trial import Trial

STDOUT = "stdout.txt"
STDERR = "stderr.txt"
RECEIPT = "doe-result.json"
SPARE = ".doe-spare"
"""Space set aside for the receipt, since the disk may be full by the time that the run ends."""
SPARE_BYTES = 8192


def fill(text: str, inputs: Mapping[str, object]) -> str:
    """Replace each `{{ name }}`. Python prints a float with as many digits as it takes to read it back."""
    return PLACEHOLDER.sub(lambda found: str(inputs.get(found[1], found[0])), text)


@dataclass(frozen=True)
class Template:
    """The content of a file, which travels with each run. Bytes that are not UTF-8 pass unchanged."""

    text: str
    mode: int

    @classmethod
    def read(cls, path: Path) -> Template:
        return cls(path.read_bytes().decode(errors="surrogateescape"), path.stat().st_mode | 0o200)

    def write(self, path: Path, inputs: Mapping[str, object]) -> None:
        path.write_bytes(fill(self.text, inputs).encode(errors="surrogateescape"))
        path.chmod(self.mode)


@dataclass(frozen=True)
class Contents:
    """What each run's folder starts with, by path within it."""

    templates: dict[Path, Template] = field(default_factory=dict)
    links: dict[Path, Path] = field(default_factory=dict)
    result: Path | None = None
    """The file that the run must write itself."""

    def place(self, folder: Path, inputs: Mapping[str, object]) -> None:
        for name, template in self.templates.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            template.write(folder / name, inputs)
        for name, original in self.links.items():
            if not original.exists():
                raise Obstruction(
                    f"The worker cannot see {original}. Put it on a disk that the workers share."
                )
            self._link(folder, name, original)

    def _link(self, folder: Path, name: Path, original: Path) -> None:
        # A linked directory would let every run write into the same place, so directories are made anew.
        path = folder / name
        if original.is_dir():
            path.mkdir(parents=True, exist_ok=True)
            for entry in original.iterdir():
                self._link(folder, name / entry.name, entry)
        elif (
            name != self.result
            and name.parts[0] not in (STDOUT, STDERR, RECEIPT, SPARE)
            and not os.path.lexists(path)
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(original)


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
        receipt = json.dumps({"run": self._identity(trial), "result": asdict(result)})
        with suppress(OSError):  # The result is on its way to the driver in any case.
            with open(os.open(folder / SPARE, os.O_WRONLY | os.O_CREAT, 0o666), "w") as file:
                file.write(receipt)
                file.truncate()
            (folder / SPARE).replace(folder / RECEIPT)

    def recall(self, trial: Trial) -> Finished | None:
        """The result of an earlier try of this very run, if it left a whole receipt."""
        for folder in self._tries(trial):
            if not folder.exists():
                break
            with suppress(OSError, ValueError, KeyError, TypeError):
                receipt = json.loads((folder / RECEIPT).read_text())
                if receipt["run"] == self._identity(trial):
                    return Finished(**receipt["result"])
        return None

    def _identity(self, trial: Trial) -> dict[str, object]:
        return {"campaign": self.campaign, **asdict(trial)}

    def _tries(self, trial: Trial) -> Iterator[Path]:
        yield self.root / str(trial.id)
        for number in count(2):
            yield self.root / f"{trial.id}.{number}"


@contextmanager
def runs_folder(store: Path | None, chosen: str | os.PathLike[str] | None = None) -> Iterator[Path]:
    """The folder of the runs' folders. A temporary one is kept if a run's logs may be wanted."""
    if chosen is not None:
        yield Path(chosen).resolve()
    elif store is not None:
        yield store.with_name(f"{store.name.removesuffix('.zarr')}.runs")
    else:
        temporary = Path(tempfile.mkdtemp(prefix="doe-runs-"))
        yield temporary
        with suppress(OSError, ValueError):
            receipts = (json.loads((run / RECEIPT).read_text()) for run in temporary.iterdir())
            if not any(receipt["result"]["problem"] for receipt in receipts):
                shutil.rmtree(temporary)
