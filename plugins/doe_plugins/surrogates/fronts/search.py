"""A greedy search over structures, by their evidence, which tries its moves in a random order."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from doe_engine.gp.optimise import Optimum
from doe_engine.gp.process import is_flat
from doe_plugins.surrogates.fronts.candidate import Candidate
from doe_plugins.surrogates.fronts.front_moves import cut, prune
from doe_plugins.surrogates.fronts.jumps import is_thin
from doe_plugins.surrogates.fronts.moves import GROWING, MOVES, Move, flag_wild
from doe_plugins.surrogates.fronts.structure import Structure

RUNS_PER_PARAMETER = 1.5
"""With fewer, a structure could fit anything."""
EXACT = 1e-4
"""Below this leave-one-out error, over the spread, no further part is worth looking for."""
_FEWEST_RUNS = 5  # Fewer have no gap or suspect to start a move from.
_TOLERANCE = 0.1  # In log probability. Structures differ by far more.
_STRIDE = 5  # The steps of a descent from one look at its progress to the next.
_MOST_STRIDES = 6  # A descent that takes longer is creeping along a ridge.
_STARTS_PER_RACER = 10  # A move with many starts is unsure of them, so more of them race.


class Search:
    """`best` is the most probable candidate so far."""

    def __init__(self, start: Structure, rng: np.random.Generator, *, fitted: bool = True) -> None:
        self._rng = rng
        self.best = unfitted = next(self._strides(start, first=0))
        if not fitted:
            return
        if any(map(is_thin, start.of("step"))):  # New runs may have fallen on the wrong side.
            start = min([start, *cut(self.best)], key=lambda structure: structure.value)
        self.best = self._follow(self._strides(start), bar=np.inf)
        # A fit hides a wild result by shortening its length scales, so that is looked for before the fit too.
        self._try(unfitted, flag_wild)

    def climb(self, count: int) -> Candidate:
        """Try so many moves that apply, or until a whole round of them has gained nothing."""
        self.exhaust(flag_wild)  # One wild result would mislead every other move.
        while count > 0 and not self._is_exact():
            before = self.best
            for number in self._rng.permutation(len(MOVES)):
                if count > 0:
                    count -= self._try(self.best, MOVES[number])
            if not self.best.cost < before.cost - 1:
                break
        return self.best

    def exhaust(self, *moves: Move) -> Candidate:
        """Try each move for as long as it gains."""
        for move in moves:
            before = None
            while self.best is not before and not self._is_exact():
                self._try(before := self.best, move)
        return self.best

    def _is_exact(self) -> bool:
        best = self.best
        if is_flat(best.y) or not np.isfinite(best.cost):
            return True
        return bool(np.abs(best.left_out[0]).max() < EXACT * best.y.std())

    def _try(self, parent: Candidate, move: Move) -> bool:
        """Fit the best of a move's starts. False if the move does not apply."""
        if len(parent.y) < _FEWEST_RUNS:
            return False
        room = max(parent.structure.latent.observations.sum() / RUNS_PER_PARAMETER, parent.structure.size)
        starts = [start for start in move(parent) if start.size <= room]
        if not starts:
            return False
        if len(starts) > 1:
            starts.sort(key=lambda start: start.value)
        # A start's likelihood says little of where it leads, so a few race a short way.
        racers = {
            next(path): path for path in map(self._strides, starts[: 1 + len(starts) // _STARTS_PER_RACER])
        }
        leader = min(racers, key=lambda racer: racer.cost)
        found = self._follow(chain([leader], racers[leader]), bar=self.best.cost)
        if found.cost < self.best.cost:
            self.best = found
        # A surface is born with every term, and the idle ones count against it.
        if move in GROWING and found.optimum.value < parent.optimum.value:
            self._try(found, prune)
        return True

    def _strides(self, start: Structure, first: int = _STRIDE) -> Iterator[Candidate]:
        """The structure along its descent, every few steps."""
        descent: Iterator[Optimum] = start.process.descend(*start.latent, start.theta, _TOLERANCE)
        stride = list(islice(descent, 1 + first))
        while stride:
            yield Candidate(start.at(stride[-1].theta), stride[-1], self._rng)
            stride = list(islice(descent, _STRIDE))

    @staticmethod
    def _follow(path: Iterator[Candidate], *, bar: float) -> Candidate:
        """The end of a descent. It is given up when, at its pace, its last strides would not reach `bar`."""
        last = next(path)
        for left, candidate in zip(range(_MOST_STRIDES - 1, 0, -1), path, strict=False):
            gain, last = last.optimum.value - candidate.optimum.value, candidate
            if last.cost - left * gain > bar:
                break
        return last
