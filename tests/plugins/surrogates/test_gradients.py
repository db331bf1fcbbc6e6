"""Reported derivatives in the default model, judged over several designs."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import qmc

from doe_engine import Campaign
from doe_engine.design.fitting import NEGLIGIBLE

SPAN = np.array([200.0, 0.01])
TEST = qmc.Halton(2, rng=9).random(500)
QUICK = {"name": "fronts", "searches": 2}


def response(X):
    return np.tanh(6 * (X[:, 0] + 0.5 * X[:, 1] - 0.7)) + np.sin(3 * X[:, 1]) + 3


def derivatives(X):
    return np.transpose([(response(X + h) - response(X - h)) / 2e-6 for h in 1e-6 * np.eye(2)]) / SPAN


def fitted(seed, factors, surrogate=QUICK, scale="linear"):
    X = qmc.Halton(2, rng=seed).random(14)
    given = derivatives(X) * factors
    outputs = {"y": {"gradient": True, "scale": scale}}
    campaign = Campaign({"a": (0, SPAN[0]), "b": (0, SPAN[1])}, outputs, surrogate=surrogate)
    campaign.add(X * SPAN, {"y": response(X), "dy/da": given[:, 0], "dy/db": given[:, 1]})
    return campaign


def error(campaign):
    return np.sqrt(np.mean((campaign.predict(TEST * SPAN).mean - response(TEST)) ** 2))


@cache
def without_gradients(seed):
    return error(fitted(seed, np.nan, "stationary"))


@pytest.mark.parametrize(
    ("factors", "options", "gain"),
    [
        (1, {}, 5),
        (1, {"surrogate": "stationary", "scale": "log"}, 2),
        (np.array([1, np.nan]), {}, 2),
        (1 + 0.1 * np.random.default_rng(0).standard_normal((14, 2)), {}, 2),
    ],
    ids=["exact", "log", "partial", "rough"],
)
def test_derivatives_lower_the_error_and_intervals_stay_honest(factors, options, gain):
    campaigns = [fitted(seed, factors, **options) for seed in range(3)]
    errors = np.array(list(map(error, campaigns)))
    assert np.median([without_gradients(seed) for seed in range(3)] / errors) > gain
    widths = [np.sqrt(np.mean(campaign.predict(TEST * SPAN).std ** 2)) for campaign in campaigns]
    assert np.median(widths / errors) > 0.4
    assert np.median(widths / errors.clip(min=NEGLIGIBLE * response(TEST).std())) < 3
    assert not any(campaign.explain().contradicted for campaign in campaigns)


@pytest.mark.parametrize("factor", [-1, 1000, 57.3, 0.001])
def test_a_derivative_with_a_wrong_sign_or_unit_is_named_and_does_no_harm(factor):
    campaigns = [fitted(seed, np.array([factor, 1]), "stationary") for seed in range(5)]
    assert [campaign.explain().contradicted for campaign in campaigns].count(("a",)) >= 4
    assert (
        np.median([error(campaign) / without_gradients(seed) for seed, campaign in enumerate(campaigns)])
        < 1.1
    )


def test_the_default_says_which_derivative_to_check():
    assert "dy/db contradicts the results" in str(fitted(0, np.array([1, -1])).explain())
