"""The built-in models of curves and fields, each on the kind of output that it is for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize
from scipy.stats import qmc

from doe_engine import Campaign
from doe_engine.gp.kernels import Product, Radial
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.maps import Scale
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.shared import SharedKriging, shared_objective
from doe_engine.gp.stationary import stationary_process
from doe_engine.gp.warps import Stretch
from doe_engine.plugin import FieldData, FieldPlugin, FieldRuns
from doe_engine.plugin.field_contract import FieldContract
from doe_plugins.fields.auto import stacked
from doe_plugins.fields.basis import Basis
from doe_plugins.fields.gaps import filled

T = np.linspace(0, 1, 60)
CUBE = dict.fromkeys("abc", (0, 1))
SUMMARIES = {"registered": "The curves are aligned", "joint": "One process over the inputs and the axis"}
TEST = qmc.Halton(3, rng=1).random(100)


class TestBuiltInFields(FieldContract):
    @pytest.fixture(params=["auto", "components", "members", "registered", "joint"])
    def plugin(self, request):
        return request.param


def front(X):
    a, b, c = X.T[..., None]
    return (1 + c) * np.tanh(80 * (T - 0.2 - 0.4 * a - 0.2 * b * b))


def passing_waves(X):
    a, b, c = X.T[..., None]
    return (1 + c / 4) * np.sin(14 * (T + a + b / 2))


def smooth(X):
    a, b, c = X.T[..., None]
    return np.exp(-2 * a * T) * np.cos(3 * T + 2 * b) + c * T**2


def fitted(simulate, count, seed=0, model="auto", axis=None, formulas=None, **options):
    X, outputs = (
        qmc.Halton(3, rng=seed + 2).random(count),
        {"y": {"axes": {"t": axis or T.tolist()}, "model": model}},
    )
    campaign = Campaign(CUBE, outputs | (formulas or {}), surrogate="stationary", seed=seed, **options)
    campaign.add(X, {"y": simulate(X)})
    return campaign


def judged(campaign, truth, output="y"):
    """The relative error, the cover of the 95% band, and the band's width over the miss."""
    mean, std = campaign.predict(TEST, output)
    miss = np.linalg.norm(mean - truth)
    spread = np.linalg.norm(truth - truth.mean(axis=0))
    return miss / spread, np.mean(abs(mean - truth) <= 1.96 * std + 1e-9), np.linalg.norm(std) / miss


@pytest.mark.parametrize(("simulate", "model"), [(front, "registered"), (passing_waves, "joint")])
def test_held_out_runs_choose_the_model_that_follows_a_moving_feature(simulate, model):
    campaign = fitted(simulate, 20)
    error, cover, _ = judged(campaign, simulate(TEST))
    assert error < judged(fitted(simulate, 20, model="components"), simulate(TEST))[0] / 2
    assert cover > 0.88
    assert campaign.explain().summary.startswith((f"Chose `{model}`", SUMMARIES[model]))


@pytest.mark.parametrize("noise", [0, 0.05])
def test_bands_are_neither_too_narrow_nor_too_wide(noise):
    rng = np.random.default_rng(0)

    def run(X):
        return smooth(X) + noise * rng.standard_normal((len(X), len(T)))

    _, cover, width = np.median(
        [judged(fitted(run, 25, seed, "components"), run(TEST)) for seed in range(3)], axis=0
    )
    assert cover > 0.9 and 0.8 < width < (1.3 if noise else 3)


@pytest.mark.parametrize("model", ["joint", "registered"])
def test_among_crowded_runs_a_formula_is_as_unsure_as_its_curve_and_as_it_misses(model):
    campaign = fitted(smooth, 12, model=model, formulas={"middle": {"formula": f"at(y, t={T[30]})"}})
    near = 0.5 + 1e-4 * TEST[:12]  # As around an optimum.
    campaign.add(near[:8], {"y": smooth(near[:8])})
    mean, std = campaign.predict(near[8:], "middle")
    assert_allclose(std, campaign.predict(near[8:], "y").std[:, 30], rtol=0.2)
    assert 0.3 < np.linalg.norm(std) / np.linalg.norm(mean - smooth(near[8:])[:, 30]) < 30


def test_the_members_near_a_maximum_are_found_and_the_others_cost_nothing():
    def members(X):
        a, b, c = X.T
        wild = 0.5 * np.sin(9 * X @ np.random.default_rng(0).standard_normal((3, 37)))
        return np.column_stack([wild[:, :20], 3 + a * b, 3 + (1 - a) * c, 3 + b * c, wild[:, 20:]])

    options = {"axis": 40, "formulas": {"worst": {"formula": "max(y)"}, "usual": {"formula": "mean(y)"}}}
    campaign, truth = fitted(members, 24, **options), members(TEST).max(axis=1)
    assert campaign.model._fit("y").state.parameters["members"]["members"]["focus"] == [20, 21, 22]
    plain = fitted(members, 24, model="components", **options)
    assert judged(campaign, truth, "worst")[0] < judged(plain, truth, "worst")[0] / 5


@pytest.mark.parametrize("model", ["components", "registered"])
def test_a_cheap_source_lowers_the_error_and_is_asked_for(model):
    sources, X = {"fine": {"cost": 1}, "coarse": {"cost": 0.02}}, qmc.Halton(3, rng=9).random(50)
    campaign = Campaign(CUBE, {"y": {"axes": {"t": T.tolist()}, "model": model}}, sources=sources)
    campaign.add(X[:7], {"y": smooth(X[:7])})
    alone = judged(campaign, smooth(TEST))[0]
    campaign.add(X, {"y": 0.95 * smooth(X) + 0.2 * T}, "coarse")
    error, cover, _ = judged(campaign, smooth(TEST))
    assert error < alone / 2 and cover > 0.85
    assert len(campaign.ask(2, ["coarse"])) == 2


def test_a_failing_plugin_is_left_out_with_a_warning(caplog):
    class Broken(FieldPlugin):
        name = "broken"

        def learn(self, data, start, rng):
            raise RuntimeError("no licence")

        def fit(self, data, parameters):
            raise NotImplementedError

    assert judged(fitted(smooth, 20, axis=60, plugins=[Broken]), smooth(TEST))[0] < 0.1
    assert "'broken' is left out: RuntimeError: no licence" in caplog.text


def test_gaps_are_filled_from_the_runs_that_went_further():
    whole = smooth(TEST[:40])
    Y = np.where(np.linspace(0.5, 1.5, 40)[:, None] < T, np.nan, whole)
    guessed, error = filled(Y)
    assert np.abs(guessed - whole).max() < whole[:, -1].std() / 10
    assert not error[:30].any() and error[-1] > 0


@pytest.mark.parametrize("count", [30, 300])
def test_components_agree_with_the_singular_values_and_account_for_what_they_drop(count):
    rng = np.random.default_rng(0)
    Y = rng.standard_normal((count, 2100)) / np.arange(1, 2101) + 5
    basis = Basis(Y)
    centre, scores, vectors, dropped = basis.centre, basis.scores, basis.vectors, basis.dropped
    assert_allclose(np.linalg.norm(scores, axis=0)[:20], np.linalg.svdvals(Y - centre)[:20], rtol=1e-4)
    assert_allclose(np.square(centre + scores @ vectors - Y).mean(axis=0), dropped, atol=1e-12)


def test_stacking_finds_the_best_blend():
    rng = np.random.default_rng(0)
    first, second, third = rng.standard_normal((3, 20, 30))
    residuals = np.array([first, 1.3 * second + 0.3 * first, 2 * first + third])
    best = minimize(
        lambda w: np.mean(np.tensordot(w, residuals, 1) ** 2),
        np.ones(3) / 3,
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    data = FieldData([FieldRuns(TEST[:20], first)], (30,), (None,), None)
    assert_allclose(stacked(residuals, data), best.x, atol=2e-3)


def test_shared_kriging_is_kriging_of_each_column_with_the_gradient_of_its_likelihood():
    X, process = TEST[:15], stationary_process("matern52", 3)
    Y, theta = smooth(X)[:, ::10], process.start
    shared, each = SharedKriging(process, theta, X, Y), [Kriging(process, theta, X, y) for y in Y.T]
    assert_allclose(shared.means(shared.at(TEST)).T, [one.at(TEST).mean for one in each], atol=1e-9)
    without_first = SharedKriging(process, theta, X[1:], Y[1:])
    assert_allclose(shared.residuals[0], Y[0] - without_first.means(without_first.at(X[:1]))[0], atol=1e-9)
    objective = shared_objective(process, X, Y)
    assert_allclose(
        objective(theta)[1]()[0], approx_fprime(theta, lambda at: objective(at)[0], 1e-6), atol=1e-3
    )


def test_a_product_of_kernels_has_the_derivatives_of_its_matrix():
    kernel = Product(Radial(PROFILES["gaussian"], Scale(3)), Radial(PROFILES["matern52"], Stretch(3)))
    X, theta, alpha = TEST[:8], kernel.prior.mean + 0.1, TEST[:8, 0]
    slopes = approx_fprime(theta, lambda at: kernel.gram(at, X).K @ alpha, 1e-7)
    gram, embedded = kernel.gram(theta, X), kernel.embed(theta, X)
    assert_allclose(gram.jvp(alpha), slopes, atol=1e-5)
    assert_allclose(gram.vjp(np.outer(alpha, alpha)), alpha @ slopes, atol=1e-5)
    assert_allclose(kernel.cross(embedded, embedded), gram.K, atol=1e-7)
