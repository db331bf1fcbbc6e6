"""Data of the kinds that break Gaussian-process tools, under the default surrogate and the simplest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import qmc

from doe_engine import Campaign, DoeError

both = pytest.mark.parametrize("surrogate", ["auto", "stationary"])


def fitted(X, y, **options):
    campaign = Campaign({f"x{i}": (0, 1) for i in range(np.shape(X)[1])}, **options)
    campaign.add(X, y)
    return campaign


def spread(count, dim, seed=0):
    return qmc.Halton(dim, rng=seed).random(count)


def grid(side):
    return np.stack(np.meshgrid(*[np.linspace(0, 1, side)] * 2), axis=-1).reshape(-1, 2)


def error(campaign, function, dim, **output):
    X = spread(500, dim, 9)
    return np.sqrt(np.mean((campaign.predict(X, **output).mean - function(X)) ** 2)) / function(X).std()


@both
def test_runs_that_disagree_at_one_place_are_noise(surrogate):
    campaign = fitted([[0], [0.5], [0.5], [1]], [0, 1, 1.2, 0], surrogate=surrogate)
    prediction = campaign.predict([[0.5]])
    assert len(campaign.runs) == 4
    assert 0.9 < prediction.mean[0] < 1.2
    assert prediction.std[0] > 0.05


@both
def test_a_dense_grid_with_two_points_almost_the_same(surrogate):
    def bowl(X):
        return X[:, 0] + X[:, 1] ** 2

    X = np.vstack([grid(28), [[0.31, 0.52], [0.31 + 1e-12, 0.52]]])
    assert error(fitted(X, bowl(X), surrogate=surrogate), bowl, 2) < 1e-4


@both
def test_the_error_falls_as_a_grid_is_refined(surrogate):
    def waves(X):
        return np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])

    errors = [error(fitted(grid(n), waves(grid(n)), surrogate=surrogate), waves, 2) for n in (4, 8, 16)]
    assert errors[0] > errors[1] > errors[2]


@pytest.mark.parametrize("criterion", ["auto", "imse", "variance", "gradient_variance"])
def test_an_exact_fit_can_be_scored_at_its_own_points(criterion):
    X = spread(12, 2)
    table = np.vstack([X, [[0.5, 0.5]]])
    campaign = fitted(
        X, X.sum(axis=1), criterion=criterion, candidates={"x0": table[:, 0], "x1": table[:, 1]}
    )
    assert (campaign.predict(X).std >= 0).all()
    assert [trial.inputs for trial in campaign.ask(2)] == [{"x0": 0.5, "x1": 0.5}]


@pytest.mark.parametrize("surrogate", ["auto", "stationary", "warped"])
def test_units_change_nothing(surrogate):
    X, new = spread(40, 2), spread(100, 2, 1)
    y = np.tanh(12 * (X @ [1, 0.5] - 0.7))
    low, span = np.array([2e11, 1e-7]), np.array([1e10, 3e-7])
    real = Campaign({f"x{i}": (low[i], low[i] + span[i]) for i in range(2)}, surrogate=surrogate)
    real.add(low + span * X, 1e6 + 300 * y)
    expected = fitted(X, y, surrogate=surrogate).predict(new).mean
    assert_allclose((real.predict(low + span * new).mean - 1e6) / 300, expected, atol=2e-3)


@both
def test_a_constant_one_run_and_no_run(surrogate):
    assert_allclose(
        fitted(spread(9, 2), np.full(9, 7.5), surrogate=surrogate).predict(spread(5, 2, 1)).mean, 7.5
    )
    assert fitted([[0.2, 0.2]], [3.0], surrogate=surrogate).predict([[0.9, 0.9]]).std[0] > 1.5
    with pytest.raises(DoeError, match="no result"):
        Campaign({"x": (0, 1)}, surrogate=surrogate).predict([[0.5]])


@both
def test_three_inputs_that_matter_are_found_among_thirty(surrogate):
    def few(X):
        return np.sin(4 * X[:, 3]) + 2 * X[:, 11] * X[:, 27] ** 2

    X = np.random.default_rng(0).random((90, 30))
    campaign = fitted(X, few(X), surrogate=surrogate)
    influence = np.abs(campaign.gradient(X[:20]).mean).mean(axis=0)
    assert set(np.flatnonzero(influence > 0.02 * influence.max())) == {3, 11, 27}
    assert error(campaign, few, 30) < 0.05


@both
def test_jitter_is_estimated_and_intervals_stay_honest(surrogate):
    rng, X = np.random.default_rng(0), spread(560, 2)
    y = (2 + np.sin(4 * X[:, 0]) * X[:, 1]) * (1 + 0.01 * rng.standard_normal(560))
    prediction = fitted(X[:60], y[:60], surrogate=surrogate).predict(X[60:])
    miss = prediction.mean - y[60:]
    assert np.mean(np.abs(miss) < 1.96 * prediction.std) > 0.85
    assert prediction.std.mean() < 2 * miss.std() < 0.06


def test_one_design_serves_outputs_of_any_scale():
    campaign = Campaign({"x": (0, 1)}, ["slow", "quick"], budget=30)
    while trials := campaign.ask():
        x = trials[0].inputs["x"]
        campaign.tell(trials[0], {"slow": x, "quick": 1e6 * np.sin(30 * x)})
    assert error(campaign, lambda X: X[:, 0], 1, output="slow") < 1e-3
    assert error(campaign, lambda X: 1e6 * np.sin(30 * X[:, 0]), 1, output="quick") < 1e-2


def test_a_mistyped_result_is_named_where_the_runs_crowd_around_an_optimum():
    def decibels(a, b):
        return -20 * np.log10(np.hypot(1 - 1.6 * 25**a * 6**b, 2.5 * 5**a))

    named = []
    for seed in range(6):
        near = 0.5 + np.geomspace(1e-4, 0.1, 10)[:, None] * np.random.default_rng(seed).normal(size=(10, 2))
        X = np.vstack([spread(9, 2, seed), near])
        campaign = fitted(X, decibels(*X.T), seed=seed)
        campaign.tell(trial := campaign.ask()[0], decibels(*trial.inputs.values()))
        campaign.add([[0.68, 0.39]], [decibels(0.68, 0.39) / 10])
        named.append([suspect.id for suspect in campaign.model.suspects()] == [20])
    assert all(named)


@pytest.mark.parametrize("wild", [30, -1e6])
def test_one_wild_result_does_no_harm_far_from_it(wild):
    def calm(X):
        return np.sin(3 * X[:, 0]) + X[:, 1] ** 2

    X, new = spread(40, 2), spread(300, 2, 1)
    far = new[np.linalg.norm(new - X[7], axis=1) > 0.25]
    prediction = fitted(X, calm(X) + wild * (np.arange(40) == 7)).predict(far)
    assert np.abs(prediction.mean - calm(far)).max() < 0.02
