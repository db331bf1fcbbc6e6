from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import qmc

from doe_engine import Campaign
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.process import Process
from doe_engine.gp.stationary import stationary_process
from doe_engine.gp.warps import Surface
from doe_engine.plugin import Runs
from doe_plugins.surrogates.fronts import Fronts
from doe_plugins.surrogates.fronts.moves import MOVES
from doe_plugins.surrogates.fronts.search import Search
from doe_plugins.surrogates.fronts.sides import consistent_draws, monomials, separate, separate_all
from doe_plugins.surrogates.fronts.structure import Structure
from doe_plugins.surrogates.stationary import Stationary

SQUARE = {"a": (0, 1), "b": (0, 1)}
TEST = qmc.Halton(2, rng=5).random(2000)
RESPONSES = {
    "front": lambda a, b: (2 + a) * expit(50 * (b - 0.3 - 0.4 * a * (1.6 - a))) + np.cos(2 * a),
    "ridge": lambda a, b: 1 / np.cosh(25 * (a + 0.4 * b - 0.7)) + 0.4 * b * b,
    "jump": lambda a, b: np.where(a + 0.6 * b > 0.75, 2 - b, np.exp(a) / 4),
    "kink": lambda a, b: np.minimum(2 * a + np.sin(b), 1.6 - a * b),
}


def fitted(response, count=50, **options):
    campaign, X = Campaign(SQUARE, **options), qmc.Halton(2, rng=0).random(count)
    campaign.add(X, response(*X.T))
    return campaign


def driven(response, budget, batch=1, **options):
    campaign = Campaign(SQUARE, budget=budget, **options)
    while trials := campaign.ask(batch):
        for trial in trials:
            campaign.tell(trial, float(response(**trial.inputs)))
    return campaign


def error(campaign, response):
    truth = response(*TEST.T)
    return np.sqrt(np.mean((campaign.predict(TEST).mean - truth) ** 2)) / truth.std()


@pytest.mark.parametrize("kind", RESPONSES)
def test_each_kind_of_front_is_learnt_far_better_than_by_kriging_and_named(kind):
    response = RESPONSES[kind]
    campaign = driven(response, 44, batch=2)
    assert (
        error(campaign, response) < error(driven(response, 44, batch=2, surrogate="stationary"), response) / 4
    )
    assert kind in [front.kind for front in campaign.explain().fronts]
    prediction = campaign.predict(TEST)
    assert np.mean(np.abs(prediction.mean - response(*TEST.T)) < 1.96 * prediction.std) > 0.85


def test_a_fronts_place_and_width_are_told_in_the_users_units():
    X, widths = qmc.Halton(2, rng=0).random(50) * [200, 2] + [300, 1], []
    for seed in range(5):
        campaign = Campaign({"t": (300, 500), "p": (1, 3)}, seed=seed)
        campaign.add(X, np.tanh((X[:, 0] - 360 - 20 * X[:, 1]) / 6) + 0.1 * X[:, 1])
        (front,) = campaign.explain().fronts
        assert_allclose(front.points["t"], 360 + 20 * front.points["p"], atol=1.5)
        widths.append(front.widths["t"])
    assert 9 < np.median(widths) < 15


@pytest.mark.parametrize(
    "response", [lambda a, b: np.sin(6 * a) * np.cos(4 * b), lambda a, b: np.exp(2 * a * b) + 1 / (1 + b)]
)
def test_no_front_is_seen_in_a_smooth_response(response):
    campaign = fitted(response, 40)
    assert not campaign.explain().fronts
    assert error(campaign, response) < error(fitted(response, 40, surrogate="stationary"), response)


def test_a_second_front_is_found_after_the_first():
    def response(a, b):
        return 3 * np.tanh(20 * (a - 0.3)) + 0.6 * np.tanh(25 * (b + 0.2 * a - 0.9))

    campaign = driven(response, 50, batch=2)
    assert len(campaign.explain().fronts) == 2
    assert error(campaign, response) < 0.005


def test_a_small_front_beside_a_large_one_is_named_with_its_own_width():
    def response(a, b):
        return 2 * np.arctan(30 * (a + 0.5 * b - 0.5)) + 0.8 * np.tanh(20 * (a - 0.4 * b - 0.55))

    fronts = driven(response, 50, batch=2).explain().fronts
    assert sorted(front.widths["a"] for front in fronts) == pytest.approx([0.075, 0.1], rel=0.3)


@pytest.mark.parametrize("noise", [None, np.full(40, 1e-4)])
def test_a_structures_size_is_the_length_of_its_parameters(noise):
    runs = Runs(TEST[:40], RESPONSES["front"](*TEST[:40].T), noise)
    parent = Search(Structure(runs), np.random.default_rng(0)).climb(len(MOVES))
    starts = [start for move in MOVES for start in move(parent)]
    assert len({part.kind for start in starts for part in start.parts}) > 5
    assert [start.size for start in starts] == [len(start.theta) for start in starts]


def test_exploring_goes_on_while_everything_is_flat():
    def response(a, b):
        return np.maximum(0, 1 - 60 * ((a - 0.83) ** 2 + (b - 0.27) ** 2)) ** 3

    campaign = driven(response, 45, stop={"error": 0.01})
    assert campaign.runs["y"].max() > 0.5


def test_a_front_is_found_among_many_runs():
    assert error(fitted(RESPONSES["front"], 900), RESPONSES["front"]) < 1e-3


def test_a_separating_surface_puts_every_run_on_its_side():
    X = TEST[:80]
    sides = np.sign(np.hypot(*(X - 0.45).T) - 0.3)
    surface, coefficients = separate(X, sides, monomials([0, 1], 2))
    assert abs(np.sign(surface.level(coefficients, X)) @ sides) == 80


@pytest.mark.parametrize("degree", [2, 3, 4])
def test_the_widest_margin_parts_runs_that_lie_a_millionth_from_a_curve(degree):
    along = np.repeat(np.linspace(0.1, 0.9, 8), 2)
    X = np.vstack([TEST[:40], np.column_stack([0.3 + 0.4 * along**2 + np.tile([-1e-6, 1e-6], 8), along])])
    sides = np.sign(X[:, 0] - 0.3 - 0.4 * X[:, 1] ** 2)
    surface, coefficients = separate_all(X, sides, monomials([0, 1], degree))
    assert abs(np.sign(surface.level(coefficients, X)) @ sides) == len(X)
    assert separate_all(X, sides, monomials([0, 1], 1)) is None


def test_draws_of_a_jumps_place_agree_with_rejection_sampling():
    surface, X, truth = Surface(np.full(2, 0.5), 0, [(1,)]), TEST[:12], np.array([0.05, 0.3])
    along, columns = surface.features(X)
    prior = np.random.default_rng(0).normal(0, surface.prior.spread, (400_000, 2))
    kept = prior[((along + prior @ columns.T > 0) == (surface.level(truth, X) > 0)).all(axis=1)]
    draws = consistent_draws(surface, truth, X, 2000)
    assert_allclose(draws.mean(axis=0), kept.mean(axis=0), atol=0.1 * kept.std(axis=0).min())
    assert_allclose(draws.std(axis=0), kept.std(axis=0), rtol=0.1)


class Seasonal(Stationary):
    """A stranger's surrogate that knows something of its simulator."""

    name: ClassVar[str] = "seasonal"

    def fit(self, data, parameters):
        process = Process(
            stationary_process("gaussian", 2).kernel, lambda X: np.c_[np.ones(len(X)), np.sin(90 * X[:, 0])]
        )
        return Kriging(process, np.array([0.0, 0.0, -25.0]), *data[0])


class Boastful(Stationary):
    name: ClassVar[str] = "boastful"

    def fit(self, data, parameters):
        posterior = Kriging(stationary_process("matern32", 2), np.array([5.0, 5.0, -25.0]), *data[0])
        posterior.variance, posterior.leave_one_out = 1e-30, lambda: (np.full(len(data[0].y), 1e-15),) * 2
        return posterior


class Broken(Stationary):
    name: ClassVar[str] = "broken"

    def learn(self, data, start, rng):
        raise RuntimeError("no licence")


def test_auto_takes_a_strangers_better_surrogate_but_not_a_boastful_or_broken_one(caplog):
    def response(a, b):
        return np.sin(90 * a) + b * b

    campaign = fitted(response, 30, plugins=[Boastful, Broken, Seasonal])
    assert campaign.explain().summary.startswith("Chose `seasonal` (100%)")
    assert error(campaign, response) < 0.01
    assert "'broken' is left out: RuntimeError: no licence" in caplog.text


def test_runs_on_the_wrong_side_of_a_learnt_jump_move_it():
    def regimes(X):
        return np.where(X[:, 0] > 0.3 + 0.4 * X[:, 1], 2 + X[:, 0], np.sin(X[:, 1]))

    X, fronts = qmc.Halton(2, rng=0).random(40), Fronts()
    learnt = fronts.learn([Runs(X, regimes(X))], None, np.random.default_rng(0))
    along = np.repeat(np.linspace(0.05, 0.95, 5), 2)
    X = np.vstack([X, np.column_stack([0.3 + 0.4 * along + np.tile([-1e-3, 1e-3], 5), along])])
    test = qmc.Halton(2, rng=1).random(500)
    missed = fronts.fit([Runs(X, regimes(X))], learnt).at(test).mean - regimes(test)
    assert np.quantile(np.abs(missed), 0.99) < 0.01
