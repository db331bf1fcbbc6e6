"""Finding which constraints conflict, where no point meets them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from doe_engine.spec.clauses import Clause
from doe_engine.spec.region import Region


def conflict(empty: Region) -> list[Clause]:
    """Some of an empty region's clauses that no point meets either, and of which none can be left out."""
    inputs, chosen = empty.coordinates.inputs, list[Clause]()
    if empty.centre() is None:
        return _needed(empty.linear, empty.linear, lambda rest: Region(inputs, rest).centre() is None)
    # A search that fails is slow, so the clauses that most points break are gathered first.
    while len(chosen) < len(empty.clauses) and len(values := Region(inputs, chosen).found[0]):
        rest = [clause for clause in empty.clauses if clause not in chosen]
        chosen.append(min(rest, key=lambda clause: empty.meets(values, [clause]).sum()))
    return _needed(chosen, chosen[:-1], lambda rest: not len(Region(inputs, rest).found[0]))


def _needed(
    clauses: Sequence[Clause], doubtful: Sequence[Clause], is_empty: Callable[[list[Clause]], bool]
) -> list[Clause]:
    """Leave out each doubtful clause in turn, where the others still conflict."""
    kept = list(clauses)
    for clause in doubtful:
        if is_empty(rest := [other for other in kept if other is not clause]):
            kept = rest
    return kept
