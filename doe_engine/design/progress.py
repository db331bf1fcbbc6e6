"""Following the estimated errors as a campaign goes on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from doe_engine.design.memory import ErrorEstimate, Memory

FOCUS = 4
"""The most outputs that steer one ask. The others take their turn later, so many cost little more."""
_CURVE_POINTS = 256  # Enough for a plot, and the memory stays small.


def focus(names: Sequence[str], memory: Memory) -> list[str]:
    """The outputs with the largest errors, and those that were looked at longest ago."""
    if len(names) <= FOCUS:
        return list(names)
    known = [name for name in memory.errors if name in names]
    worst = sorted(known, key=lambda name: -memory.errors[name].estimate)[: FOCUS // 2]
    in_turn = [name for name in names if name not in known] + known
    return worst + [name for name in in_turn if name not in worst][: FOCUS - len(worst)]


def record(memory: Memory, fresh: Mapping[str, ErrorEstimate], cost: float) -> Memory:
    """Note new estimates of the error, and the worst one on the curve of error against cost."""
    errors = {name: error for name, error in memory.errors.items() if name not in fresh} | dict(fresh)
    curve = [point for point in memory.curve if point[0] < cost]
    if len(curve) >= _CURVE_POINTS:
        curve = curve[::2]
    return memory.but(errors=errors, curve=[*curve, (cost, max(error.estimate for error in errors.values()))])
