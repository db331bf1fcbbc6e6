from typing import ClassVar

import numpy as np
import pytest
from scipy.stats import qmc

from doe_engine import Campaign
from doe_engine.design.calibration import scale
from doe_engine.design.memory import Memory, Miss
from doe_engine.design.stopping import CHECKS, draw_checks
from doe_engine.plugin import SurrogatePlugin
from doe_engine.plugin.compose import Rescaled

SQUARE = {"a": (0, 1), "b": (0, 1)}
TEST = qmc.Halton(2, rng=1).random(2000)


def hill(a, b):
    return np.tanh(10 * (a + b * b - 0.8)) + b


def finished(response, batch=1, **options):
    campaign = Campaign(SQUARE, **{"budget": 150, "surrogate": "stationary"} | options)
    while trials := campaign.ask(batch):
        for trial in trials:
            campaign.tell(trial, response(**trial.inputs))
    return campaign


def true_error(campaign, response, X=TEST):
    truth = response(*X.T)
    return np.sqrt(np.mean((campaign.predict(X).mean - truth) ** 2)) / truth.std()


@pytest.mark.parametrize(("surrogate", "batch"), [("auto", 2), ("stationary", 1), ("stationary", 8)])
def test_a_stop_comes_once_its_error_is_reached_and_checked(surrogate, batch):
    errors, goal = [], 0.03 if surrogate == "auto" else 0.08
    for seed in range(3):
        campaign = finished(hill, batch, stop={"error": goal}, surrogate=surrogate, seed=seed)
        accuracy = campaign.model.accuracy()
        assert campaign.accurate and "check runs" in campaign.reason
        assert accuracy.checks >= CHECKS and accuracy.low < accuracy.estimate < accuracy.high <= goal
        assert len(campaign.runs) < (45 if surrogate == "auto" else 120)
        errors.append(true_error(campaign, hill))
    assert max(errors) < 1.5 * goal


def test_failed_check_runs_prove_nothing_and_are_replaced():
    rng = np.random.default_rng(0)
    campaign = finished(lambda a, b: hill(a, b) if rng.random() > 0.3 else np.nan, 3, stop={"error": 0.15})
    assert campaign.accurate and campaign.model.accuracy().checks >= CHECKS
    assert true_error(campaign, hill) < 1.5 * 0.15


class Deluded(SurrogatePlugin):
    """It claims a thousandth of its uncertainty."""

    name: ClassVar[str] = "deluded"

    def learn(self, data, start, rng):
        return self._catalogue.surrogate("stationary").learn(data, start, rng)

    def fit(self, data, parameters):
        return Rescaled(self._catalogue.surrogate("stationary").fit(data, parameters), 1e-3)


def test_a_model_that_is_wrongly_sure_cannot_stop():
    campaigns = [finished(hill, stop={"error": 0.05}, surrogate=Deluded(), seed=seed) for seed in range(3)]
    assert np.median([true_error(campaign, hill) for campaign in campaigns]) < 1.5 * 0.05


def test_a_noisy_campaign_stops_below_its_noise():
    def plane(a, b):
        return a + np.sin(2 * b)

    rng = np.random.default_rng(0)
    campaign = finished(lambda a, b: plane(a, b) + rng.normal(0, 0.1), 4, stop={"error": 0.12})
    assert campaign.accurate and 0.1 / plane(*TEST.T).std() > 0.2
    assert true_error(campaign, plane) < 1.5 * 0.12


def test_weighted_check_runs_estimate_a_mean_over_the_domain_without_bias():
    fitted, rng = finished(hill, budget=14).model._fit("y"), np.random.default_rng(0)
    draws = [draw_checks([fitted], np.empty((0, 2)), 20, rng) for _ in range(100)]
    X, weights = map(np.concatenate, zip(*draws, strict=True))
    assert weights.max() > 2 * weights.min()
    assert np.mean(weights * (X[:, 0] - 0.5) ** 2) == pytest.approx(1 / 12, rel=0.1)


@pytest.mark.parametrize("true_scale", [0.1, 1, 3, 1000])
def test_the_scale_follows_the_misses_and_leaves_the_noise_alone(true_scale):
    rng = np.random.default_rng(0)

    def learnt(noise):
        squares = rng.chisquare(1, 30) * (true_scale**2 + noise)
        return scale([Miss(squared=squared, variance=1, noise=noise) for squared in squares])

    exact = np.array([learnt(0) for _ in range(100)])
    assert np.median(exact[:, 0]) == pytest.approx(true_scale, rel=0.5)
    assert np.median([learnt(1e4 * max(true_scale, 1) ** 2).estimate for _ in range(100)]) == pytest.approx(
        1, abs=0.05
    )
    assert scale([]).estimate == pytest.approx(1, abs=0.01) and scale([]).high > 1.5


def test_the_memory_of_another_release_is_dropped():
    assert Memory.read({"outputs": {"y": {"tests": [[3.0, 0.1]]}}, "errors": {"y": 0.1}}) == Memory()
