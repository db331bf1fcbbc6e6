import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from doe_engine import Campaign, DoeError, Model
from doe_engine.analysis import sobol_indices
from doe_engine.design.sampling import draw
from doe_engine.spec.settings import Settings

NORMAL = {"distribution": "normal", "mean": 5, "std": 2}
LAWS = [
    (NORMAL, stats.norm(5, 2)),
    (NORMAL | {"low": 4, "high": 9}, stats.truncnorm(-0.5, 2, 5, 2)),
    (NORMAL | {"low": 25}, stats.truncnorm(10, np.inf, 5, 2)),
    ({"distribution": "LogNormal", "mu": 1, "sigma": 0.5, "low": 0}, stats.lognorm(0.5, scale=np.e)),
    ({"distribution": "uniform", "low": 2, "high": 5}, stats.uniform(2, 3)),
    ({"distribution": "triangular", "low": 2, "mode": 3, "high": 6}, stats.triang(0.25, 2, 4)),
    ({"distribution": "beta", "alpha": 2, "beta": 5, "low": 1, "high": 3}, stats.beta(2, 5, 1, 2)),
    ({"distribution": "weibull", "shape": 2, "scale": 8}, stats.weibull_min(2, scale=8)),
    ({"distribution": "weibull", "shape": 0.5, "scale": 8}, stats.weibull_min(0.5, scale=8)),
    ({"distribution": "gumbel", "location": 3, "scale": 2}, stats.gumbel_r(3, 2)),
]


def space_of(declared):
    return Settings.parse(Settings.parse({"inputs": {"x": declared}}).dump()).space


def drawn(space, count=4096):
    return space.decode(draw(space, count, np.random.default_rng(0)))[:, 0]


@pytest.mark.parametrize(("declared", "law"), LAWS)
def test_draws_tails_and_density_are_those_of_the_law(declared, law):
    space = space_of(declared)
    assert stats.kstest(drawn(space), law.cdf).statistic < 0.001
    scores = np.linspace(-5.5, 5.5, 23)[:, None]
    X = space.from_normal(scores)
    values = space.decode(X)[:, 0]
    np.testing.assert_allclose(values, law.ppf(stats.norm.cdf(scores[:, 0])), rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(space.to_normal(X), scores, atol=1e-4)
    cube = np.linspace(0, 1, 20_001)[:, None]
    assert np.trapezoid(np.exp(space.log_density(cube)), cube[:, 0]) == pytest.approx(1, abs=1e-4)
    assert space.log_density(np.array([[1.1]])) == -np.inf


@pytest.mark.parametrize("family", ["normal", "lognormal", "beta", "weibull", "gumbel"])
def test_mean_and_std_are_those_of_the_input(family):
    values = drawn(space_of({"distribution": family, "mean": 0.4, "std": 0.1}))
    assert (values.mean(), values.std()) == pytest.approx((0.4, 0.1), rel=0.01)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"distribution": "normall"}, "Did you mean 'normal'"),
        (NORMAL | {"std": 0}, "greater than 0"),
        (NORMAL | {"low": 500}, "no range that can be computed"),
        (NORMAL | {"low": 3, "high": 2}, "lower one first"),
        (NORMAL | {"sigma": 1}, "sigma"),
        ({"distribution": "lognormal", "mean": 1, "sigma": 1}, "mean and std, or mu and sigma"),
        ({"distribution": "lognormal", "mu": 1e4, "sigma": 1}, "no range that can be computed"),
        ({"distribution": "triangular", "low": 0, "mode": 2, "high": 1}, "between the bounds"),
        ({"distribution": "beta", "mean": 0.5, "std": 0.6}, "No beta distribution"),
    ],
)
def test_a_bad_distribution_is_refused(declared, message):
    with pytest.raises(DoeError, match=message):
        space_of(declared)


def test_scipy_stats_is_imported_only_for_a_distribution():
    code = (
        "import sys, doe_engine; doe_engine.Campaign({'x': (0, 1)}); sys.exit('scipy.stats' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_distribution_weights_the_design_and_the_indices_and_the_tails_stay_smooth(tmp_path):
    inputs = {"a": NORMAL, "b": {"distribution": "gumbel", "mean": 0, "std": 1}}
    campaign = Campaign(inputs, surrogate="stationary", budget=16, store=tmp_path / "store")
    while trials := campaign.ask(4):
        for trial in trials:
            campaign.tell(trial, trial.inputs["a"] + trial.inputs["b"])
    assert 1 < campaign.runs["a"][:10].std() < 3
    Campaign.open(tmp_path / "store").model.save(tmp_path / "model.npz")
    model = Model.load(tmp_path / "model.npz")
    assert model.predict({"a": 5 + 4.75 * 2, "b": 0}).mean == pytest.approx(14.5, abs=0.05)
    assert sobol_indices(model).total["a"].estimate == pytest.approx(0.8, abs=0.02)
