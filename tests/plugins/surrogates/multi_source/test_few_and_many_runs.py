"""What cheap sources must give with very few target runs and very many, and what the report says of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from doe_engine.gp import posterior as conditioning
from doe_engine.plugin import Runs
from doe_engine.plugin.derived import findings, jumps, predict
from doe_engine.plugin.registry import Registry
from tests.plugins.surrogates.multi_source.responses import POINTS, error, lower, miss, runs, target, upper

NAMES = ["gated", "cokriging", "mixture"]
LINE = np.linspace(0, 1, 101)[:, None]


@pytest.mark.parametrize("seed", range(3))
def test_what_a_cheap_run_showed_at_a_point_is_used_there_however_rough(fit, seed):
    def rough(X):
        a, b = X.T
        return a + 0.5 * np.sin(300 * a * b + 100 * b)

    X, y = runs(rough, 40, seed)
    posterior = fit("gated", [(X[:15], y[:15]), (X, y)], model=None)
    assert error(posterior.at(X[15:]).mean, y[15:]) < 0.01
    mean, variance = predict(posterior, POINTS)
    assert 0.5 < np.sqrt(variance.mean() / np.mean((mean - rough(POINTS)) ** 2)) < 2


def test_the_noise_of_a_cheap_run_is_not_passed_on_at_its_point(fit):
    X, y = runs(target, 120, 0)
    noisy = y + 0.3 * np.random.default_rng(0).standard_normal(120)
    missed = fit("gated", [(X[:20], y[:20]), (X, noisy)]).at(X[20:]).mean - y[20:]
    assert missed.std() < 0.2


@pytest.mark.parametrize("name", NAMES)
def test_two_target_runs_that_barely_differ_leave_wide_intervals(fit, name):
    def wave(X):
        return (1 + X[:, 0]) * np.sin(9 * X[:, 0])

    X, cheap = np.array([[0.2], [0.8]]), np.linspace(0, 1, 50)[:, None]
    data = [(X, wave(X)), (cheap, 0.6 * wave(cheap) + 0.8 * cheap[:, 0] - 0.3)]
    mean, variance = predict(fit(name, data), LINE)
    assert np.mean(abs(mean - wave(LINE)) <= 1.96 * np.sqrt(variance)) > 0.9
    assert np.sqrt(variance.mean()) < 5 * wave(LINE).std()


def plain_cokriging(X, y, cheap):
    """With the cheap source known: ρ and β by generalised least squares, and a fixed smooth discrepancy."""
    K, H = np.exp(-np.square(X - X.T)), np.column_stack([np.ones(len(X)), cheap(X)])
    coefficients = np.linalg.solve(H.T @ np.linalg.solve(K, H), H.T @ np.linalg.solve(K, y))
    left = np.linalg.solve(K, y - H @ coefficients)
    return coefficients[0] + coefficients[1] * cheap(LINE) + np.exp(-np.square(LINE - X.T)) @ left


def test_three_target_runs_that_agree_closely_with_a_source_do_as_well_as_plain_cokriging(fit):
    X, many, scores = np.array([[0.1], [0.5], [0.9]]), np.linspace(0, 1, 50)[:, None], []
    for phase in np.linspace(0, 3, 10):

        def cheap(X, phase=phase):
            return np.sin(7 * X[:, 0] + phase) + X[:, 0]

        def fine(X, phase=phase):
            return 1.02 * cheap(X) + 0.02 * np.cos(3 * X[:, 0] + 2 * phase)

        mean, variance = predict(fit("gated", [(X, fine(X)), (many, cheap(many))]), LINE)
        missed, plain = error(mean, fine(LINE)), error(plain_cokriging(X, fine(X), cheap), fine(LINE))
        cover = np.mean(abs(mean - fine(LINE)) <= 1.96 * np.sqrt(variance))
        scores.append((missed / plain, np.sqrt(variance.mean()) / fine(LINE).std() / missed, cover))
    ratio, width, cover = np.median(scores, axis=0)
    assert ratio < 1.1 and width < 4 and cover > 0.9


@pytest.mark.parametrize("name", NAMES)
def test_a_source_still_helps_where_the_target_has_too_many_runs_for_exact_kriging(fit, name, monkeypatch):
    def ripples(X):
        return np.sin(25 * X[:, 0]) * np.cos(20 * X[:, 1])

    def fine(X):
        return ripples(X) + X[:, 0] ** 2

    monkeypatch.setattr(conditioning, "MOST_EXACT", 80)
    data = [runs(fine, 100, 0), runs(ripples, 500, 1)]
    assert miss(fit(name, data, model="stationary"), fine) < miss(fit(name, data[:1]), fine) / 3


@pytest.mark.parametrize("name", ["gated", "cokriging"])
def test_the_share_of_a_source_is_the_squared_error_that_it_saved(fit, name):
    def detail(X):
        return 0.1 * np.sin(14 * X[:, 0]) * np.cos(9 * X[:, 1])

    def fine(X):
        return 3 * X[:, 0] + np.exp(X[:, 1]) + detail(X)

    data = [runs(fine, 14, 0), runs(detail, 80, 0)]
    posterior = fit(name, data)
    saved = 1 - (miss(posterior, fine) / miss(fit(name, data[:1]), fine)) ** 2
    assert saved > 1 - 1 / 6**2
    assert findings(posterior).contributions[1] == pytest.approx(saved, abs=0.1)


@pytest.mark.parametrize("name", NAMES)
def test_a_jump_that_a_cheap_source_shows_is_the_targets_too(fit, name):
    def step(X):
        return (X[:, 0] > 0.43) + 0.3 * np.sin(4 * X[:, 0])

    designs = (
        [runs(lambda X: 1.1 * step(X), 6, seed, dim=1), runs(step, 40, seed, dim=1)] for seed in range(5)
    )
    found = [jumps(fit(name, data, model=None)) for data in designs]
    assert sum(map(bool, found)) >= 4
    assert all(abs(level(np.array([[0.43]]))) < 0.03 for levels in found for level in levels)


def test_the_literal_mixture_has_plain_kriging_of_each_source(learn):
    data = [runs(target, 10, 0), runs(lower, 20, 0), runs(upper, 20, 0)]
    literal, kriging = (
        learn("mixture", data, literal=True, model=model)[2] for model in (None, "stationary")
    )
    assert literal == kriging and set(literal["sources"]) == {"1", "2"}


@pytest.mark.parametrize("name", NAMES)
def test_every_source_has_the_noise_that_its_runs_report(name):
    rng, data = np.random.default_rng(0), []
    for count, deviation in (12, 0.02), (60, 0.1):
        X, y = runs(lambda X: np.sin(6 * X[:, 0]), count, count, dim=1)
        data.append(Runs(X, y + deviation * rng.standard_normal(count), np.full(count, deviation**2)))
    data[0].y[3] += 3
    data[0].noise[3] = 9
    surrogate = Registry().surrogate(name)
    posterior = surrogate.fit(data, surrogate.learn(data, None, rng))
    assert error(posterior.at(LINE).mean, np.sin(6 * LINE[:, 0])) < 0.05
    assert_allclose(np.median(posterior.at(LINE).noise), 0.02**2, rtol=0.5)
