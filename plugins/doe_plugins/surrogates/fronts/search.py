"""A search over structures, which carries a few of the best from one fit to the next."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import cycle, islice

import numpy as np

from doe_engine.plugin import Array
from doe_plugins.surrogates.fronts.candidate import Candidate
from doe_plugins.surrogates.fronts.moves import GROWING, MOVES, Move, cut, drop, prune
from doe_plugins.surrogates.fronts.structure import FRONTS, Structure

RUNS_PER_PARAMETER = 1.5
"""With fewer, a structure could fit anything."""
EXACT = 1e-4
"""Below this leave-one-out error, over the spread, no further part is worth looking for."""
_JUDGED = 24  # The most structures whose risk is worked out.


class Search:
    def __init__(self, X: Array, y: Array, rng: np.random.Generator) -> None:
        self._X, self._y, self._rng = X, y, rng
        self._found: dict[object, Candidate] = {}

    @property
    def ranking(self) -> list[Candidate]:
        """By evidence."""
        return sorted(self._found.values(), key=lambda candidate: candidate.cost)

    @property
    def survivors(self) -> list[Candidate]:
        """The safest, the likeliest and the best plain one, in the order of their risk."""
        kept = dict.fromkeys([*self._safest[:3], *self.ranking[:2], self._plain])
        return sorted(kept, key=lambda candidate: candidate.risk)

    @property
    def _plain(self) -> Candidate:
        """The fallback, and the start of a wholly new idea."""
        return min(self.ranking, key=lambda candidate: candidate.structure.penalty)

    @property
    def _safest(self) -> list[Candidate]:
        """By risk. The likeliest are near twins, so those further down are sampled for variety."""
        ranking, lead = self.ranking, _JUDGED // 3
        judged = [*ranking[:lead], *ranking[lead :: 1 + len(ranking) // (2 * lead)], self._plain]
        return sorted(dict.fromkeys(judged), key=lambda candidate: candidate.risk)

    def polish(self, structure: Structure, steps: int = 30) -> Candidate:
        return self._descent(structure)(steps)

    def _descent(self, structure: Structure) -> Callable[[int], Candidate]:
        """A function that fits the structure by so many more steps."""
        path = structure.process.descend(self._X, self._y, structure.theta, tolerance=0.1)
        optimum = next(path)

        def advance(steps: int) -> Candidate:
            nonlocal optimum
            *_, optimum = optimum, *islice(path, steps)
            candidate = Candidate(structure.at(optimum.theta), optimum, self._X, self._y, self._rng)
            self._note(candidate)
            return candidate

        return advance

    def resume(self, structure: Structure) -> None:
        """Fit an earlier structure to the new runs, which may have fallen on the wrong side of a jump."""
        if any(part.theta[1] > 5 for part in structure.of("step")):
            unfitted = Search(self._X, self._y, self._rng).polish(structure, 0)
            structure = self._screen([structure, *cut(unfitted)])[0]
        self.polish(structure, 6)

    def wander(self, count: int) -> None:
        """Try random moves, most of them on the likeliest structure or the safest."""
        moves, odds = list(MOVES), np.array(list(MOVES.values()))
        safest = self._safest[0]
        if self.is_exact(safest):
            moves, odds, count = [drop, prune], np.ones(2), 1
        tried: set[tuple[Candidate, Move]] = set()
        for move in self._rng.choice(len(moves), 4 * count, p=odds / odds.sum()):
            parent = [self.ranking[0], safest, self._plain][self._rng.choice(3, p=[0.45, 0.35, 0.2])]
            if (parent, moves[move]) not in tried and self._try(parent, moves[move]):
                tried.add((parent, moves[move]))
            if len(tried) == count:
                break

    def climb(self, moves: Sequence[Move], passes: int) -> None:
        """Try the moves in turn on the likeliest structure, until a whole pass has not bettered it."""
        idle = 0
        for move in islice(cycle(moves), passes * len(moves)):
            best = self.ranking[0]
            if idle >= len(moves) or self.is_exact(best):
                break
            self._try(best, move)
            idle = 0 if self.ranking[0].cost < best.cost - 1.5 else idle + 1

    def adopt(self, other: Search) -> None:
        for candidate in other.ranking:
            self._note(candidate)

    def _note(self, candidate: Candidate) -> None:
        rival = self._found.get(candidate.structure.signature)
        if np.isfinite(candidate.cost) and (not rival or candidate.cost < rival.cost):
            self._found[candidate.structure.signature] = candidate

    def is_exact(self, candidate: Candidate) -> bool:
        return bool(np.quantile(np.abs(candidate.residuals), 0.95) < EXACT * self._y.std())

    def _try(self, parent: Candidate, move: Move) -> bool:
        """Fit the best of a move's starts. False if the move does not apply."""
        room = len(self._y) / RUNS_PER_PARAMETER
        starts = self._screen(start for start in move(parent) if len(start.theta) <= room)
        if not starts:
            return False
        # A start's likelihood says little of where it leads, so a few race a short way.
        racers = {advance(4): advance for advance in map(self._descent, starts[: 1 + len(starts) // 10])}
        leader = min(racers, key=lambda racer: racer.cost)
        advance = racers[leader]
        for _ in range(3):
            before, leader = leader.cost, advance(7)
            gain = before - leader.cost
            if not (gain > 0.3 and leader.cost - 3 * gain < parent.cost + 2):
                break
        # A surface is born with every term, and the idle ones count against it.
        if move in GROWING and leader.structure.of(*FRONTS) and leader.optimum.value < parent.optimum.value:
            self._try(leader, prune)
        return True

    def _screen(self, starts: Iterable[Structure]) -> list[Structure]:
        listed = list(starts)
        if len(listed) > 1:
            listed.sort(key=lambda start: start.process.value(start.theta, self._X, self._y))
        return listed
