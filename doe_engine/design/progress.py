"""Following the estimated error, and deciding when it is low enough to stop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from doe_engine.design.problem import Memory

FOCUS = 4
"""The most outputs that steer one ask. The others take their turn later, so many cost little more."""
CONFIRMATIONS = 3
"""Results through which the estimate must stay under the wanted error."""
_CURVE_POINTS = 256


def focus(names: Sequence[str], memory: Memory) -> list[str]:
    """The outputs with the largest errors, and those that were looked at longest ago."""
    if len(names) <= FOCUS:
        return list(names)
    errors = memory.get("errors", {})
    worst = sorted((name for name in names if name in errors), key=lambda name: -errors[name])[: FOCUS // 2]
    # `record` moves each output that it sees to the end of the errors.
    in_turn = [name for name in names if name not in errors] + [name for name in errors if name in names]
    return worst + [name for name in in_turn if name not in worst][: FOCUS - len(worst)]


def record(memory: Memory, fresh: Mapping[str, float], cost: float) -> Memory:
    """Note new estimates of the error, and the worst one on the curve of error against cost."""
    errors = {name: error for name, error in memory.get("errors", {}).items() if name not in fresh} | dict(
        fresh
    )
    curve = [point for point in memory.get("curve", []) if point[0] < cost]
    if len(curve) >= _CURVE_POINTS:
        curve = curve[::2]
    return {**memory, "errors": errors, "curve": [*curve, [cost, max(errors.values())]]}


def confirm(memory: Memory, names: Sequence[str], wanted: float, results: int) -> Memory:
    """Count the results since every output's estimate came under `wanted`."""
    if any(memory["errors"].get(name, 1.0) > wanted for name in names):
        return {**memory, "accurate": None}
    earlier = memory.get("accurate")
    since = earlier["since"] if earlier and earlier["error"] <= wanted else results
    return {**memory, "accurate": {"error": wanted, "since": since, "until": results}}


def is_accurate(memory: Memory, wanted: float | None) -> bool:
    spell = memory.get("accurate")
    return bool(
        spell and wanted and spell["error"] <= wanted and spell["until"] - spell["since"] >= CONFIRMATIONS
    )
