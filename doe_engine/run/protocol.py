"""What the runner needs of a campaign, whose class lies in a layer above."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from doe_engine.spec.settings import Settings
from doe_engine.spec.trial import Trial
from doe_engine.store.status import Status


class Driven(Protocol):
    """A campaign. One thread may ask while another tells."""

    @property
    def id(self) -> str: ...

    @property
    def store(self) -> Path | None: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def status(self) -> Status: ...

    @property
    def driven(self) -> list[Trial]: ...

    @property
    def failed(self) -> list[Trial]: ...

    @property
    def accurate(self) -> bool: ...

    def driving(self) -> AbstractContextManager[None]: ...

    def ask(self, n: int, sources: Sequence[str], *, driven: bool) -> list[Trial]: ...

    def tell(self, trial: Trial, result: Mapping[str, Any], *, seconds: float, reason: str) -> None: ...

    def fail(self, trial: Trial, reason: str, *, seconds: float) -> None: ...

    def release(self, trial: Trial) -> None: ...

    def amend(self, trial: Trial, inputs: Mapping[str, Any]) -> Trial: ...

    def retry(self, trial: Trial, *, driven: bool) -> Trial: ...

    def assess(self) -> dict[str, float]: ...
