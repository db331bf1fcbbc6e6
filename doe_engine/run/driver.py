"""The loop that stores results and refills slots, while another thread chooses points."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue

from doe_engine.errors import DoeError, StoreError
from doe_engine.run.failures import FailureWatch
from doe_engine.run.outcome import Finished, Interrupted, Obstructed
from doe_engine.run.pool import Pool
from doe_engine.run.protocol import Driven
from doe_engine.run.reserve import Asker, Pace, refund
from doe_engine.run.task import Lost
from doe_engine.spec import limits
from doe_engine.spec.trial import Trial

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.25
REVIEW_SECONDS = 2.0
"""How often the store is asked whether the runs in hand are still wanted."""
WAY_ON = "Mend the cause, then make them again at no cost with `doe run --retry-failed` or retry_failed=True."


class Driver:
    """Runs a campaign on its pools. Other threads only post events, which this one handles in turn.

    After a fault it starts nothing new, but lets the runs under way finish, since they may have cost hours.
    """

    def __init__(self, campaign: Driven, max_failures: int | None) -> None:
        self._campaign, self._max_failures = campaign, max_failures
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._pools: Sequence[Pool] = ()
        self._pool_of: dict[str, Pool] = {}
        self._watches: dict[str, FailureWatch] = {}
        self._pace = Pace()
        self._asker: Asker | None = None
        self._unstarted: set[int] = set()
        """Trials that this driver asked for and never started."""
        self._unstored: dict[Trial, Finished] = {}
        self._reviewed_at = time.monotonic()
        self._earlier_results = campaign.status.counts["done"]
        self._results = self._queued = 0
        self._news = self._news_at_ask = 0
        """Counts results, and whatever else may give an ask more to offer."""
        self._dry = False
        """Whether the latest ask gave too few. Only news can change that."""
        self._accurate = False
        self._fault: Exception | None = None
        self._stopped = False

    def stop(self) -> None:
        """Leave as soon as possible. Safe in a signal handler."""
        self._stopped = True
        self._events.put(lambda: None)

    def run(self, pools: Sequence[Pool], pending: list[Trial], show: Callable[[int, int], None]) -> None:
        """Drive until the campaign ends. `show` gets the numbers of busy slots and of all slots."""
        self._pools = pools
        self._pool_of = {source: pool for pool in pools for source in pool.simulators}
        self._watches = {source: FailureWatch(self._max_failures) for source in self._pool_of}
        try:
            for pool in pools:
                for trial in pool.take_over(pending, self._post_end):
                    self._watches[trial.source].started(trial.id, time.monotonic())
            while not self._stopped and self._advance():
                with self._halting_on_error():
                    show(sum(pool.running for pool in pools), sum(pool.slots for pool in pools))
                self._handle_events(TICK_SECONDS)
            self._handle_events(0)
        finally:
            for pool in pools:
                pool.close()
            if self._asker:
                self._asker.dismiss(patience=2.0)
            self._refund_reserve()
        self._raise_any_fault()

    def _raise_any_fault(self) -> None:
        if self._unstored:
            results = "; ".join(f"run {t.id}: {r.outputs or r.problem}" for t, r in self._unstored.items())
            raise StoreError(f"{self._fault} Not yet stored: {results}.")
        if self._fault:
            raise self._fault
        status = self._campaign.status
        if status.failures and not status.counts["done"] and not self._stopped:
            raise DoeError(f"Every run failed. The last one: {status.failures[-1][1]}\n{WAY_ON}")

    def _advance(self) -> bool:
        """Start and order what can be, and say whether anything is left to wait for."""
        for trial, result in list(self._unstored.items()):
            self._store(trial, result)
            if not self._unstored and isinstance(self._fault, StoreError):
                logger.warning("The store can be written again, so the campaign goes on.")
                self._fault = None
        self._review()
        alarm = self._string_of_failures()
        for pool in self._pools:
            with self._halting_on_error():
                pool.count_workers(winding_down=bool(self._fault))
                while pool.free and pool.queued and not (self._fault or alarm):
                    self._start(pool)
        if self._fault:
            return any(pool.running and pool.slots for pool in self._pools)
        if alarm:  # A run under way may yet succeed and lift it.
            if not any(pool.running for pool in self._pools):
                self._halt(alarm)
        else:
            self._order()
        return bool(self._asker) or any(pool.running or pool.queued for pool in self._pools)

    def _start(self, pool: Pool) -> None:
        trial = pool.queued[0]
        # The store must hold the inputs as the simulator gets them, which a template's format may round.
        if (inputs := pool.simulators[trial.source].rounding.inputs(trial)) != trial.inputs:
            if not self._is_pending(trial):
                pool.queued.popleft()
                return
            pool.queued[0] = self._campaign.amend(trial, inputs)
        pool.start(self._post_end)
        self._unstarted.discard(trial.id)
        self._watches[trial.source].started(trial.id, time.monotonic())

    def _is_pending(self, trial: Trial) -> bool:
        return any(trial.id == pending.id for pending in self._campaign.driven)

    def _review(self) -> None:
        """Follow what others do to the store meanwhile: withdraw a trial, tell it, or queue points."""
        if time.monotonic() - self._reviewed_at < REVIEW_SECONDS:
            return
        self._reviewed_at = time.monotonic()
        with self._halting_on_error():
            pending = {trial.id for trial in self._campaign.driven}
            for pool in self._pools:
                pool.keep_only(pending)
            queued = self._campaign.status.counts["queued"]
            self._news += queued != self._queued
            self._queued = queued

    def _order(self) -> None:
        """Ask for the trials that the free slots and the reserve lack.

        The planner picks the sources. Asking only for those whose cluster is idle would spend the budget
        on whichever cluster is quickest, so asking pauses while any cluster has a backlog.
        """
        if self._asker or (self._dry and self._news == self._news_at_ask):
            return
        known = self._earlier_results + self._results + sum(pool.running for pool in self._pools)
        reserve = self._pace.reserve(sum(pool.slots for pool in self._pools), known)
        # One trial for a cluster with no worker yet shows whether it is worth waiting for one.
        open_slots = [max(0, max(pool.slots, 1) - pool.running) - len(pool.queued) for pool in self._pools]
        lacking = max(reserve + sum(open_slots), *open_slots)
        room = reserve + min(n + max(pool.slots, 1) for n, pool in zip(open_slots, self._pools, strict=True))
        if (count := min(lacking, room)) > 0:
            # More than are lacking: the reserve drains during the ask, and a batch is cheap by the point.
            count = min(count + reserve // 2, limits.BATCH)
            self._news_at_ask = self._news
            on_end = partial(self._events.put, self._take_answer)
            self._asker = Asker(self._campaign, count, list(self._pool_of), on_end)
            self._asker.start()

    def _handle_events(self, wait: float) -> None:
        """Handle the events that have come, or else wait for one."""
        with suppress(Empty):
            for _ in range(max(1, self._events.qsize())):
                with self._halting_on_error():
                    self._events.get(timeout=wait)()

    def _take_answer(self) -> None:
        assert self._asker is not None
        answer, self._asker = self._asker.answer, None
        if answer.error:
            self._halt(answer.error)
        for trial in answer.trials:
            self._pool_of[trial.source].queued.append(trial)
            self._unstarted.add(trial.id)
        self._pace.asked(answer.seconds)
        self._dry = len(answer.trials) < answer.wanted
        accurate = (self._dry or self._accurate) and self._campaign.accurate
        if accurate and not self._accurate:
            self._refund_reserve()
            self._news += 1  # The user's own points among them are still wanted, and the next ask gives them.
        self._accurate = accurate

    def _post_end(self, trial: Trial) -> None:
        self._events.put(partial(self._take_outcome, trial))

    def _take_outcome(self, trial: Trial) -> None:
        pool, watch = self._pool_of[trial.source], self._watches[trial.source]
        outcome = pool.outcome(trial)
        match outcome:
            case Finished(outputs) if self._stopped and not outputs:
                pool.forget(trial)  # The signal that stops the driver may be what made the run fail.
            case Finished():
                watch.ended(trial.id, outcome, time.monotonic())
                if outcome.outputs:
                    self._pace.ran(outcome.seconds)
                self._store(trial, outcome)
            case Interrupted(reason) | Lost(reason) | Obstructed(reason):
                watch.interrupted(trial.id)
                pool.forget(trial)
                if not self._is_pending(trial):
                    self._news += 1  # It was settled from outside, which may have freed some budget.
                    return
                pool.queued.appendleft(trial)
                if isinstance(outcome, Obstructed):
                    self._halt(DoeError(reason))
                else:
                    logger.warning("Run %d was interrupted, and runs again at no cost: %s", trial.id, reason)

    def _store(self, trial: Trial, result: Finished) -> None:
        try:
            if result.outputs:
                self._campaign.tell(
                    trial, result.outputs, seconds=result.seconds, reason=result.problem or ""
                )
            else:
                self._campaign.fail(trial, result.problem or "", seconds=result.seconds)
        except StoreError as error:
            self._unstored[trial] = result
            self._halt(error)
            return
        except DoeError as error:  # Someone told or cancelled the trial from outside.
            logger.warning("The result of run %d, %s, is not stored: %s", trial.id, result.outputs, error)
        if result.problem:
            verdict = "lacks an output" if result.outputs else "failed"
            logger.info("Run %d %s: %s", trial.id, verdict, result.problem)
        self._unstored.pop(trial, None)
        self._results += 1
        self._news += 1
        self._pool_of[trial.source].forget(trial)

    @contextmanager
    def _halting_on_error(self) -> Iterator[None]:
        try:
            yield
        except DoeError as error:
            self._halt(error)

    def _halt(self, fault: Exception) -> None:
        if not self._fault and (running := sum(min(pool.running, pool.slots) for pool in self._pools)):
            logger.warning("Stopping once the %d runs under way have ended: %s", running, fault)
        self._fault = self._fault or fault

    def _string_of_failures(self) -> DoeError | None:
        for source, watch in self._watches.items():
            if string := watch.alarm(time.monotonic()):
                whose = f" of {source!r}" if len(self._watches) > 1 else ""
                return DoeError(
                    f"Stopped after {len(string)} runs{whose} failed in a row. "
                    f"The last one: {string[0].problem}\n{WAY_ON} "
                    "If so many failures are to be expected, give a larger --max-failures."
                )
        return None

    def _refund_reserve(self) -> None:
        for pool in self._pools:
            for trial in [trial for trial in pool.queued if trial.id in self._unstarted]:
                pool.queued.remove(trial)
                refund(self._campaign, [trial])
