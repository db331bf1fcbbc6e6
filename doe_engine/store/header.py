"""The store's attributes, in today's format and in the first."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from doe_engine.errors import StoreError
from doe_engine.store.arrays import METADATA, group_metadata
from doe_engine.store.records import ORIGINS, STATUSES, Header, exclusion_field

FORMAT = 2
FORMAT_KEY = "doe_engine_format"
FIRST_KEYS = ("id", "settings", "fields", "labels")
KEYS = {1: FIRST_KEYS, 2: (*FIRST_KEYS, "folders", "since", "fingerprints", "exclusion")}
"""By format, the attributes that the checksum covers, in its order."""


class StoredHeader(NamedTuple):
    header: Header
    """In today's format."""
    format: int
    width: int
    """How many of the header's fields the stored table has."""


def encode_header(header: Header) -> bytes:
    attributes = {key: getattr(header, key) for key in KEYS[FORMAT]}
    return group_metadata({FORMAT_KEY: FORMAT, **attributes, "checksum": _checksum(attributes)})


def decode_header(content: bytes, store: Path) -> StoredHeader:
    attributes = json.loads(content)["attributes"]
    if FORMAT_KEY not in attributes:
        raise StoreError(f"{store} holds other zarr data, not a campaign. Give another path.")
    if (number := attributes[FORMAT_KEY]) > FORMAT:
        raise StoreError(
            f"The store {store} has format {number}, and this doe-engine reads up to format {FORMAT}. "
            "Upgrade doe-engine."
        )
    stored = {key: attributes[key] for key in KEYS[number]}
    if attributes["checksum"] != _checksum(stored):
        raise ValueError(f"the settings in {METADATA} do not match their checksum")
    return StoredHeader(
        Header(**stored | (_gains(stored) if number == 1 else {})), number, len(stored["fields"])
    )


def _gains(first: Mapping[str, Any]) -> dict[str, Any]:
    """Format 2 only adds to format 1: fields that are missing in every run, and codes that no run has."""
    noises = [f"{output}_std" for output in first["settings"]["outputs"]]
    exclusion = exclusion_field(first["fields"])
    return {
        "fields": [*first["fields"], *noises, exclusion],
        "exclusion": exclusion,
        "labels": first["labels"] | {"run_status": list(STATUSES), "run_origin": list(ORIGINS)},
    }


def _checksum(attributes: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(attributes).encode())
