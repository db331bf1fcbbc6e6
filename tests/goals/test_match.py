"""Calibration."""

import numpy as np
import pytest
from scipy import stats

from doe_engine.analysis import calibrate
from doe_engine.design.goals.match import losses
from doe_engine.spec.goals import parse_goal
from tests.goals.studies import NORMAL, SQUARE, given, run

TIME = np.linspace(0, 3, 16)
CURVE = {"v": {"axes": {"time": TIME}, "model": "components"}}


@pytest.fixture(scope="module")
def known():
    """Formulas of the inputs, with `0 * y` beside them, test the sampler alone."""
    inputs = {"a": (0.5, 2), "b": (0.5, 2), "c": NORMAL, "d": NORMAL, "n": {"choices": [1, 2, 3]}}
    return given(inputs, ["y"], lambda a, **_: a, 18).model


def test_a_normal_prior_and_repeated_measurements_give_the_conjugate_posterior(known):
    found = calibrate(known, {"c + 0 * y": {"value": [2.9, 3.1], "std": 0.5}})
    assert stats.kstest(found.samples["c"], stats.norm(8 / 3, 1 / 3).cdf).statistic < 0.05
    assert found.explained and found.uninformed == ["a", "b", "d"] and not found.confounded


def test_inputs_that_count_only_as_a_product_are_named_and_their_ridge_is_covered(known):
    found = calibrate(known, {"a * b + 0 * y": {"value": 1, "std": 0.003}, "c": {"value": 1, "std": 0.01}})
    assert found.confounded == [("a", "b")] and "cannot tell a and b apart" in str(found)
    assert stats.kstest(found.samples["a"], stats.loguniform(0.5, 2).cdf).statistic < 0.08


def test_separate_modes_and_choices_get_their_weights(known):
    found = calibrate(known, {"n * (c - 0.3) ** 2 + 0 * y": {"value": 1, "std": 0.02}})
    n = np.array([1, 2, 3])
    weights = stats.norm.pdf(0.3 + np.outer([-1, 1], n**-0.5)) / np.sqrt(n)
    assert np.mean(found.samples["c"] > 0.3) == pytest.approx(weights[1].sum() / weights.sum(), abs=0.06)
    shares = np.mean(found.samples["n"][:, None] == n, axis=0)
    assert shares == pytest.approx(weights.sum(axis=0) / weights.sum(), abs=0.06)


def test_data_that_no_input_explains_are_said_to_be_so(known):
    found = calibrate(known, {"y": {"value": 2.5, "std": 0.05}})
    assert not found.explained and str(found).startswith("No input explains")
    assert found.misfit == pytest.approx(10, rel=0.1)


def decay(a, b):
    return {"v": (0.5 + a) * np.exp(-np.multiply.outer(0.3 + 3 * b, TIME)).T}


@pytest.mark.parametrize("count", [3, 16])
def test_the_likelihood_is_a_normal_density_with_the_models_covariance_added(count):
    model, X = given(SQUARE, CURVE, decay, 7).model, np.array([[0.1, 0.95], [0.9, 0.02]])
    measured = {"value": decay(0.5, 0.5)["v"][:count], "std": 0.02, "at": {"time": TIME[:count].tolist()}}
    answer = model.answer(parse_goal({"match": {"v": measured}}))
    draws = answer.quantity.sample(X, 40_000, np.random.default_rng(0))
    for (misfit, log_determinant), residuals in zip(
        losses(answer.describe(X)), draws.swapaxes(0, 1), strict=True
    ):
        mean, covariance = residuals.mean(axis=0), np.eye(count) + np.cov(residuals.T)
        assert misfit == pytest.approx(mean @ np.linalg.solve(covariance, mean), rel=0.05)
        assert log_determinant == pytest.approx(np.linalg.slogdet(covariance)[1], abs=0.1)


def test_runs_gather_on_the_posterior_until_it_is_that_of_the_simulator():
    value = decay(0.6, 0.2)["v"] + np.random.default_rng(0).normal(0, 0.01, len(TIME))
    goal = {"match": {"v": {"value": value, "std": 0.01}}}
    campaign = run(SQUARE, CURVE, decay, goal, 40, 6, stop={"error": 0.2})
    found = calibrate(campaign)
    assert campaign.accurate and campaign.spent < 35 and found.explained
    assert np.median(abs(campaign.runs["a"][10:] - 0.6)) < 0.05
    a, b = (each.ravel() for each in np.meshgrid(np.linspace(0.55, 0.65, 150), np.linspace(0.17, 0.23, 150)))
    weights = np.exp(-np.square((decay(a, b)["v"].T - value) / 0.01).sum(axis=1) / 2)
    for draws, grid in ((found.samples["a"], a), (found.samples["b"], b)):
        deviation = np.sqrt(np.cov(grid, aweights=weights))
        assert draws.mean() == pytest.approx(np.average(grid, weights=weights), abs=0.2 * deviation)
        assert draws.std() == pytest.approx(deviation, rel=0.1)
