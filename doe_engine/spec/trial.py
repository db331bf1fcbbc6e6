"""A run that the user is asked to make."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Trial:
    """Call the simulator of `source` with `**inputs`, which are in the user's units.

    They lack any input that the source does not take, or whose `when` does not hold.
    """

    id: int
    source: str
    inputs: dict[str, Any] = field(hash=False)


def has_ended(status: object) -> bool:
    """Whether a row with this `run_status` is a run that was made, and so can be imported."""
    return str(status).casefold() not in ("queued", "pending", "cancelled")
