"""The criteria that pursue a goal in one output: `contour` and `minimize`."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from doe_engine import Campaign, DoeError
from doe_engine.plugin import TARGET, Context, Runs
from doe_plugins.criteria.minimize import Minimize
from doe_plugins.surrogates.stationary import Stationary

BRANIN_INPUTS = {"a": (-5, 10), "b": (0, 15)}
BRANIN_LEAST = 5 / (4 * np.pi)
SQUARE = dict.fromkeys("ab", (0, 1))
PLANE = np.random.default_rng(0).random((20_000, 2))
SOURCES = {"fine": {"cost": 10}, "coarse": {"cost": 1}}
GOALS = [{"name": "minimize"}, {"name": "contour", "threshold": 0.5}]


def branin(a, b):
    return (b - 5.1 * (a / 2 / np.pi) ** 2 + 5 * a / np.pi - 6) ** 2 + (10 - BRANIN_LEAST) * np.cos(a) + 10


def hill(a, b):
    """Above 2 within the circle of radius 0.25 around (0.6, 0.4), on waves that matter less there."""
    excess = (a - 0.6) ** 2 + (b - 0.4) ** 2 - 0.25**2
    return 2 * np.exp(-excess * (4 + np.sin(7 * a) + np.cos(6 * b)))


def misclassified(campaign, output=None):
    inside = np.hypot(*(PLANE - [0.6, 0.4]).T) < 0.25
    return np.mean((campaign.predict(PLANE, output).mean > 2) != inside)


def run(inputs, simulators, criterion, budget, batch=1, surrogate="stationary", **options):
    campaign = Campaign(inputs, surrogate=surrogate, criterion=criterion, budget=budget, **options)
    while trials := campaign.ask(batch):
        for trial in trials:
            simulate = simulators[trial.source] if isinstance(simulators, dict) else simulators
            campaign.tell(trial, simulate(**trial.inputs))
    return campaign


@pytest.mark.parametrize("batch", [1, 4])
def test_minimize_finds_the_known_minimum_that_imse_passes_by(batch):
    sought, plain = (run(BRANIN_INPUTS, branin, name, 32, batch) for name in ("minimize", "imse"))
    assert sought.runs["y"].min() - BRANIN_LEAST < 2e-3
    assert plain.runs["y"].min() - BRANIN_LEAST > 0.05


@pytest.mark.parametrize("batch", [1, 4])
def test_contour_finds_the_known_circle_better_than_imse(batch):
    goal = {"name": "contour", "threshold": 2}
    sought, plain = (misclassified(run(SQUARE, hill, criterion, 28, batch)) for criterion in (goal, "imse"))
    assert sought < min(2e-3, plain / 2)


def test_minimize_gains_from_a_cheap_source_whose_minimum_lies_elsewhere():
    simulators = {"fine": branin, "coarse": lambda a, b: 0.8 * branin(a, b) + 2 * a - b}
    helped = run(BRANIN_INPUTS, simulators, "minimize", 160, 4, "gated", sources=SOURCES).runs
    alone = run(BRANIN_INPUTS, branin, "minimize", 16, 4).runs
    assert helped["y"][helped["run_source"] == "fine"].min() - BRANIN_LEAST < 0.01
    assert alone["y"].min() - BRANIN_LEAST > 0.1


def test_contour_gains_from_a_cheap_source_whose_contour_lies_elsewhere():
    goal = {"name": "contour", "threshold": 2}
    simulators = {"fine": hill, "coarse": lambda a, b: 0.8 * hill(a, b) + 0.3 * a}
    helped = run(SQUARE, simulators, goal, 120, 4, "gated", sources=SOURCES)
    assert misclassified(helped) < misclassified(run(SQUARE, hill, goal, 12, 4)) / 5


def test_contour_serves_the_named_output_with_a_threshold_in_its_units():
    campaign = run(
        SQUARE,
        lambda a, b: {"noise": np.sin(40 * a * b), "height": hill(a, b)},
        {"name": "contour", "threshold": 2, "output": "height"},
        28,
        4,
        outputs={"noise": {}, "height": {"scale": "log"}},
    )
    assert np.median(abs(campaign.runs["height"][-12:] - 2)) < 0.3
    assert misclassified(campaign, "height") < 2e-3


def test_negate_finds_the_highest_allowed_value_among_integers():
    inputs = {"a": (0, 1), "n": {"low": 1, "high": 9, "type": "integer"}}
    campaign = run(
        inputs,
        lambda a, n: -((a - 0.3) ** 2) - (n - 8) ** 2 / 50,
        {"name": "minimize", "negate": True},
        20,
        2,
        constraints=["n <= 6"],
    )
    best = campaign.runs["y"].argmax()
    assert (campaign.runs["a"][best], campaign.runs["n"][best]) == (pytest.approx(0.3, abs=0.01), 6)


def test_expected_improvement_agrees_with_sampling():
    rng = np.random.default_rng(0)
    X = rng.random((8, 2))
    runs = Runs(X, -hill(*X.T))
    posterior = Stationary().fit([runs], Stationary().learn([runs], None, rng))
    points = PLANE[:30]
    context = Context("y", float, runs, points, np.full(30, 1 / 30), pending=points[:0])
    belief = posterior.at(points)
    draws = belief.mean + np.sqrt(belief.variance / 2) * rng.standard_t(4, (100_000, 30))
    sampled = np.maximum(runs.y.min() - draws, 0).mean(axis=0)
    assert Minimize().scorer(posterior, context)(points, TARGET) == pytest.approx(
        sampled, abs=0.02 * sampled.max()
    )


@pytest.mark.parametrize("criterion", GOALS, ids=lambda goal: goal["name"])
def test_runs_keep_away_from_pending_ones(criterion):
    campaign = Campaign(SQUARE, surrogate="stationary", criterion=criterion)
    for trial in campaign.ask(12):
        campaign.tell(trial, branin(15 * trial.inputs["a"] - 5, 15 * trial.inputs["b"]) / 50)
    trials = campaign.ask(2) + campaign.ask() + campaign.ask()
    assert pdist([list(trial.inputs.values()) for trial in trials]).min() > 0.03


@pytest.mark.parametrize("criterion", GOALS, ids=lambda goal: goal["name"])
@pytest.mark.parametrize(("options", "message"), [({}, "Name it with"), ({"output": "lfit"}, "Did you mean")])
def test_several_outputs_need_one_to_be_named(criterion, options, message):
    with pytest.raises(DoeError, match=message):
        Campaign(SQUARE, ["lift", "drag"], criterion=criterion | options)
