from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from doe_engine.plugin import Runs
from doe_engine.plugin.derived import findings, predict
from doe_plugins.surrogates.gated import pool as pooling
from doe_plugins.surrogates.gated.pool import Pool, Pooled
from doe_plugins.surrogates.gated.regimes import Regimes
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


@pytest.fixture
def small_pool():
    data = [Runs(*runs(f, count, seed)) for f, count, seed in [(target, 6, 0), (lower, 12, 0), (upper, 9, 1)]]
    pool = Pool(data, [0, 1, 2], [1.0, 1.0, -2.0])
    process = pool.process("matern52")
    return pool, process, process.start + 0.3 * np.random.default_rng(0).standard_normal(len(process.prior))


def test_the_pooled_derivatives_agree_with_differences(small_pool):
    (pool, process, theta), rng = small_pool, np.random.default_rng(1)
    X, alpha = pool.stacked(None, 99)
    gram, steps = process.gram(theta, X), 1e-5 * np.eye(len(theta))
    slopes = np.array([(process.gram(theta + h, X).K - process.gram(theta - h, X).K) / 2e-5 for h in steps])
    W = np.cov(rng.standard_normal((len(X), 5)))
    assert_allclose(gram.push(alpha), (slopes @ alpha).T, atol=1e-6)
    assert_allclose(gram.pull(W), np.sum(slopes * W, axis=(1, 2)), atol=1e-6)


def test_the_pooled_kernel_predicts_with_the_covariance_that_it_fits(small_pool):
    pool, process, theta = small_pool
    X, kernel = pool.stacked(None, 99)[0], process.kernel
    embedded = kernel.embed(theta[:-1], X)
    noise = np.append(0, np.exp(theta[kernel.noises_at]))[X[:, -1].astype(int)]
    assert_allclose(
        kernel.cross(embedded, embedded) + np.diag(noise), kernel.gram(theta[:-1], X).K, atol=1e-10
    )
    assert_allclose(kernel.diagonal(embedded), kernel.cross(embedded, embedded).diagonal())


def test_leaving_a_run_out_also_leaves_out_the_cheap_run_at_its_place(small_pool):
    pool, _, theta = small_pool
    learnt = {"profile": "matern52", "theta": theta}
    pooled, (X, y) = Pooled(pool, learnt), pool.data[0]
    # With no room to move, θ has no leverage.
    pooled.kriging.process.prior.spread[:] = 0
    for run, residual in enumerate(pooled.leave_one_out()[0]):
        rest = [Runs(*(np.delete(part, run, axis=0) for part in nested)) for nested in pool.data[:2]]
        refit = Pooled(Pool([*rest, pool.data[2]], pool.sources, pool.expected), learnt)
        assert residual == pytest.approx(y[run] - refit.at(X[[run]]).mean[0], abs=1e-6)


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
    assert learnt["regimes"]["phi"][-1] < 0
    assert miss(surrogate.fit(data, learnt), lowest) < 0.06


def test_the_regimes_derivatives_agree_with_differences():
    rng = np.random.default_rng(0)
    beliefs = [SimpleNamespace(mean=rng.normal(size=5), variance=rng.random(5) / 50) for _ in range(3)]
    phi = rng.normal(size=10) / 8
    regimes = Regimes({"unit": 1, "slopes": [1, -2, 0.5], "offsets": [0, 0.3, -1], "phi": phi})
    ups, downs = (
        [regimes.blend(phi + h, POINTS[:5], beliefs)[1] for h in s * np.eye(10)] for s in (1e-6, -1e-6)
    )
    assert_allclose(regimes.blend(phi, POINTS[:5], beliefs)[2].T, np.subtract(ups, downs) / 2e-6, atol=1e-6)


def test_a_front_that_a_cheap_source_reveals_is_reported_for_the_target(fit):
    def cliff(X):
        return np.tanh(40 * (X[:, 0] - 0.3 - 0.4 * X[:, 1])) + X[:, 1] ** 2

    def shifted(X):
        return 0.8 * cliff(X) + 0.3 * X[:, 1]

    gated = fit("gated", [runs(cliff, 8, 0), runs(shifted, 70, 1)], model="fronts")
    assert miss(gated, cliff) < 0.05
    assert abs(findings(gated).fronts[0].level(np.array([[0.38, 0.2], [0.62, 0.8]]))).max() < 1


def test_a_source_is_learnt_again_only_when_its_runs_have_grown(learn):
    *_, first = learn("gated", [runs(target, 8, 0), runs(lower, 20, 1), runs(upper, 20, 2)])
    *_, second = learn("gated", [runs(target, 9, 0), runs(lower, 21, 1), runs(upper, 110, 2)], first)
    assert [second["sources"][j]["runs"] for j in "012"] == [9, 20, 110]


def test_the_pool_asks_for_no_more_runs_than_it_can_take_in(small_pool, monkeypatch):
    pool, _, theta = small_pool
    monkeypatch.setattr(pooling, "MOST_RUNS", 19)
    pooled = Pooled(pool, {"profile": "matern52", "theta": theta})
    assert np.bincount(pooled.kriging.X[:, -1].astype(int)).tolist() == [6, 10, 9]
    assert pooled.open == [0, 2]
