"""The probability of an event, and an output's distribution."""

import numpy as np
import pytest
from scipy import stats

from doe_engine import DoeError
from doe_engine.analysis import event_probability, propagate
from tests.goals.studies import NORMAL, SQUARE, given, run

PLANE = dict.fromkeys("ab", NORMAL)


@pytest.fixture(scope="module")
def known():
    """Events of the inputs, with `0 * y` beside them, test the sampling alone."""
    inputs = dict.fromkeys("abcd", NORMAL) | {"u": (0, 1), "kind": {"choices": ["p", "q", "r"]}}
    return given(inputs, ["y"], lambda a, **_: a, 20).model


@pytest.mark.parametrize(
    ("event", "exact"),
    [
        ("a + b + c + d + 0 * y > 9.5", stats.norm.sf(4.75)),
        ("abs(a) + 0 * y > 4.5 or b < -4.5", 3 * stats.norm.sf(4.5)),
        ("a**2 + b**2 + 0 * y > 20", np.exp(-10)),
        ("kind == 'q' and a + 0 * y > 3 and u < 0.01", stats.norm.sf(3) / 300),
        ("a + 0 * y < 1", stats.norm.cdf(1)),
    ],
)
def test_sampling_gives_exact_probabilities_down_to_one_in_a_million(known, event, exact):
    found = event_probability(known, event)
    assert found.estimate == pytest.approx(exact, rel=0.03)
    assert abs(found.estimate - exact) <= found.high - found.low < 0.1 * exact


def test_an_impossible_event_has_no_probability(known):
    assert "as good as none" in str(event_probability(known, "u + 0 * y > 2"))


def test_constraints_and_candidates_restrict_the_distribution():
    halved = given(SQUARE, ["y"], lambda a, b: a, constraints=["a + b <= 1"])
    assert event_probability(halved, "y > 0.9").estimate == pytest.approx(0.01, rel=0.03)
    table = dict(zip("ab", np.random.default_rng(0).random((2, 500)), strict=True))
    listed = given(SQUARE, ["y"], lambda a, b: a, candidates=table)
    assert event_probability(listed, "y > 0.9").estimate == pytest.approx(
        np.mean(table["a"] > 0.9), abs=0.003
    )


def test_the_interval_is_that_of_the_probabilities_of_whole_draws():
    model = given(SQUARE, ["y"], lambda a, b: np.sin(6 * a) + np.cos(5 * a * b), 10).model
    X = stats.qmc.Sobol(2, rng=0).random(1024)
    shares = np.mean(model.cautious("y").sample(X, 2000, np.random.default_rng(0)) > 1.2, axis=(1, 2))
    found, expected = event_probability(model, "y > 1.2"), np.quantile(shares, [0.5, 0.025, 0.975])
    assert [found.estimate, found.low, found.high] == pytest.approx(expected, abs=0.15 * np.ptp(expected))


def bent(a, b):
    return np.exp((a + 0.1 * b**2) / 3)


@pytest.mark.parametrize(("seed", "batch"), [(0, 4), (1, 6)])
def test_a_rare_event_is_learnt_until_the_stop_is_met(seed, batch):
    b = np.linspace(-6, 6, 2001)
    exact = np.trapezoid(stats.norm.pdf(b) * stats.norm.sf(3 * np.log(5) - 0.1 * b**2), b)
    campaign = run(PLANE, ["y"], bent, {"probability": "y > 5"}, 60, batch, seed=seed, stop={"error": 0.1})
    found = event_probability(campaign)
    assert campaign.accurate and campaign.spent < 50 and campaign.model.accuracy("y").checks >= 6
    assert found.low < exact < found.high and found.error <= 0.1
    assert found.typical["a"] > 3


def test_a_lognormal_output_has_its_moments_and_quantiles():
    found = propagate(given(PLANE, {"y": {"scale": "log"}}, lambda a, b: np.exp(0.3 * a + 0.4 * b)))
    law = stats.lognorm(0.5)
    for (estimate, low, high), exact in zip(
        (found.mean, found.std, found.quantile(0.99)), (law.mean(), law.std(), law.ppf(0.99)), strict=True
    ):
        assert (
            estimate == pytest.approx(exact, rel=0.02) and abs(estimate - exact) <= high - low < 0.08 * exact
        )
    with pytest.raises(DoeError, match="event_probability"):
        found.quantile(1e-6)


def test_few_runs_leave_a_mean_as_uncertain_as_it_is():
    scores = []
    for seed in range(8):
        campaign = given(SQUARE, ["y"], lambda a, b: np.sin(5 * a) * np.exp(b), 10, seed=seed)
        estimate, low, high = propagate(campaign).mean
        scores.append(abs(estimate - (1 - np.cos(5)) / 5 * (np.e - 1)) / (high - low) * 2)
    assert sum(score < 1 for score in scores) >= 7 and np.mean(scores) > 0.1


def test_a_curve_is_propagated_entry_by_entry():
    time = np.linspace(1, 2, 5)
    outputs = {"v": {"axes": {"time": time}, "model": "components"}}
    found = propagate(given(SQUARE, outputs, lambda a, b: {"v": a * time + b}), "v")
    assert found.mean.estimate == pytest.approx(time / 2 + 0.5, rel=0.01)
    assert found.std.estimate == pytest.approx(np.sqrt((time**2 + 1) / 12), rel=0.01)


def test_equal_results_prove_no_event_impossible():
    campaign = run(SQUARE, ["y"], lambda a, b: 0.0, {"probability": "y > 1"}, 18, 4, stop={"error": 0.5})
    found = event_probability(campaign)
    assert not campaign.accurate and found.high == pytest.approx(1 - 0.025 ** (1 / 18))
    assert "all equal" in str(found)
