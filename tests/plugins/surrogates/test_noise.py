"""The default on noisy results: its mean, its noise and its intervals, each judged on both sides."""

import numpy as np
import pytest
from scipy.stats import qmc

from doe_engine import Campaign
from doe_engine.plugin.derived import moments

SEEDS = range(3)
LINE, SQUARE = np.linspace(0, 1, 201)[:, None], qmc.Halton(2, rng=9).random(1000)


def fitted(X, results):
    campaign = Campaign({f"x{i}": (0, 1) for i in range(X.shape[1])})
    campaign.add(X, results)
    return campaign


def driven(simulate, budget, batch, seed, **options):
    campaign = Campaign(options.pop("inputs", {"x": (0, 1)}), budget=budget, seed=seed, **options)
    while trials := campaign.ask(batch):
        for trial in trials:
            campaign.tell(trial, simulate(**trial.inputs))
    return campaign


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("seed", SEEDS)
def test_constant_noise_is_covered_and_invents_no_front(seed):
    def response(X):
        return np.sin(6 * X[:, 0]) + X[:, 1]

    rng = np.random.default_rng(seed)
    X = rng.random((40, 2))
    campaign = fitted(X, response(X) + rng.normal(0, 0.2, 40))
    mean, std = campaign.predict(SQUARE)
    miss = mean - response(SQUARE) - rng.normal(0, 0.2, len(SQUARE))
    assert np.mean(np.abs(miss) < 1.96 * std) > 0.8
    assert rms(std) < 1.4 * rms(miss)
    assert not campaign.explain().fronts


@pytest.mark.parametrize("seed", SEEDS)
def test_a_campaign_does_not_fit_its_noise(seed):
    rng = np.random.default_rng(seed)
    campaign = driven(lambda x: np.sin(5 * x) + rng.normal(0, 0.3), 60, 4, seed)
    # Five free parameters would leave 0.3 √(5/60) = 0.087.
    assert rms(campaign.predict(LINE).mean - np.sin(5 * LINE[:, 0])) < 0.15


def test_noise_that_grows_along_an_input_is_followed_and_repeated():
    def deviation(x):
        return 0.015 + 0.325 * x * x

    ratios, repeats = [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        campaign = driven(lambda x, rng=rng: np.sin(5 * x) + rng.normal(0, deviation(x)), 80, 4, seed)
        places = np.array([[0.2], [0.5], [0.9]])
        ratios.append(np.sqrt(moments(campaign.model.posterior(), places)[2]) / deviation(places[:, 0]))
        repeats.append(80 - len(set(campaign.runs["x"])))
    assert np.median(ratios, axis=0) == pytest.approx(1, abs=0.35)
    assert np.median(repeats) >= 5


def test_each_runs_own_noise_weighs_it():
    gains, widths = [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        X, deviations = rng.random((24, 1)), np.resize([0.01, 1.0], 24)
        y = np.sin(5 * X[:, 0]) + rng.normal(0, deviations)
        told, untold = fitted(X, {"y": y, "y_std": deviations}), fitted(X, y)
        errors = [rms(each.predict(LINE).mean - np.sin(5 * LINE[:, 0])) for each in (told, untold)]
        gains.append(errors[1] / errors[0])
        widths.append(told.model.error() * np.sin(5 * LINE).std() / errors[0])
    assert np.median(gains) > 4
    assert 0.5 < np.median(widths) < 2.5


def test_heavy_tails_cost_little_accuracy():
    losses = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        X = rng.random((80, 1))
        y = np.sin(5 * X[:, 0]) + rng.normal(0, 0.05, 80)
        tails = (np.arange(80) < 5) * rng.choice([-1, 1], 80) * rng.uniform(0.5, 3, 80)
        clean, heavy = (rms(fitted(X, z).predict(LINE).mean - np.sin(5 * LINE[:, 0])) for z in (y, y + tails))
        losses.append(heavy / clean)
    assert np.median(losses) < 1.4


def test_intervals_are_honest_on_runs_that_lie_on_a_curve():
    def along(t):
        return np.column_stack([t, t * t, 1 - np.sqrt(t)]), np.sin(4 * t) + t * t

    widths = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        (X, y), (new, truth) = along(rng.random(40)), along(rng.random(500))
        mean, std = fitted(X, y + rng.normal(0, 0.03, 40)).predict(new)
        widths.append(rms(std) / rms(mean - truth - rng.normal(0, 0.03, 500)))
    assert 0.75 < np.median(widths) < 1.3


def test_a_noisy_grid_is_run_again_and_an_exact_one_is_not():
    rng, grid = np.random.default_rng(0), {"n": {"low": 1, "high": 20, "type": "integer"}}
    options = {"inputs": grid, "surrogate": "stationary"}
    assert len(driven(lambda n: n / 5 + rng.normal(0, 0.5), 40, 1, 0, **options).runs) == 40
    assert len(driven(lambda n: np.sin(n / 5), 40, 1, 0, **options).runs) == 20


def test_a_mistyped_result_is_named():
    X = qmc.Halton(2, rng=0).random(30)
    y = 0.2 + 0.3 * np.sin(3 * X[:, 0]) * X[:, 1]
    assert not fitted(X, y).explain().suspects
    campaign = fitted(X, y * np.where(np.arange(30) == 11, 10, 1))
    (suspect,) = campaign.explain().suspects
    assert (suspect.id, suspect.predicted) == (11, pytest.approx(y[11], rel=0.02))
    assert "Run 11 gave" in str(campaign.explain())


@pytest.mark.parametrize("surrogate", ["auto", "stationary"])
def test_the_gradient_of_a_nearly_exact_model_is_never_certain(surrogate):
    campaign, X = Campaign({"x": (0, 1)}, surrogate=surrogate), np.linspace(0, 1, 10)[:, None]
    campaign.add(X, np.sin(5 * X[:, 0]))
    mean, std = campaign.gradient(LINE)
    assert std.min() > 0
    assert np.mean(np.abs(mean - 5 * np.cos(5 * LINE)) < 3 * std) > 0.8


@pytest.mark.parametrize("size", [1e-80, 1e90])
def test_tiny_and_huge_results_are_learnt(size):
    X = qmc.Halton(1, rng=0).random(12)
    campaign = fitted(X, size * (2 + np.sin(5 * X[:, 0])))
    mean, std = campaign.predict(LINE)
    assert mean / size == pytest.approx(2 + np.sin(5 * LINE[:, 0]), abs=0.02)
    assert 0 < std.max() / size < 0.1
    assert campaign.ask()
