"""A campaign of faulty simulators whose right results are known."""

import json
import shutil
from pathlib import Path

from doe_engine import Campaign

ORIGINAL = "the user's field"
FAILING = {2, 5, 8, 15}
"""The runs, modulo 16, that give no answer."""


def command(style, seconds=0.2):
    words = ["sh", "solver.sh", style, str(seconds), "{{ x }}", "{{ z }}"]
    return {"command": words, "templates": ["solver.sh"]}


SIMULATORS = {
    "function": {"python": "model.py:simulate"},
    "json": command("json") | {"files": ["case"]},
    "pattern": command("pattern") | {"files": ["case"], "read": {"y": r"CL =\s*(\S+)"}},
}


class Study:
    def __init__(self, folder, simulator):
        self.folder, self.simulator = folder, simulator
        self.budget, self.seen = 0, {}
        shutil.copytree(Path(__file__).with_name("simulators"), folder)
        (folder / "case").mkdir()
        (folder / "case/field.dat").write_text(ORIGINAL)

    def declare(self, budget, cluster):
        self.budget = budget
        settings = {"inputs": {"x": [0, 1], "z": [0, 1]}, "surrogate": "stationary", "criterion": "variance"}
        settings |= {"simulator": self.simulator, "budget": budget, "cluster": cluster}
        (self.folder / "campaign.yaml").write_text(json.dumps(settings))

    def check(self):
        """The store must hold every run that it ever showed as ended, each right and there once."""
        runs = Campaign.open(self.folder / "campaign.zarr").runs
        columns = (runs[name] for name in ("run_id", "run_status", "run_reason", "x", "z", "y"))
        ended = {}
        for run, status, reason, x, z, y in zip(*columns, strict=True):
            if status in ("done", "failed"):
                assert (status == "failed") == (run % 16 in FAILING), f"run {run} is {status}: {y} {reason}"
                assert status == "failed" or y == 3 * x + z, f"run {run} holds {y}, and not {3 * x + z}"
                ended[run] = x, z
        assert self.seen.items() <= ended.items(), "a result was lost or changed"
        assert len(set(ended.values())) == len(ended), "a result is there twice"
        assert sum(runs["run_cost"]) <= self.budget, "the budget is overdrawn"
        assert (self.folder / "case/field.dat").read_text() == ORIGINAL, "the user's file was changed"
        self.seen = ended
        return runs

    def check_finished(self):
        runs = self.check()
        assert len(self.seen) == sum(runs["run_cost"]) == self.budget, "a run was left undone"
        return runs
