from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from doe_engine.plugin import Runs
from doe_engine.plugin.derived import findings, predict
from doe_plugins.surrogates.gated.joint import Joint
from doe_plugins.surrogates.sources.models import SourceModel
from doe_plugins.surrogates.sources.regression import Regression
from doe_plugins.surrogates.stationary import Stationary
from tests.plugins.surrogates.multi_source.responses import (
    POINTS,
    lower,
    miss,
    runs,
    target,
    unrelated,
    upper,
)

REGIONAL = [runs(target, 14, 0), runs(lower, 90, 1), runs(upper, 90, 2)]


@pytest.fixture(scope="module")
def gated(fit):
    return fit("gated", REGIONAL)


@pytest.fixture(params=["joint", "regression"])
def process(request, fit):
    """With its points, and some θ."""
    data = [Runs(*runs(f, count, seed)) for f, count, seed in [(target, 6, 0), (lower, 12, 0), (upper, 9, 1)]]
    if request.param == "joint":
        joint = Joint(data, [0, 1, 2], [0.0, 1.0, 0.5], [1.0, 1.0, -2.0])
        process, X = joint.process("matern52"), joint.runs.X
    else:
        models = {j: SourceModel(data[j], partial(fit, "gated", [data[j]])) for j in (1, 2)}
        regression = Regression(data[0], models, ("matern52",), nonlinear=True)
        features = regression.fit(regression.learn(np.random.default_rng(0))).features
        process, X = features.processes["matern52"], features.points
    return process, X, process.start + 0.3 * np.random.default_rng(0).standard_normal(len(process.prior))


def test_the_derivatives_agree_with_differences(process):
    (process, X, theta), rng = process, np.random.default_rng(1)
    gram, steps = process.gram(theta, X), 1e-5 * np.eye(len(theta))
    slopes = np.array([(process.gram(theta + h, X).K - process.gram(theta - h, X).K) / 2e-5 for h in steps])
    W, alpha = np.cov(rng.standard_normal((len(X), 5))), rng.standard_normal(len(X))
    assert_allclose(gram.jvp(alpha), (slopes @ alpha).T, atol=1e-6)
    assert_allclose(gram.vjp(W), np.sum(slopes * W, axis=(1, 2)), atol=1e-6)


def test_a_kernel_predicts_with_the_covariance_that_it_fits_in_any_order_of_the_runs(process):
    process, X, theta = process
    kernel, theta, order = process.kernel, process.split(theta)[0], np.argsort(X[:, 0])
    embedded, K = kernel.embed(theta, X[order]), kernel.gram(theta, X).K
    assert_allclose(kernel.cross(embedded, kernel.embed(theta, X)), K[order], atol=1e-10)
    assert_allclose(kernel.gram(theta, X[order], X).K, K[order], atol=1e-10)
    assert_allclose(kernel.diagonal(embedded), K.diagonal()[order])


def test_regional_sources_give_a_large_gain_with_honest_intervals(fit, gated):
    assert miss(gated) < miss(fit("gated", REGIONAL[:1])) / 20
    mean, variance = predict(gated, POINTS)
    assert np.mean(abs(mean - target(POINTS)) < 1.96 * np.sqrt(variance)) > 0.85


def test_each_source_is_trusted_in_its_own_region(gated):
    told = findings(gated)
    trust = told.trust(POINTS)
    assert trust[POINTS[:, 1] < 0.25, 1].mean() > 0.9
    assert trust[POINTS[:, 1] > 0.75, 2].mean() > 0.9
    assert sum(told.contributions) == pytest.approx(1)
    assert min(told.contributions[1:]) > 0.25


def test_a_source_may_hold_in_a_disconnected_region(fit):
    def sides(X):
        return target(X) + 3 * expit(40 * (0.15 - abs(X[:, 0] - 0.5))) * (1 + X[:, 1])

    def middle(X):
        return target(X) - 3 * expit(40 * (abs(X[:, 0] - 0.5) - 0.35)) * (2 - X[:, 1])

    gated = fit("gated", [runs(target, 16, 0), runs(sides, 100, 1), runs(middle, 100, 2)])
    trust = findings(gated).trust(np.array([[0.05, 0.5], [0.5, 0.5], [0.95, 0.5]]))
    assert miss(gated) < 0.03
    assert trust.argmax(axis=1).tolist() == [1, 2, 1]


def test_an_unrelated_source_does_no_harm_and_gets_no_credit(fit):
    data = [runs(target, 30, 0), runs(unrelated, 60, 1)]
    gated = fit("gated", data)
    assert miss(gated) < 1.3 * miss(fit("gated", data[:1]))
    assert findings(gated).contributions[1] < 0.15


def test_sources_that_each_give_a_part_are_added_up(fit):
    def rest(X):
        return target(X) - unrelated(X)

    assert miss(fit("gated", [runs(target, 10, 0), runs(unrelated, 70, 1), runs(rest, 90, 2)])) < 0.03


def crossing_formulas():
    def rising(X):
        return 4 * X[:, 0] + np.sin(7 * X[:, 1])

    def falling(X):
        return 4 - 4 * X[:, 0] + np.cos(5 * X[:, 1])

    def lowest(X):
        return -np.logaddexp(-4 * rising(X), -4 * falling(X)) / 4

    return lowest, [runs(lowest, 14, 0), runs(rising, 50, 1), runs(falling, 50, 2)]


def test_formulas_for_two_limits_hand_over_where_they_cross(learn):
    lowest, data = crossing_formulas()
    surrogate, data, learnt = learn("gated", data)
    assert miss(surrogate.fit(data, learnt), lowest) < 0.06


def test_a_front_that_a_cheap_source_reveals_is_reported_for_the_target(fit):
    def cliff(X):
        return np.tanh(40 * (X[:, 0] - 0.3 - 0.4 * X[:, 1])) + X[:, 1] ** 2

    def shifted(X):
        return 0.8 * cliff(X) + 0.3 * X[:, 1]

    gated = fit("gated", [runs(cliff, 8, 0), runs(shifted, 70, 1)], model=None)
    assert miss(gated, cliff) < 0.05
    assert abs(findings(gated).fronts[0].level(np.array([[0.38, 0.2], [0.62, 0.8]]))).max() < 1


def test_a_source_is_learnt_again_only_when_its_runs_have_grown(learn):
    *_, first = learn("gated", [runs(target, 8, 0), runs(lower, 20, 1), runs(upper, 20, 2)])
    *_, second = learn("gated", [runs(target, 9, 0), runs(lower, 21, 1), runs(upper, 110, 2)], first)
    assert [second["sources"][j]["runs"] for j in "012"] == [9, 20, 110]


def test_a_source_is_learnt_again_when_a_new_run_contradicts_its_model(learn):
    *_, first = learn("gated", [runs(target, 4, 0), runs(lower, 60, 1)])
    X, y = runs(lower, 61, 1)
    *_, second = learn("gated", [runs(target, 4, 0), (X, y + 50 * np.eye(61)[-1])], first)
    assert second["sources"]["1"]["runs"] == 61


def test_an_unchanged_source_is_not_conditioned_again(learn, monkeypatch):
    surrogate, data, learnt = learn("gated", [runs(target, 8, 0), runs(lower, 20, 1)])
    sizes, original = [], Stationary.fit
    monkeypatch.setattr(
        Stationary, "fit", lambda *given: sizes.append(len(given[1][0].y)) or original(*given)
    )
    findings(surrogate.fit([Runs(*runs(target, 9, 0)), data[1]], learnt))
    findings(surrogate.fit([Runs(*runs(target, 9, 0)), Runs(*runs(lower, 21, 1))], learnt))
    assert sizes == [9, 21]


def test_a_source_whose_runs_never_vary_an_input_holds_for_all_its_values(fit):
    def fine(X):
        return np.sin(20 * X[:, 0]) + X[:, 1]

    X = runs(fine, 30, 1)[0] * [1, 0] + [0, 0.5]
    assert miss(fit("gated", [runs(fine, 8, 0), (X, fine(X))]), fine) < 0.01
