"""Choosing the next runs, as a pure function of the runs so far and a small memory."""

from __future__ import annotations

import numpy as np

from doe_engine.design import progress
from doe_engine.design.allocation import next_choice
from doe_engine.design.batch import Batch, affordable
from doe_engine.design.feasibility import success_chance
from doe_engine.design.fitting import FittedOutput, State
from doe_engine.design.initial import first_sizes
from doe_engine.design.models import Models, stream
from doe_engine.design.problem import Array, History, Indices, Mask, Memory, Problem, Proposal
from doe_engine.design.sampling import fill, open_points, unused
from doe_engine.design.search import Search
from doe_engine.gp.threads import one_thread
from doe_engine.plugin.derived import predict
from doe_engine.plugin.protocols import TARGET

_SLOW_FIT = 400  # From this many results of the target, conditioning on them is most of an ask.


class Planner:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._models = problem, Models(problem)
        self._names = [output.name for output in problem.outputs]
        self._served = list(problem.criterion.outputs(self._names))

    def model(self, history: History, memory: Memory, output: int) -> FittedOutput:
        """An output's model, learnt from every result."""
        return self._models.fit(history, memory, output)

    def restore(self, history: History, state: State, output: int) -> FittedOutput:
        """An output's model at a saved state."""
        return self._models.restore(history, state, output)

    def assess(self, history: History, memory: Memory) -> dict[str, float]:
        """The estimated error of each output that the target has a result for."""
        known = np.flatnonzero(self._result_counts(history)[TARGET])
        return {self._names[output]: self.model(history, memory, int(output)).error for output in known}

    def exhausted(self, history: History, memory: Memory) -> str | None:
        """Why no further run will be asked for, if that is so. It fits nothing."""
        problem, finite = self._problem, self._problem.domain.finite
        if progress.is_accurate(memory, problem.stop_error):
            return f"The estimated error is below {problem.stop_error:g}."
        payable = np.flatnonzero(affordable(problem, history.spent))
        if not len(payable):
            return f"The budget of {problem.budget:g} is spent: what is left pays for no run."
        # Once the target is known everywhere, no cheap run can add to it.
        if finite is not None:
            left = [
                unused(finite, history.X[history.sources == source]).any() for source in (TARGET, *payable)
            ]
            if not (left[0] and any(left[1:])):
                return f"All {len(finite):,} allowed points have been run."
        return None

    def propose(self, history: History, memory: Memory, count: int, allowed: Mask) -> Proposal:
        """Up to `count` runs of the allowed sources."""
        batch = Batch(self._problem, history, count, allowed)
        if not self.exhausted(history, memory):
            rng = stream(self._problem.seed, len(history.ids), "propose")
            with one_thread():
                memory = self._choose(batch, history, memory, rng)
        if not batch.room:
            return Proposal(batch.X, batch.sources, memory)
        reason = self.exhausted(batch.history, memory) or "No run that can be paid for would help the target."
        return Proposal(batch.X, batch.sources, memory, reason, bool(batch.history.pending.any()))

    def _choose(self, batch: Batch, history: History, memory: Memory, rng: np.random.Generator) -> Memory:
        sizes = first_sizes(self._problem)
        for source in np.flatnonzero(sizes):
            self._spread(batch, int(source), sizes[source] - np.sum(history.sources == source), rng)
        counts = self._result_counts(history)[TARGET]
        ready = [
            name for name in self._served if counts[self._names.index(name)] >= max(2, sizes[TARGET] // 2)
        ]
        if not ready:
            self._spread(batch, TARGET, batch.room, rng)
            return memory
        memory = self._take_planned(batch, history, memory)
        if not batch.room:
            return memory

        names, history = progress.focus(ready, memory), batch.history
        outputs = [self._models.fit(history, memory, self._names.index(name), thrifty=True) for name in names]
        memory = self._follow_error(history, memory, dict(zip(names, outputs, strict=True)))
        first = len(batch)
        if not progress.is_accurate(memory, self._problem.stop_error):
            memory = {**memory, "planned": self._search(batch, outputs, rng)}
        states = {
            name: _with_forecasts(fitted, batch.X[first:][batch.sources[first:] == TARGET])
            for name, fitted in zip(names, outputs, strict=True)
        }
        return {**memory, "outputs": memory.get("outputs", {}) | states}

    def _spread(self, batch: Batch, source: int, wanted: int, rng: np.random.Generator) -> None:
        """Add space-filling runs. A cheap source first repeats the target's places: designs nest."""
        wanted = min(wanted, batch.room)
        if wanted <= 0 or not batch.usable[source]:
            return
        history, domain, goal = batch.history, self._problem.domain, len(batch) + wanted
        if source != TARGET:
            shared = history.X[(history.sources == TARGET) & ~history.failed][-4 * wanted - 64 :]
            inside = np.all((shared >= 0) & (shared <= 1), axis=1) & domain.allows(shared)
            if domain.finite is not None:
                inside &= ~unused(shared, domain.finite)
            _add_all(batch, shared[inside & unused(shared, batch.used(source))][:wanted], source)
        ended = (history.sources == source) & ~history.pending
        chance = success_chance(history.X[ended], ~history.failed[ended], rng)
        while len(batch) < goal and batch.usable[source]:
            pool = open_points(domain, batch.used(source), 1024, rng)
            if not len(pool):
                break
            _add_all(batch, fill(pool, batch.used(source), min(goal - len(batch), 128), chance(pool)), source)

    def _take_planned(self, batch: Batch, history: History, memory: Memory) -> Memory:
        """Hand out runs that an earlier ask chose ahead, unless a run has failed or been added since."""
        planned = memory.get("planned")
        if not planned or planned["at"] != _fingerprint(history):
            return {**memory, "planned": None}
        runs = list(planned["runs"])
        while runs and batch.room:
            source, *x = runs.pop(0)
            point = np.array([x])
            if (
                batch.usable[source]
                and self._problem.domain.allows(point)[0]
                and unused(point, batch.used(source))[0]
            ):
                batch.add(point[0], source)
        return {**memory, "planned": {"at": _fingerprint(batch.history), "runs": runs}}

    def _search(self, batch: Batch, outputs: list[FittedOutput], rng: np.random.Generator) -> Memory:
        """Fill the batch by the criterion, and return further runs for the next asks.

        Where a source has many results, one more changes little, and choosing ahead saves most fits.
        """
        problem, history = self._problem, batch.history
        search = Search(problem, history, outputs, rng)
        while batch.room and (choice := next_choice(search, batch.usable)):
            batch.add(search.take(choice), choice.source)
        counts = self._result_counts(history).max(axis=1)
        spare = counts // 8 - np.bincount(batch.sources, minlength=len(counts))
        spare[TARGET] = counts[TARGET] // 16 - len(batch) if counts[TARGET] >= _SLOW_FIT else 0
        ahead = Batch(problem, batch.history, 0, batch.usable & (problem.domain.finite is None))
        while not batch.room and len(ahead) < 64 and spare[ahead.usable].max(initial=0) > 0:
            choice = next_choice(search, ahead.usable)
            if not choice or spare[choice.source] <= 0:
                break
            ahead.add(search.take(choice), choice.source)
            spare[choice.source] -= 1
        runs = [[source, *x] for source, x in zip(ahead.sources.tolist(), ahead.X.tolist(), strict=True)]
        return {"at": _fingerprint(batch.history), "runs": runs}

    def _follow_error(self, history: History, memory: Memory, outputs: dict[str, FittedOutput]) -> Memory:
        problem = self._problem
        finished = history.spent - float(problem.costs[history.sources[history.pending]].sum())
        memory = progress.record(memory, {name: fitted.error for name, fitted in outputs.items()}, finished)
        if problem.stop_error is None:
            return memory
        results = int(self._result_counts(history)[TARGET].max())
        # So few runs can miss a whole feature and still agree with each other.
        if results < 3 * problem.domain.dim + 9:
            return memory
        return progress.confirm(memory, self._served, problem.stop_error, results)

    def _result_counts(self, history: History) -> Indices:
        """Shape (sources, outputs)."""
        given = np.isfinite(history.Y)
        return np.array([given[history.sources == s].sum(axis=0) for s in range(len(self._problem.costs))])


def _add_all(batch: Batch, X: Array, source: int) -> None:
    for x in X:
        if batch.usable[source]:
            batch.add(x, source)


def _fingerprint(history: History) -> list[int]:
    return [len(history.ids), int(history.failed.sum())]


def _with_forecasts(fitted: FittedOutput, X: Array) -> State:
    """Note what the model expects of new target runs, so that each result tests it."""
    if not len(X):
        return fitted.state
    mean, variance = predict(fitted.raw, X)
    forecasts = np.column_stack([mean, np.sqrt(variance), X]).tolist()
    return {**fitted.state, "forecasts": fitted.state["forecasts"] + forecasts}
