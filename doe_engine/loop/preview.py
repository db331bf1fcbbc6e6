"""What resuming a store under new settings would do, found by resuming a copy of it in memory."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from doe_engine.loop.campaign import Campaign
from doe_engine.loop.ledger import Ledger
from doe_engine.loop.planning import Planning
from doe_engine.spec.settings import Settings
from doe_engine.store.disk import DiskRecords


@dataclass(frozen=True)
class Preview:
    """A campaign as it would be once resumed."""

    changes: list[str]
    """In plain sentences."""
    campaign: Campaign
    """In memory, so that nothing that is done to it reaches the store."""


def preview(arguments: Mapping[str, Any]) -> Preview | None:
    """For the arguments of `Campaign`, or None if their store is yet to be made. It raises as they would."""
    declared = dict(arguments)
    store, plugins = declared.pop("store"), declared.pop("plugins", ())
    if not os.path.exists(store):
        return None
    stored = DiskRecords(store, create=True)
    with stored.current():
        if stored.header is None:
            return None
        ledger = Ledger(stored.copy())
    settings = Planning(ledger, plugins).resolve(Settings.parse(declared))
    changes = ledger.declare(settings, target_named=declared.get("target") is not None)
    campaign = Campaign.__new__(Campaign)
    campaign._ledger, campaign._plugins = ledger, tuple(plugins)
    return Preview(changes, campaign)
