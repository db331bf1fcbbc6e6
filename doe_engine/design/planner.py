"""Choosing the next runs, as a pure function of the runs so far and a small memory."""

from __future__ import annotations

import numpy as np

from doe_engine.design import progress, stopping
from doe_engine.design.acquisition import Acquisition
from doe_engine.design.allocation import next_choice
from doe_engine.design.feasibility import success_chance
from doe_engine.design.fitting import FittedOutput
from doe_engine.design.goals import ANSWERS, Answer
from doe_engine.design.initial import fewest_results, first_sizes
from doe_engine.design.learning import Fits, Learner, stream
from doe_engine.design.memory import ErrorEstimate, Memory, Plan
from doe_engine.design.problem import Array, Goal, History, Mask, Problem, Proposal
from doe_engine.design.sampling import fill, open_points, unused
from doe_engine.design.selection import Selection, affordable
from doe_engine.gp.places import locate
from doe_engine.gp.threads import one_thread
from doe_engine.plugin.protocols import TARGET

_SLOW_FIT = 400  # From this many results of the target, conditioning on them is most of an ask.
_AHEAD = 1 / 8  # So many more runs of a source, over its results, hardly change where the next are needed.
_MOST_AHEAD = 64  # Which bounds the time that one ask spends on later ones.
_POOL, _FILLED = 1024, 128  # A space-filling design takes the best few of an even sample at a time.


class Planner:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._learner = problem, Learner(problem)
        self.learnt = self._learner.learnt

    def models(self, history: History, memory: Memory, *, saved: bool = False) -> Fits:
        """Learnt from every result, or as they were when check runs proved them or when they were `saved`."""
        return Fits(self._learner, history, memory, thrifty=saved or self.accurate(memory))

    def assess(self, history: History, memory: Memory) -> dict[str, ErrorEstimate]:
        """The estimated error of each output that the target has a result for."""
        problem, fits = self._problem, self.models(history, memory)
        names = dict.fromkeys(
            [*(output.name for output in problem.outputs), *problem.formulas, *problem.served]
        )
        return {name: fits[name].error for name in names if fits.results(name).counts[TARGET]}

    def answer(self, goal: Goal, fits: Fits) -> Answer:
        """To the campaign's goal or to any other, with intervals that the check runs bear out."""
        return ANSWERS[goal.kind](goal, fits, stopping.borne_out)

    def accurate(self, memory: Memory) -> bool:
        """Whether the error that `stop` asks for has been proven."""
        goal = self._problem.stop_error
        return goal is not None and memory.proven is not None and memory.proven <= goal

    def exhausted(self, history: History, memory: Memory) -> str | None:
        """Why no further run will be asked for, if that is so. It fits nothing."""
        problem, finite = self._problem, self._problem.domain.finite
        if self.accurate(memory):
            error = "answer's error" if problem.goal else "estimated error"
            return f"The {error} is below {problem.stop_error:g}, and check runs bear that out."
        payable = np.flatnonzero(affordable(problem, history.spent))
        if not len(payable):
            rest = ": what is left pays for no run" * (history.spent < problem.budget)
            return f"The budget of {problem.budget:g} is spent{rest}."
        # Once the target is known everywhere, no cheap run can add to it. Only repeats of a noisy one can.
        if finite is not None and not (memory.noisy and problem.budget < np.inf):
            left = [
                unused(finite, history.X[history.sources == source], problem.takes[source]).any()
                for source in (TARGET, *payable)
            ]
            if not (left[0] and any(left[1:])):
                return f"All {len(finite):,} allowed points have been run."
        return None

    def propose(self, history: History, memory: Memory, count: int, allowed: Mask, first_id: int) -> Proposal:
        """Up to `count` runs of the allowed sources, which will get the ids from `first_id` on."""
        selection = Selection(self._problem, history, count, allowed)
        if not self.exhausted(history, memory):
            rng = stream(self._problem.seed, len(history.ids), "propose")
            with one_thread():
                memory = self._choose(selection, history, memory, first_id, rng)
        X, sources, after = selection.X, selection.sources, selection.history
        if not selection.room:
            return Proposal(X, sources, memory)
        reason = self.exhausted(after, memory) or "No run that can be paid for would help the target."
        return Proposal(X, sources, memory, reason, bool(after.pending.any()))

    def _choose(
        self, selection: Selection, history: History, memory: Memory, first_id: int, rng: np.random.Generator
    ) -> Memory:
        sizes = first_sizes(self._problem)
        for source in np.flatnonzero(sizes):
            self._spread(selection, int(source), sizes[source] - np.sum(history.sources == source), rng)
        while selection.room and selection.usable[TARGET]:
            if not len(unrun := self._problem.domain.unrun(selection.used(TARGET))):
                break
            selection.add(unrun[0], TARGET)
        results = self.models(history, memory).results
        least = fewest_results(self._problem)
        ready = [name for name in self._problem.served if results(name).counts[TARGET] >= least]
        if not ready or (self._problem.goal and len(ready) < len(self._problem.served)):
            self._spread(selection, TARGET, selection.room, rng)
            return memory
        memory = self._take_planned(selection, history, memory)
        if not selection.room:
            return memory

        fits = Fits(self._learner, selection.history, memory, thrifty=True)
        outputs = {name: fits[name] for name in progress.focus(ready, memory)}
        steering, memory = list(outputs.values()), self._record(history, memory, outputs)
        if self._problem.goal:
            memory = self._check_answer(selection, fits, memory, rng)
        elif self._is_promising(memory):  # Any output may fail the check, so each needs its forecasts.
            outputs |= {name: fits[name] for name in ready}
            memory = self._record(history, memory, outputs)
            if self._is_promising(memory):
                memory = self._check(selection, list(outputs.values()), memory, rng)
        if not self.accurate(memory):
            memory = memory.but(
                plan=self._acquire(selection, steering, fits, rng) if selection.room else None
            )
        new = np.flatnonzero(selection.sources == TARGET)
        runs = (first_id + new).tolist(), selection.X[new], [selection.weights[at] for at in new]
        states = {name: fitted.expecting(*runs) for name, fitted in fits.made.items()}
        return memory.but(outputs=memory.outputs | states)

    def _record(self, history: History, memory: Memory, outputs: dict[str, FittedOutput]) -> Memory:
        finished = history.spent - float(self._problem.costs[history.sources[history.pending]].sum())
        memory = progress.record(memory, {name: fitted.error for name, fitted in outputs.items()}, finished)
        return memory.but(noisy=all(fitted.is_noisy for fitted in outputs.values()), proven=None)

    def _is_promising(self, memory: Memory) -> bool:
        goal, errors = self._problem.stop_error, memory.errors
        served = self._problem.served
        return goal is not None and all(name in errors and errors[name].high <= goal for name in served)

    def _check(
        self, selection: Selection, outputs: list[FittedOutput], memory: Memory, rng: np.random.Generator
    ) -> Memory:
        """Prove the stop, or ask for the check runs that could."""
        goal = self._problem.stop_error
        assert goal is not None
        if all(stopping.is_proven(fitted, goal) for fitted in outputs):
            return memory.but(proven=goal)
        count = min(stopping.checks_wanted(outputs), selection.room)
        _add_checks(selection, *stopping.draw_checks(outputs, selection.used(TARGET), count, rng))
        return memory

    def _check_answer(
        self, selection: Selection, fits: Fits, memory: Memory, rng: np.random.Generator
    ) -> Memory:
        """The same for a goal's answer."""
        goal, wanted = self._problem.goal, self._problem.stop_error
        if not goal or wanted is None:
            return memory.but(answer_error=None)
        answer = self.answer(goal, fits)
        memory = memory.but(answer_error=answer.error)
        if answer.error > wanted:
            return memory
        if stopping.is_checked(answer.served) and not answer.gap:
            return memory.but(proven=wanted)
        count = min(stopping.checks_wanted(answer.served), selection.room)
        _add_checks(selection, *stopping.draw_doubtful(answer, selection.used(TARGET), count, rng))
        return memory

    def _spread(self, selection: Selection, source: int, wanted: int, rng: np.random.Generator) -> None:
        """Add space-filling runs. A cheap source first repeats the target's places: designs nest."""
        wanted = min(wanted, selection.room)
        if wanted <= 0 or not selection.usable[source]:
            return
        history, domain, goal = selection.history, self._problem.domain, len(selection) + wanted
        if source != TARGET:
            shared = history.X[(history.sources == TARGET) & ~history.failed][-wanted - _POOL :]
            inside = np.all((shared >= 0) & (shared <= 1), axis=1) & domain.allows(shared)
            if domain.finite is not None:
                inside &= ~unused(shared, domain.finite)
            self._add_all(selection, shared[inside & selection.is_open(shared, source)][:wanted], source)
        ended = (history.sources == source) & ~history.pending
        chance = success_chance(history.X[ended], ~history.failed[ended], rng)
        while len(selection) < goal and selection.usable[source]:
            pool = open_points(domain, selection.used(source), _POOL, rng)
            if not len(pool := pool[selection.is_open(pool, source)]):
                break
            takes, count = self._problem.takes[source], min(goal - len(selection), _FILLED)
            chosen = fill(pool[:, takes], selection.used(source)[:, takes], count, chance(pool))
            self._add_all(selection, pool[chosen], source)

    def _add_all(self, selection: Selection, X: Array, source: int) -> None:
        """Of points that are alike to the source, one is added."""
        seen = X[:, self._problem.takes[source]]
        for x in X[locate(seen, seen) == np.arange(len(X))]:
            if selection.usable[source]:
                selection.add(x, source)

    def _take_planned(self, selection: Selection, history: History, memory: Memory) -> Memory:
        """Hand out runs that an earlier ask chose ahead, unless a run has failed or been added since."""
        if not memory.plan or memory.plan.counts != _counts(history):
            return memory.but(plan=None)
        runs, domain = list(memory.plan.runs), self._problem.domain
        while runs and selection.room:
            source, x = runs.pop(0)
            point = np.array([x])
            if selection.usable[source] and domain.allows(point)[0] and selection.is_open(point, source)[0]:
                selection.add(point[0], source)
        return memory.but(plan=Plan(counts=_counts(selection.history), runs=runs))

    def _acquire(
        self, selection: Selection, outputs: list[FittedOutput], fits: Fits, rng: np.random.Generator
    ) -> Plan:
        """Fill the selection by the criterion, and return further runs for the next asks.

        Where a source has many results, one more changes little, and choosing ahead saves most fits.
        A goal rests on the target's few latest results however many there are, so its runs wait for them.
        """
        problem, history = self._problem, selection.history
        acquisition = Acquisition(problem, history, outputs, fits, rng)
        while selection.room and (choice := next_choice(acquisition, selection.usable)):
            selection.add(acquisition.take(choice), choice.source)
        counts = np.bincount(
            history.sources[~history.pending & ~history.failed], minlength=len(problem.costs)
        )
        spare = (counts * _AHEAD).astype(int) - np.bincount(selection.sources, minlength=len(counts))
        spare[TARGET] = spare[TARGET] // 2 * (counts[TARGET] >= _SLOW_FIT and not problem.goal)
        ahead = Selection(problem, selection.history, 0, selection.usable & (problem.domain.finite is None))
        while not selection.room and len(ahead) < _MOST_AHEAD and spare[ahead.usable].max(initial=0) > 0:
            choice = next_choice(acquisition, ahead.usable)
            if not choice or spare[choice.source] <= 0:
                break
            ahead.add(acquisition.take(choice), choice.source)
            spare[choice.source] -= 1
        runs = list(zip(ahead.sources.tolist(), ahead.X.tolist(), strict=True))
        return Plan(counts=_counts(selection.history), runs=runs)


def _add_checks(selection: Selection, X: Array, weights: Array) -> None:
    for x, weight in zip(X, weights, strict=True):
        if selection.usable[TARGET]:
            selection.add(x, TARGET, float(weight))


def _counts(history: History) -> tuple[int, int]:
    return len(history.ids), int(history.failed.sum())
