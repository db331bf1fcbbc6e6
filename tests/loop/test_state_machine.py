"""Two handles on one store, against a list of runs that follows the documented rules."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from doe_engine import Campaign, DoeError

BUDGET = 8
handles, picks, results = st.integers(0, 1), st.integers(0, 99), st.sampled_from([1.0, 2.0, None])
has_runs = precondition(lambda self: self.runs)


@dataclass
class Run:
    x: float
    status: str
    cost: float
    y: float | None = None


class CampaignMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.store = Path(self.folder.name) / "s.zarr"
        self.campaigns = [self.declare(), Campaign.open(self.store)]
        self.runs = []

    def declare(self):
        return Campaign(
            {"x": (0, 1)}, budget=BUDGET, store=self.store, surrogate="stationary", criterion="variance"
        )

    def teardown(self):
        self.folder.cleanup()

    def attempt(self, action, pick, allowed, *arguments):
        """Act on a run, which must be refused unless `allowed` says otherwise. Give the run if it is not."""
        index = pick % len(self.runs)
        if allowed(self.runs[index]):
            action(index, *arguments)
            return self.runs[index]
        with pytest.raises(DoeError):
            action(index, *arguments)
        return None

    @rule(handle=handles, count=st.integers(1, 3))
    def ask(self, handle, count):
        trials = self.campaigns[handle].ask(count)
        assert len(trials) == min(count, BUDGET - sum(run.cost for run in self.runs))
        for trial in trials:
            assert trial.id == len(self.runs)
            assert trial.inputs["x"] not in [run.x for run in self.runs if run.status != "cancelled"]
            self.runs.append(Run(trial.inputs["x"], "pending", 1))

    @has_runs
    @rule(handle=handles, pick=picks, y=results)
    def tell(self, handle, pick, y):
        def allowed(run):
            return run.status == "pending" or (run.status != "cancelled" and run.y == y)

        if run := self.attempt(self.campaigns[handle].tell, pick, allowed, math.nan if y is None else y):
            run.status, run.y = "failed" if y is None else "done", y

    @has_runs
    @rule(handle=handles, pick=picks, action=st.sampled_from(["fail", "retry"]))
    def fail_or_retry(self, handle, pick, action):
        act = getattr(self.campaigns[handle], action)
        if run := self.attempt(act, pick, lambda run: run.status in ("pending", "failed")):
            run.status = "failed" if action == "fail" else "pending"

    @has_runs
    @rule(handle=handles, pick=picks)
    def cancel(self, handle, pick):
        if run := self.attempt(self.campaigns[handle].cancel, pick, lambda run: run.status != "done"):
            run.status, run.cost = "cancelled", 0

    @rule(
        handle=handles,
        rows=st.lists(st.tuples(st.sampled_from([0.25, 1.5]), results), min_size=1, max_size=3),
    )
    def add(self, handle, rows):
        before = len(self.runs)
        known = [(run.x, run.y) for run in self.runs if run.status in ("done", "failed")]
        for x, y in rows:
            if (x, y) in known:
                known.remove((x, y))
            else:
                self.runs.append(Run(x, "failed" if y is None else "done", 0, y))
        assert self.campaigns[handle].add(*zip(*rows, strict=True)) == len(self.runs) - before

    @rule(handle=handles, declared=st.booleans())
    def reopen(self, handle, declared):
        self.campaigns[handle] = self.declare() if declared else Campaign.open(self.store)

    @invariant()
    def both_handles_agree_with_the_list(self):
        for campaign in self.campaigns:
            table = campaign.runs
            ys = [None if math.isnan(y) else y for y in table["y"]]
            assert list(map(Run, table["x"], table["run_status"], table["run_cost"], ys)) == self.runs
            pending = [index for index, run in enumerate(self.runs) if run.status == "pending"]
            assert [trial.id for trial in campaign.pending] == pending
            assert campaign.spent == sum(run.cost for run in self.runs) <= BUDGET


TestCampaignMachine = CampaignMachine.TestCase
TestCampaignMachine.settings = settings(
    derandomize=True, max_examples=12, stateful_step_count=30, deadline=None
)
