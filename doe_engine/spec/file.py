"""The campaign file: a campaign's arguments, and how each source is run."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from doe_engine.errors import Keys, SpecError, unknown
from doe_engine.spec.cluster import ClusterSpec
from doe_engine.spec.document import Document
from doe_engine.spec.goals import beside
from doe_engine.spec.settings import Arguments, Settings, Source
from doe_engine.spec.simulator import SimulatorSpec
from doe_engine.spec.validation import M, validate

RUN_KEYS = ("simulator", "cluster")


class CampaignFile(Document):
    """A campaign file that has been checked. Reading it touches no store and loads no plugin."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        with self.located():
            declared = _without_run_keys(self.data, [*Arguments.model_fields, "store"], ())
            declared.pop("store", None)
            if isinstance(sources := declared.get("sources"), dict):
                declared["sources"] = {
                    name: _without_run_keys(source, list(Source.model_fields), ("sources", name))
                    for name, source in sources.items()
                }
            if isinstance(declared.get("candidates"), str):
                declared["candidates"] = self.resolve("candidates")
            declared["goal"] = beside(self.folder, declared.get("goal"))
            self.settings = Settings.parse(declared)
            self.simulators = self._by_source(SimulatorSpec, "simulator", [self.settings.target])
            """For the sources that have one. That at the top is the target's."""
            clusters = self._by_source(ClusterSpec, "cluster", list(self.settings.sources))
        self.clusters = {name: clusters.get(name) for name in self.settings.sources}
        self.arguments: dict[str, Any] = self.settings.dump() | {
            "target": declared.get("target"),
            "store": self.store,
        }
        """For `Campaign(**arguments)`."""

    def keys_of(self, source: str, key: str) -> Keys:
        """Where a source's `simulator` or `cluster` is written: under the source, or else at the top."""
        sources = self.data.get("sources")
        own = sources.get(source) if isinstance(sources, dict) else None
        return ("sources", source, key) if own and own.get(key) is not None else (key,)

    @contextmanager
    def located(self) -> Iterator[None]:
        """Add the file and the line to a mistake in the declaration."""
        try:
            yield
        except SpecError as error:
            raise self.error(error.keys, str(error)) from None

    def _by_source(self, model: type[M], key: str, heirs: list[str]) -> dict[str, M]:
        """Each source's own setting. Those of `heirs` that have none share the one at the top."""
        top = None if self.data.get(key) is None else validate(model, self.data[key], (key,))
        found = {}
        for source in self.settings.sources:
            if (keys := self.keys_of(source, key)) != (key,):
                found[source] = validate(model, self.data["sources"][source][key], keys)
            elif top is not None and source in heirs:
                found[source] = top
        return found


def read_campaign(path: str | os.PathLike[str]) -> CampaignFile:
    """Read a campaign file. A mistake raises a `DoeError` with its line."""
    return CampaignFile(path)


def _without_run_keys(mapping: Any, known: list[str], keys: Keys) -> Any:
    if not isinstance(mapping, dict):
        return mapping
    for key in mapping:
        if key not in known and key not in RUN_KEYS:
            raise SpecError((*keys, str(key)), unknown("key", key, [*known, *RUN_KEYS]))
    return {key: value for key, value in mapping.items() if key not in RUN_KEYS}
