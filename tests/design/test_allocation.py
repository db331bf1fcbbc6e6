"""Which source a campaign runs."""

from collections import Counter

import numpy as np
import pytest

from doe_engine import Campaign

GATED = {"name": "gated", "model": "stationary"}
X = np.linspace(0, 1, 101)[:, None]


def fine(x):
    return np.sin(25 * x) * (1 + x)


def study(cheap, budget, cost=0.05, outputs=("y",), gives=None, surrogate=GATED, **options):
    sources = {"fine": {"cost": 1}, "coarse": {"cost": cost} | ({"outputs": gives} if gives else {})}
    campaign = Campaign(
        {"x": (0, 1)}, outputs, sources=sources, budget=budget, surrogate=surrogate, **options
    )
    trials = []
    while asked := campaign.ask(4):
        for trial in asked:
            value = (fine if trial.source == "fine" else cheap)(trial.inputs["x"])
            campaign.tell(
                trial, dict.fromkeys(gives if gives and trial.source == "coarse" else outputs, value)
            )
        trials += asked
    return campaign, trials, Counter(trial.source for trial in trials)


def miss(campaign, output=None):
    return np.std(campaign.predict(X, output).mean - fine(X[:, 0])) / np.std(fine(X[:, 0]))


@pytest.mark.parametrize("criterion", ["imse", "variance", "gradient_variance"])
def test_a_good_source_stands_in_for_target_runs(criterion):
    campaign, _, counts = study(lambda x: 0.8 * fine(x) + x, 8, criterion=criterion)
    assert counts["coarse"] >= 30
    assert miss(campaign) < 0.03
    assert campaign.done and campaign.spent <= 8


@pytest.mark.parametrize("name", ["cokriging", "mixture"])
def test_the_other_surrogates_choose_sources_too(name):
    campaign, _, counts = study(lambda x: 0.9 * fine(x), 8, surrogate={"name": name, "model": "stationary"})
    assert counts["coarse"] >= 30
    assert miss(campaign) < 0.05


def test_the_first_designs_are_nested():
    _, trials, _ = study(fine, 6)
    fine_places = {trial.inputs["x"] for trial in trials[:2] if trial.source == "fine"}
    assert len(fine_places) == 2
    assert fine_places <= {trial.inputs["x"] for trial in trials if trial.source == "coarse"}


def test_the_target_keeps_its_share_of_the_spending():
    _, _, counts = study(lambda x: fine(x) + 0.3 * np.sin(1e5 * x), 12, cost=0.1)
    assert counts["coarse"] > 24  # More than its first design.
    assert counts["fine"] >= 8


def test_a_useless_source_is_dropped_and_what_buys_nothing_is_left():
    campaign, _, counts = study(lambda x: x * x, 20.4)
    assert counts["coarse"] < 40
    assert campaign.done and campaign.spent < 20.35
    assert "would help" in campaign.reason


def test_a_source_may_give_only_some_outputs():
    campaign, _, _ = study(fine, 7, outputs=["given", "other"], gives=["given"])
    assert miss(campaign, "given") < 0.05 < miss(campaign, "other")
