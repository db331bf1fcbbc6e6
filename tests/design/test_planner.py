import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.stats import qmc

from doe_engine import Campaign, DoeError
from doe_engine.design.acquisition import importance_nodes
from doe_engine.design.learning import is_due
from doe_engine.design.memory import ErrorEstimate, Memory, Miss, OutputState
from doe_engine.design.progress import FOCUS, focus, record
from doe_engine.design.survey import Survey, gathered
from doe_engine.gp.places import locate
from doe_engine.spec.settings import Settings

SQUARE = {"a": (0, 1), "b": (0, 1)}
TEST = qmc.Halton(2, rng=1).random(2000)


def points(trials):
    return np.array([list(trial.inputs.values()) for trial in trials])


def drive(campaign, response, count, batch=1):
    for _ in range(count):
        for trial in campaign.ask(batch):
            campaign.tell(trial, response(**trial.inputs))
    return campaign


def hill(a, b):
    return np.tanh(10 * (a + b * b - 0.8)) + b


def test_the_first_design_is_more_even_than_a_latin_hypercube():
    design = points(Campaign({f"x{i}": (0, 1) for i in range(4)}).ask(40))
    latin = [qmc.discrepancy(qmc.LatinHypercube(4, rng=seed).random(40)) for seed in range(9)]
    assert qmc.discrepancy(design) < np.median(latin)


@pytest.mark.parametrize("batch", [1, 12])
def test_runs_that_are_pending_together_keep_apart(batch):
    campaign = drive(Campaign(SQUARE, surrogate="stationary"), hill, 14)
    asked = [trial for _ in range(12 // batch) for trial in campaign.ask(batch)]
    assert pdist(points(asked)).min() > 0.08


def test_the_default_asks_the_same_after_reopening_predicting_and_a_larger_budget(tmp_path):
    whole = drive(Campaign(SQUARE, budget=20), hill, 20)
    drive(Campaign(SQUARE, budget=14, store=tmp_path / "s.zarr"), hill, 14).predict(TEST[:5])
    resumed = drive(Campaign.open(tmp_path / "s.zarr", budget=20), hill, 6)
    assert list(resumed.runs["a"]) == list(whole.runs["a"])


def test_constraints_that_nothing_meets_are_reported():
    with pytest.raises(DoeError, match="constraint"):
        Campaign(SQUARE, constraints=["a + b > 3"]).ask()


def test_importance_nodes_integrate_without_bias():
    variance = np.exp(-(((TEST[:, 0] - 0.4) / 0.02) ** 2))
    ones = np.ones(2000)
    nodes, weights = importance_nodes(
        Survey(TEST, ones, ones, ones, variance, ones), 400, np.random.default_rng(0)
    )
    assert np.mean(np.abs(nodes[:, 0] - 0.4) < 0.05) > 0.4
    assert weights @ np.exp(-(((nodes[:, 0] - 0.4) / 0.02) ** 2)) == pytest.approx(variance.mean(), rel=0.05)
    assert weights @ nodes[:, 1] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("half_width", [1e-2, 1e-4, 1e-6])
def test_a_gathered_sample_measures_a_band_of_any_width_around_a_jump(half_width):
    def level(X):
        return X[:, 1] - 0.2 - 0.3 * X[:, 0] ** 2 - 0.2 * X[:, 2]

    domain = Settings.parse({"inputs": SQUARE | {"n": {"low": 1, "high": 3, "type": "integer"}}}).space
    even = domain.snap(qmc.Sobol(3, rng=0).random(8192))
    X, weights, _ = gathered(even, [level], domain)
    assert np.mean(weights * (np.abs(level(X)) < half_width)) == pytest.approx(2 * half_width, rel=0.15)
    assert weights.mean() == pytest.approx(1, abs=0.01)
    assert np.array_equal(X[:, 2], even[:, 2])


def test_the_estimated_error_counts_the_misplaced_part_of_a_curved_jump():
    def regimes(a, b):
        return np.where(b > 0.2 + 0.6 * a**1.5, 2 + a * b, np.sin(a))

    fine, ratios = qmc.Sobol(2, rng=0).random(2**15), []
    truth = regimes(*fine.T)
    for seed in range(3):
        campaign = drive(Campaign(SQUARE, surrogate="fronts", seed=seed), regimes, 24, batch=2)
        ratios.append(
            campaign.model.error()
            * truth.std()
            / np.sqrt(np.mean((campaign.predict(fine).mean - truth) ** 2))
        )
    assert 1 / 2 < np.median(ratios) < 3


def test_a_surprise_is_learnt_from_sooner():
    def state(squared):
        return OutputState(counts=[48], misses=[Miss(squared=squared, variance=1, noise=0)])

    assert not is_due(state(1), [52])
    assert is_due(state(1), [53])
    assert is_due(state(100), [50])


def test_every_one_of_many_outputs_gets_its_turn_and_the_worst_stays():
    def error(size):
        return ErrorEstimate(estimate=size, low=size, high=size, forecasts=0, checks=0)

    names, memory, seen = [f"y{i}" for i in range(20)], Memory(), []
    for cost in range(12):
        seen.append(focus(names, memory))
        memory = record(memory, {name: error(1.0 if name == "y0" else 0.1) for name in seen[-1]}, cost)
    assert {name for turn in seen for name in turn} == set(names)
    assert all(len(turn) == FOCUS and "y0" in turn for turn in seen)


@given(st.integers(1, 5), st.integers(0, 2**16))
def test_locating_agrees_with_comparing_every_pair(dim, seed):
    X, used = np.random.default_rng(seed).integers(3, size=(2, 15, dim)) / 2
    found = locate(X + 1e-12, used)
    assert list(found >= 0) == list((X[:, None] == used).all(axis=2).any(axis=1))
    assert (used[found] == X)[found >= 0].all()
