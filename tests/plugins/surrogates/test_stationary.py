import numpy as np
import pytest

from doe_engine import Campaign

X, TEST = np.random.default_rng(0).random((2, 300, 4))
RESPONSES = {
    "the gaussian": lambda X: np.sin(X @ [2, 1, -1, 0.5]) + X[:, 0] * X[:, 3],
    "the separable matern52": lambda X: np.sum(1 / (1 + 30 * (X - 0.6) ** 2), axis=1),
    "the matern52": lambda X: np.linalg.norm(X - 0.4, axis=1) + np.abs(X @ [1, 1, -1, -1]),
}


def fitted(response, runs, **options):
    campaign = Campaign(dict.fromkeys("abcd", (0, 1)), surrogate={"name": "stationary", **options})
    campaign.add(X[:runs], response(X[:runs]))
    return campaign


def error(campaign, response):
    return np.linalg.norm(campaign.predict(TEST).mean - response(TEST))


@pytest.mark.parametrize("runs", [120, 300])
@pytest.mark.parametrize("form", RESPONSES)
def test_the_default_kernel_is_about_the_best_of_the_forms(form, runs):
    response = RESPONSES[form]
    forms = [{"kernel": "gaussian"}, {"kernel": "matern52"}, {"kernel": "matern52", "separable": True}]
    best = min(error(fitted(response, runs, **options), response) for options in forms)
    campaign = fitted(response, runs)
    assert error(campaign, response) < 1.25 * best
    assert form in campaign.explain().summary


def test_a_kernel_that_is_given_is_kept():
    assert "the matern32" in fitted(RESPONSES["the gaussian"], 120, kernel="matern32").explain().summary


def test_the_form_is_chosen_again_as_runs_come():
    response = RESPONSES["the gaussian"]
    campaign = fitted(response, 20)
    campaign.ask()
    assert "the matern52" in campaign.explain().summary
    campaign.add(X[20:120], response(X[20:120]))
    assert "the gaussian" in campaign.explain().summary
