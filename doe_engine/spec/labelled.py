"""One run's curve or field."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from doe_engine.spec.columns import Array

DIGEST_BYTES = 6
"""As many as a float64 holds exactly."""


@dataclass(frozen=True)
class Labelled:
    """Values along named dimensions."""

    values: Array
    dimensions: tuple[str, ...]
    coordinates: Mapping[str, Array] = field(default_factory=dict)
    """For the dimensions along which the solver chose its own steps."""

    def digest(self) -> float:
        """A hash of its numbers, which stands for it in the table of runs."""
        hashed = hashlib.blake2b(digest_size=DIGEST_BYTES)
        for part in (self.values, *self.coordinates.values()):
            hashed.update(canonical(part).data)
        return float(int.from_bytes(hashed.digest(), "little"))


def canonical(numbers: Array) -> Array:
    """A copy in which equal numbers have equal bytes: every NaN, and both zeros."""
    return np.ascontiguousarray(np.where(np.isnan(numbers), np.nan, numbers + 0.0), dtype="<f8")


def original_name(output: str) -> str:
    """Under which a curve or a field is kept on the solver's own steps."""
    return f"{output}_original"
