"""A search over structures by their evidence, which carries a few of the best from one fit to the next."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from doe_engine.gp.optimise import Optimum
from doe_engine.plugin import Array
from doe_plugins.surrogates.fronts.moves import MOVES, Move, Parent, cut, drop, prune
from doe_plugins.surrogates.fronts.structure import Structure

KEPT = 4
"""Structures that are carried on, besides the best plain one."""
RUNS_PER_PARAMETER = 1.5
"""With fewer, a structure could fit anything."""
EXACT = 1e-4
"""Below this leave-one-out error, over the spread, no further part is worth looking for."""
_MOST_ROUNDS = 6


@dataclass(frozen=True, eq=False)
class Fitted:
    structure: Structure
    optimum: Optimum
    cost: float
    """The negative log of evidence times prior probability."""


class Search:
    def __init__(self, X: Array, y: Array, rng: np.random.Generator) -> None:
        self._X, self._y, self._rng = X, y, rng
        self._found: dict[object, Fitted] = {}
        self._parents: dict[Fitted, Parent] = {}

    @property
    def ranking(self) -> list[Fitted]:
        return sorted(self._found.values(), key=lambda fitted: fitted.cost)

    @property
    def survivors(self) -> list[Fitted]:
        """The best, and the best plain one: it is the fallback, and the start of a wholly new idea."""
        best = self.ranking[:KEPT]
        return best + [fitted for fitted in [self._plain] if fitted not in best]

    @property
    def _plain(self) -> Fitted:
        return min(self.ranking, key=lambda fitted: fitted.structure.penalty)

    def polish(self, structure: Structure, steps: int = 30) -> Fitted:
        optimum = structure.process.learn(self._X, self._y, structure.theta, steps=steps, tolerance=0.1)
        fitted = Fitted(structure.at(optimum.theta), optimum, optimum.cost + structure.penalty)
        rival = self._found.get(structure.signature)
        if np.isfinite(fitted.cost) and (not rival or fitted.cost < rival.cost):
            self._found[structure.signature] = fitted
        return fitted

    def resume(self, structure: Structure) -> None:
        """Fit an earlier structure to the new runs, which may have fallen on the wrong side of a jump."""
        if any(part.theta[1] > 5 for part in structure.of("step")):
            unfitted = Parent(structure, np.empty((0, 0)), self._X, self._y, self._rng)
            structure = self._screen([structure, *cut(unfitted)])[0]
        self.polish(structure, 8)

    def wander(self, count: int) -> None:
        """Try random moves, most of them on the best structure."""
        moves, odds = list(MOVES), np.array(list(MOVES.values()))
        tried: set[tuple[Fitted, Move]] = set()
        if self._is_exact():
            moves, odds, count = [drop, prune], np.ones(2), 1
        for move in self._rng.choice(len(moves), 4 * count, p=odds / odds.sum()):
            ranking, draw = self.ranking, self._rng.random()
            other = ranking[self._rng.integers(min(KEPT, len(ranking)))]
            fitted = ranking[0] if draw < 0.55 else other if draw < 0.8 else self._plain
            if (fitted, moves[move]) not in tried and self._try(fitted, moves[move]):
                tried.add((fitted, moves[move]))
            if len(tried) == count:
                break

    def climb(self) -> None:
        """Try every move on the best structure that has not had its turn, while that is among the leaders."""
        expanded: set[object] = set()
        for _ in range(_MOST_ROUNDS):
            waiting = [fitted for fitted in self.ranking[:2] if fitted.structure.signature not in expanded]
            if not waiting or self._is_exact():
                break
            expanded.add(waiting[0].structure.signature)
            for move in MOVES:
                self._try(waiting[0], move)

    def _parent(self, fitted: Fitted) -> Parent:
        if fitted not in self._parents:
            self._parents[fitted] = Parent(
                fitted.structure, fitted.optimum.precision, self._X, self._y, self._rng
            )
        return self._parents[fitted]

    def _is_exact(self) -> bool:
        residuals, _ = self._parent(self.ranking[0]).kriging.leave_one_out()
        return bool(np.quantile(np.abs(residuals), 0.95) < EXACT * self._y.std())

    def _try(self, fitted: Fitted, move: Move) -> bool:
        room = len(self._y) / RUNS_PER_PARAMETER
        starts = self._screen(start for start in move(self._parent(fitted)) if len(start.theta) <= room)
        if not starts:
            return False
        # A start's likelihood says little of where it leads, so a few race a short way.
        racers = [self.polish(start, 4) for start in starts[: 1 + len(starts) // 10]]
        leader = min(racers, key=lambda racer: racer.cost)
        for _ in range(3):
            before, leader = leader.cost, self.polish(leader.structure, 7)
            if (
                leader.cost - 3 * (before - leader.cost) > self.ranking[0].cost + 2
                or before - leader.cost < 0.3
            ):
                break
        return True

    def _screen(self, starts: Iterable[Structure]) -> list[Structure]:
        def value(structure: Structure) -> float:
            process, theta = structure.process, structure.theta
            try:
                return process.objective(self._X, self._y)(theta)[0] + process.prior.penalty(theta)
            except np.linalg.LinAlgError:
                return np.inf

        listed = list(starts)
        return sorted(listed, key=value) if len(listed) > 1 else listed
