import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

from doe_engine import Campaign, DoeError, Model
from doe_engine.plugin.hooks import SurrogatePlugin
from doe_engine.plugin.protocols import Findings, Front

INPUTS = {
    "metres": (2e11, 3e11),
    "kelvin": {"value": 300},
    "rate": {"low": 1e-7, "high": 1e-5, "scale": "log"},
}
OUTPUTS = {"force": {}, "decay": {"scale": "log"}, "steps": {"learn": False}}


def points(count, seed):
    u, v = np.random.default_rng(seed).uniform(0.05, 0.95, (2, count))
    return {"metres": 2e11 + 1e11 * u, "rate": 10 ** (2 * v - 7)}


def truth(metres, rate):
    u, v = metres / 1e11 - 2, np.log10(rate) + 7
    return {"force": 1e6 * (np.sin(3 * u) + v**2), "decay": np.exp(4 * np.cos(2 * u) * v), "steps": 7 + 0 * u}


def fitted(count):
    campaign = Campaign(INPUTS, OUTPUTS, surrogate="stationary")
    campaign.add(X := points(count, 0), truth(**X))
    return campaign


@pytest.fixture(scope="module")
def model():
    return fitted(60).model


@pytest.fixture(scope="module")
def rough():
    return fitted(9).model


@pytest.mark.parametrize("output", ["force", "decay"])
def test_predictions_and_gradients_are_in_the_users_units(model, output):
    X = points(20, 1)
    np.testing.assert_allclose(model.predict(X, output).mean, truth(**X)[output], rtol=0.02)
    gradient = model.gradient(X, output)
    for column, name in ((0, "metres"), (2, "rate")):
        up, down = (truth(**X | {name: X[name] * (1 + step)})[output] for step in (1e-6, -1e-6))
        slope = (up - down) / (2e-6 * X[name])
        np.testing.assert_allclose(gradient.mean[:, column], slope, atol=0.03 * abs(slope).max())
    assert np.isnan(gradient.mean[:, 1]).all()


@pytest.mark.parametrize("output", ["force", "decay"])
def test_moments_quantiles_and_probabilities_agree_with_samples(rough, output):
    X = points(3, 2)
    draws, prediction = rough.sample(X, 40_000, output, seed=0), rough.predict(X, output)
    np.testing.assert_allclose((np.median(draws, axis=0) - prediction.mean) / prediction.std, 0, atol=0.03)
    np.testing.assert_allclose(
        np.sqrt(((draws - prediction.mean) ** 2).mean(axis=0)), prediction.std, rtol=0.05
    )
    np.testing.assert_allclose((draws < rough.quantile(X, 0.9, output)).mean(axis=0), 0.9, atol=0.01)
    low, high = np.quantile(draws[:, 0], [0.3, 0.8])
    chances = [rough.probability(X, output, **side)[0] for side in ({"above": high}, {"below": low})]
    chances.append(rough.probability(X, output, above=low, below=high)[0])
    assert chances == pytest.approx([0.2, 0.3, 0.5], abs=0.01)


def test_a_gradients_uncertainty_agrees_with_differences_of_samples(rough):
    rates = 1e-6 * np.array([0.995, 1.005])
    draws = rough.sample({"metres": 2.5e11, "rate": rates}, 20_000, "force", seed=0)
    std = rough.gradient({"metres": 2.5e11, "rate": 1e-6}, "force").std[0, 2]
    assert std == pytest.approx((np.diff(draws) / np.diff(rates)).std(), rel=0.05)


def test_leave_one_out_names_the_target_runs_that_have_the_output():
    campaign = Campaign(
        {"x": (0, 1)}, {"y": {"scale": "log"}}, sources=["fine", "coarse"], surrogate="stationary"
    )
    x = np.linspace(0, 1, 12)
    campaign.add([0.3, 0.4], [9, np.nan], source=["coarse", "fine"])
    campaign.add(x, np.exp(np.sin(3 * x)))
    check = campaign.model.leave_one_out()
    assert check.ids.tolist() == list(range(2, 14))
    np.testing.assert_allclose(check.actual, np.exp(np.sin(3 * x)))
    np.testing.assert_allclose(check.mean, check.actual, rtol=0.05)
    assert (check.mean != check.actual).all() and (check.std > 0).all()


def test_a_model_is_not_changed_by_later_results():
    campaign, X = fitted(9), points(5, 3)
    early = campaign.model
    assert campaign.model is early
    campaign.add(X, truth(**X))
    assert (early.predict(X, "force").std > 10 * campaign.predict(X, "force").std).all()
    assert early.error("force") > campaign.assess()["force"] == campaign.status.errors["force"]


def test_many_points_need_little_more_memory_than_their_answers(rough):
    X = points(200_000, 4)
    rough.posterior("force")
    tracemalloc.start()
    rough.predict(X, "force")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000 * 8 * 10


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m, X: m.predict(X), "Say which output.*force, decay"),
        (lambda m, X: m.predict(X, "steps"), "only recorded"),
        (lambda m, X: m.predict(X, "forse"), "Did you mean 'force'"),
        (lambda m, X: m.probability(X, "force"), "Give a threshold"),
        (lambda m, X: m.probability(X, "decay", above=-1), "log scale"),
        (lambda m, X: m.quantile(X, 95, "force"), "between 0 and 1"),
        (lambda m, X: m.sample(points(5001, 0), 1, "force"), "up to 5,000 points"),
        (lambda m, X: Campaign(INPUTS, surrogate="stationary").predict(X), "no result"),
    ],
)
def test_a_mistake_is_named(rough, mistake, message):
    with pytest.raises(DoeError, match=message):
        mistake(rough, points(2, 0))


def test_a_saved_model_predicts_the_same_in_a_process_without_dask_or_zarr(model, tmp_path):
    model.save(tmp_path / "wing.model")
    script = (
        "import sys; from doe_engine import Model; "
        "print([float(part[0]) for part in Model.load(sys.argv[1]).predict([2.5e11, 1e-6], 'decay')]); "
        "assert not {'dask', 'zarr'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "wing.model"], text=True)
    assert printed.strip() == str([float(part[0]) for part in model.predict([2.5e11, 1e-6], "decay")])


def test_a_file_that_is_no_model_is_refused(rough, tmp_path):
    path = tmp_path / "m.npz"
    with pytest.raises(DoeError, match="Cannot read"):
        Model.load(path)
    rough.save(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DoeError, match="damaged"):
        Model.load(path)
    np.savez(path, header=np.array({"format": 1}, dtype=object))
    with pytest.raises(DoeError, match="allow_pickle"):
        Model.load(path)
    np.savez(path, header=b'{"format": 3}')
    with pytest.raises(DoeError, match=r"format 3.*Upgrade"):
        Model.load(path)


class Knowing:
    """A posterior that claims a front at 0.25 of the last column, and trusts the cheap source beyond it."""

    def __init__(self, posterior):
        self.at, self.leave_one_out = posterior.at, posterior.leave_one_out

    def findings(self):
        fronts = Front("front", lambda X: (X[:, -1] - 0.25) / 0.01), Front("front", lambda X: X[:, 0] + 5)
        return Findings("Known.", fronts, lambda X: np.eye(2)[(X[:, -1] > 0.25).astype(int)], (0.25, 0.75))


class Oracle(SurrogatePlugin):
    name: ClassVar[str] = "oracle"
    multi_source: ClassVar[bool] = True

    def learn(self, data, start, rng):
        return self._catalogue.surrogate("stationary").learn(data[:1], start, rng)

    def fit(self, data, parameters):
        return Knowing(self._catalogue.surrogate("stationary").fit(data[:1], parameters))


def test_fronts_and_sources_are_explained_in_the_users_terms():
    campaign = Campaign(INPUTS, ["force"], sources=["coarse", "fine"], target="fine", surrogate=Oracle())
    campaign.add(X := points(9, 0), truth(**X)["force"])
    explanation = campaign.explain()
    (front,) = explanation.fronts
    assert front.centre == pytest.approx({"metres": 2.5e11, "rate": 10**-6.5}, rel=0.02)
    assert front.widths == pytest.approx({"rate": 10**-6.48 - 10**-6.52}, rel=0.01)
    np.testing.assert_allclose(front.points["rate"], 10**-6.5)
    assert "rate = 3.162e-07" in str(explanation) and "fine 25%, coarse 75%" in str(explanation)
    trust = campaign.model.trust({"metres": 2e11, "rate": [2e-7, 1e-6]})
    assert {name: shares.tolist() for name, shares in trust.items()} == {"fine": [1, 0], "coarse": [0, 1]}


SAVED = Path(__file__).with_name("saved")


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.npz")), ids=lambda path: path.stem)
def test_a_model_of_format_1_opens_with_all_its_runs_and_is_learnt_again(path):
    model, stored = Model.load(path), np.load(path)
    for name in ("ids", "X", "sources", "Y"):
        np.testing.assert_array_equal(getattr(model.history, name), stored[name])
    X, y = (stored[name][stored["sources"] == 0] for name in "XY")
    assert model.predict(X).mean == pytest.approx(y[:, 0], abs=0.05 * y.std())


def test_a_model_with_any_flipped_bit_is_refused_or_unchanged(rough, tmp_path):
    path = tmp_path / "m.npz"
    rough.save(path)
    content, refused = path.read_bytes(), 0
    for bit in np.random.default_rng(0).choice(8 * len(content), 300, replace=False):
        changed = bytearray(content)
        changed[bit // 8] ^= 1 << bit % 8
        path.write_bytes(changed)
        try:
            np.testing.assert_array_equal(Model.load(path).history.Y, rough.history.Y)
        except DoeError as error:
            refused += "damaged" in str(error)
    assert refused > 150


@pytest.mark.parametrize("output", ["force", "decay", "force * decay"])
def test_a_prediction_is_the_same_pair_however_and_whenever_it_is_read(output):
    campaign, X = fitted(12), points(9, 1)
    mean, std = campaign.predict(X, output)
    late, kept = campaign.predict(X, output), campaign.predict(X, output)
    X["metres"] += 1e10
    campaign.add(X, truth(**X))
    np.testing.assert_allclose([late.mean, late.std], [mean, std], rtol=1e-12)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(kept)), [mean, std])


def test_the_mean_alone_computes_no_variance(model, monkeypatch):
    mean, _ = model.predict(X := points(9, 1), "force")
    monkeypatch.delattr("doe_engine.gp.kriging.KrigingBelief.variance")
    np.testing.assert_allclose(model.predict(X, "force").mean, mean, rtol=1e-12)
