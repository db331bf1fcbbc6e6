"""Curves, formulas and expressions, from a campaign's declaration to its predictions and its stop."""

import json
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import qmc

from doe_engine import Campaign, DoeError, Model
from doe_engine.design.forecasts import forecast, missed
from doe_engine.plugin import CriterionPlugin

SQUARE = {"a": (0, 1), "b": (0, 1)}
TIME = np.linspace(0, 1, 30)
OUTPUTS = {
    "lift": {},
    "drag": {"scale": "log"},
    "wave": {"axes": {"time": TIME.tolist()}, "model": "components"},
    "glide": {"formula": "lift / drag"},
    "peak": {"formula": "max(wave)"},
}
TEST = qmc.Halton(2, rng=1).random(200)


def simulate(X):
    a, b = X.T
    wave = (1 + b[:, None]) * np.sin(3 * TIME + 3 * a[:, None]) + (a * b)[:, None] * TIME**2
    return {"lift": 2 + np.sin(5 * a) * b, "drag": np.exp(np.cos(4 * a + 3 * b)), "wave": wave}


def campaign_of(count=0, outputs=OUTPUTS, **options):
    campaign, X = (
        Campaign(SQUARE, outputs, surrogate="stationary", **options),
        qmc.Halton(2, rng=0).random(count),
    )
    if count:
        campaign.add(X, {name: values for name, values in simulate(X).items() if name in outputs})
    return campaign


def drive(campaign, simulate=simulate):
    while trials := campaign.ask(2):
        for trial in trials:
            results = simulate(np.array([list(trial.inputs.values())]))
            campaign.tell(trial, {name: results[name][0] for name in campaign.settings.measured})
    return campaign


def relative_error(mean, truth):
    return np.linalg.norm(mean - truth) / np.linalg.norm(truth - truth.mean(axis=0))


@pytest.fixture(scope="module")
def model():
    return campaign_of(14).model


def test_a_curve_is_predicted_with_a_band_that_fits_its_misses(model):
    (mean, std), truth = model.predict(TEST, "wave"), simulate(TEST)["wave"]
    assert mean.shape == std.shape == (200, 30)
    assert (error := relative_error(mean, truth)) < 0.1
    assert np.mean(abs(mean - truth) < 1.96 * std) > 0.85
    assert error / 2 < model.error("wave") < 3 * error


def test_a_linear_expression_has_the_exact_moments(model):
    lift, wave = model.predict(TEST, "lift"), model.predict(TEST, "wave")
    both = model.predict(TEST, "3 * lift - at(wave, time=0) + a")
    assert_allclose(both.mean, 3 * lift.mean - wave.mean[:, 0] + TEST[:, 0], atol=1e-9)
    assert_allclose(both.std, np.hypot(3 * lift.std, wave.std[:, 0]), rtol=1e-6)


@pytest.mark.parametrize("name", ["glide", "peak"])
def test_a_formula_agrees_with_monte_carlo_on_its_parts(model, name):
    X = TEST[:6]
    parts = {
        part: model.sample(X, 20_000, part, seed=seed) for seed, part in enumerate(["lift", "drag", "wave"])
    }
    draws = parts["lift"] / parts["drag"] if name == "glide" else parts["wave"].max(axis=2)
    mean, std = model.predict(X, name)
    assert_allclose((mean - draws.mean(axis=0)) / std, 0, atol=0.15)
    assert_allclose(std, draws.std(axis=0), rtol=0.15)
    assert_allclose((draws < model.quantile(X, 0.9, name)).mean(axis=0), 0.9, atol=0.03)
    bar = float(mean[0] + std[0])
    assert_allclose(model.probability(X, name, above=bar), (draws > bar).mean(axis=0), atol=0.03)
    belief = model.posterior(name).at(X)
    assert_allclose(belief.covariance(belief) / np.outer(std, std), np.corrcoef(draws.T), atol=0.15)
    assert_allclose(np.corrcoef(model.sample(X, 20_000, name, seed=9).T), np.corrcoef(draws.T), atol=0.05)


def test_a_far_quantile_of_a_formula_lies_beyond_its_draws(model):
    mean, std = model.predict(TEST[:5], "2 * lift")
    assert_allclose((model.quantile(TEST[:5], 1e-6, "2 * lift") - mean) / std, -4.75, rtol=0.1)


def test_an_expression_uses_inputs_outside_their_bounds_and_may_have_axes_or_no_value(model):
    assert_allclose(model.predict([[1.5, -2]], "a * b"), [[-3], [0]], atol=1e-12)
    assert model.predict(TEST[:3], "abs(wave) * lift").mean.shape == (3, 30)
    assert np.isnan(model.predict(TEST[:3], "sqrt(-lift)").mean).all()
    assert model.error("sqrt(-lift)") == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("output", "message"), [("lfit", "Did you mean 'lift'"), ("lift +", "cannot be read"), ("2", "constant")]
)
def test_a_wrong_expression_is_named(model, output, message):
    with pytest.raises(DoeError, match=message):
        model.predict(TEST, output)


def test_what_needs_one_number_says_how_to_make_one_of_a_curve(model):
    with pytest.raises(DoeError, match=r"at\(wave, time=0.0\)"):
        model.gradient(TEST, "wave")
    with pytest.raises(DoeError, match=r"max\(wave\)"):
        Campaign(SQUARE, {"wave": OUTPUTS["wave"]}, criterion="minimize")
    with pytest.raises(DoeError, match="'registered' needs a single axis with coordinates"):
        Campaign(SQUARE, {"stress": {"axes": {"bar": 9}, "model": "registered"}})
    with pytest.raises(DoeError, match=r"outputs\.wave\.model: Unknown field model"):
        Campaign(SQUARE, {"wave": OUTPUTS["wave"] | {"model": "pca"}})


@pytest.mark.parametrize("name", ["wave", "glide", "peak"])
def test_runs_that_are_left_out_are_missed_by_about_the_stated_deviation(model, name):
    check = model.leave_one_out(name)
    assert_array_equal(check.actual, model.results(name))
    assert 0.3 < np.sqrt(np.mean(((check.actual - check.mean) / check.std) ** 2)) < 2


def test_a_saved_model_predicts_the_same(model, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded = Model.load(tmp_path / "model.npz")
    for name in OUTPUTS:
        assert_array_equal(loaded.predict(TEST[:9], name), model.predict(TEST[:9], name))


@pytest.mark.parametrize("name", ["wave", "glide"])
def test_a_stop_is_proven_for_a_curve_and_for_a_formula(name):
    campaign = drive(campaign_of(goal={"learn": [name]}, stop={"error": 0.05}, budget=60))
    results = simulate(TEST)
    truth = results["wave"] if name == "wave" else results["lift"] / results["drag"]
    assert campaign.accurate and campaign.model.accuracy(name).checks >= 6
    assert relative_error(campaign.predict(TEST, name).mean, truth) < 0.075


def test_a_criterion_sees_any_quantity_and_the_runs_that_are_pending():
    seen = []

    class Curious(CriterionPlugin):
        name: ClassVar[str] = "curious"

        def scorer(self, posterior, context):
            other = context.quantity("peak - lift")
            seen.append((context.outputs, other.moments(context.pending)[1], other.moments(TEST)[1].mean()))
            return lambda X, source: other.posterior.at(X).variance

    campaign_of(12, criterion="curious", plugins=[Curious], goal={"learn": ["drag"]}).ask(2)
    outputs, at_pending, elsewhere = seen[-1]
    assert set(outputs) == set(OUTPUTS)
    assert len(at_pending) == 1 and at_pending[0] < elsewhere / 100


def test_the_forecast_of_a_large_field_is_small_and_measures_a_miss_in_few_entries():
    campaign, rng = Campaign(SQUARE, {"u": {"axes": {"cell": 20_000}}}), np.random.default_rng(0)
    campaign.add(TEST[:4], {"u": TEST[:4] @ rng.standard_normal((2, 20_000))})
    (made,) = forecast(campaign.model.quantity(), [0], TEST[[9]], [None])
    assert len(json.dumps(made.model_dump())) < 2500
    result = campaign.predict(TEST[[9]]).mean[0]
    result[777] += 3
    assert missed(made, result).squared == pytest.approx(9 / 20_000)
    result[15_000:] = np.nan
    assert missed(made, result).squared == pytest.approx(9 / 15_000, rel=0.1)


def test_runs_from_before_an_output_was_added_mark_no_place_as_failing(tmp_path):
    campaign = Campaign(SQUARE, ["lift"], surrogate="stationary", store=tmp_path / "s.zarr")
    campaign.add(TEST[:12] * [0.5, 1], np.arange(12.0))
    campaign = Campaign.open(tmp_path / "s.zarr", outputs=["lift", "drag"], goal={"learn": ["drag"]})
    right = TEST[12:24] * [0.5, 1] + [0.5, 0]
    campaign.add(right, {"drag": simulate(right)["drag"]})
    assert campaign.ask()[0].inputs["a"] < 0.4
