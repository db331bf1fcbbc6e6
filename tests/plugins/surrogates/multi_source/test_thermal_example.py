import runpy
from pathlib import Path

import numpy as np
import pytest

from doe_engine import Campaign
from doe_engine.spec.file import read_campaign

FOLDER = Path(__file__).parents[4] / "campaigns" / "thermal"
MODELS = runpy.run_path(str(FOLDER / "quench.py"))


def surface(model, transfer, time):
    return MODELS[model](transfer, time)["surface"]


@pytest.mark.parametrize(
    ("right", "wrong", "point"),
    [("lumped", "semi_infinite", (25, 2500)), ("semi_infinite", "lumped", (2000, 2))],
)
def test_each_formula_holds_in_its_own_regime(right, wrong, point):
    truth = surface("finite_differences", *point)
    assert abs(surface(right, *point) - truth) < 8
    assert abs(surface(wrong, *point) - truth) > 100


def test_the_campaign_learns_the_regimes():
    file = read_campaign(FOLDER / "campaign.yaml")
    quick = {"store": None, "surrogate": {"name": "gated", "model": "stationary"}}
    campaign = Campaign(**file.arguments | quick)
    while trials := campaign.ask(24):
        for trial in trials:
            campaign.tell(trial, surface(file.simulators[trial.source].python.split(":")[1], **trial.inputs))
    X = [20, 1] * np.array([1000, 3000]) ** np.random.default_rng(0).random((40, 2))
    truth = np.array([surface("finite_differences", *x) for x in X])
    trust = campaign.model.trust(np.array([[30, 2000], [3000, 2]]))
    assert np.std(campaign.predict(X).mean - truth) < 0.04 * truth.std()
    assert trust["lumped"][0] > 0.5 and trust["semi_infinite"][1] > 0.5
