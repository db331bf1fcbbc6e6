import json
import shutil
from typing import ClassVar

import numpy as np
import pytest
from click.testing import CliRunner

from doe_engine import Campaign, DoeError, Model
from doe_engine.cli import main
from doe_engine.export import copying
from doe_engine.export.compact import Effort
from doe_engine.export.inputs import coded
from doe_engine.plugin.compose import ScaledBelief, Wrapper
from doe_plugins.surrogates.stationary import Stationary
from tests.export.runtimes import compiled, run_c, run_onnx, strings

pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="There is no C compiler")

AWKWARD = '*/ "Δp" \\ ??/ %s'
TIME = np.linspace(0, 1, 9)


@pytest.fixture(autouse=True)
def small_forms(monkeypatch):
    monkeypatch.setattr(copying, "EFFORTS", [Effort(1024, 1, 8, 20, 250), Effort(4096, 1, 12, 40, 500)])


def points(space, count, seed):
    cube = space.from_uniform(np.random.default_rng(seed).random((count, len(space.varying))))
    return space.decode(cube[space.allows(cube)])


def fitted(inputs, function, count, outputs=None, **options):
    campaign = Campaign(inputs, outputs, **{"surrogate": "stationary"} | options)
    space = campaign.settings.space
    table = space.columns(points(space, count, 0))
    for source in campaign.settings.source_names:
        campaign.add(table, function(*table.values()), source=source)
    return campaign.model


def assert_close(model, found, differences, values):
    """Within the limit, and about as far off as was stated."""
    for name, stated in differences.items():
        encode = model.settings.outputs[name].encode
        mean = encode(model.predict(model.space.columns(values), name).mean)
        miss = np.linalg.norm(encode(found[name]).reshape(mean.shape) - mean)
        miss /= np.linalg.norm(mean - mean.mean(axis=0))
        assert miss < max(0.005, model.error(name) / 5)
        assert miss == pytest.approx(stated.rms, rel=0.5, abs=1e-9)


@pytest.fixture(scope="module")
def every_kind():
    def simulate(size, _, fins, metal, gauge, load):
        return {
            AWKWARD: size * fins * (1 + (metal == "*/")),
            "drag": 2 + np.sin(load) + gauge.astype(float) / 8,
            "heat": np.exp(-np.outer(fins / 2 + load / 5, TIME)),
        }

    inputs = {
        'size "*/': {"low": 1, "high": 100, "scale": "log", "unit": "µm"},
        "fixed": {"value": "steel"},
        "fins": {"low": 1, "high": 4, "type": "integer"},
        "metal": {"choices": ["tin", "*/"]},
        "gauge": {"choices": [8, 2]},
        "load": {"distribution": "normal", "mean": 2, "std": 0.4},
    }
    outputs = {
        AWKWARD: {"scale": "log"},
        "drag": {"unit": "N"},
        "heat": {"axes": {"time": TIME.tolist()}, "model": "components"},
        "share": {"formula": "integral(heat) / drag"},
        "teeth": {"formula": "load % 0.3 * gauge"},
        "steps": {"learn": False},
    }
    return fitted(inputs, simulate, 50, outputs, constraints=["fins < 4 or metal == 'tin'"])


def test_both_files_give_every_kind_of_output_from_every_kind_of_input(every_kind, tmp_path):
    model, values = every_kind, points(every_kind.space, 2000, 1)
    differences = model.save(tmp_path / "m.onnx")
    assert list(differences) == [AWKWARD, "drag", "heat", "share", "teeth"]
    assert model.save(tmp_path / "m.C") == differences
    inputs = coded(model.space, values)
    assert (set(inputs[:, 3]), set(inputs[:, 4])) == ({0, 1}, {2, 8})
    onnx, c = (
        run_onnx(tmp_path / "m.onnx", inputs),
        run_c((tmp_path / "m.C").rename(tmp_path / "m.c"), inputs),
    )
    assert (onnx["drag"].shape, onnx["heat"].shape) == ((len(values),), (len(values), 9))
    assert_close(model, onnx, differences, values)
    assert differences["teeth"].largest < 1e-9
    for name in differences:
        np.testing.assert_allclose(c[name].reshape(onnx[name].shape), onnx[name], rtol=1e-7)
    library = compiled(tmp_path / "m.c")
    assert strings(library, "doe_input_names", "doe_input_count") == list(model.space.names)
    described = list(map(json.loads, strings(library, "doe_input_descriptions", "doe_input_count")))
    assert (described[0]["unit"], described[3]["codes"]) == ("µm", {"tin": 0, "*/": 1})


@pytest.mark.parametrize("surrogate", ["auto", "warped", "combination", "cokriging", "mixture", "gated"])
def test_each_surrogate_is_exported_across_a_jump(surrogate, tmp_path):
    sources = ["fine", "coarse"] if surrogate in ("cokriging", "mixture", "gated") else None
    model = fitted(
        {"a": (0, 1), "b": (0, 1)},
        lambda a, b: a * b + (a + b / 2 > 0.7),
        20,
        surrogate=surrogate,
        sources=sources,
    )
    differences, values = model.save(tmp_path / "m.c"), points(model.space, 4000, 1)
    assert_close(model, run_c(tmp_path / "m.c", values), differences, values)


def test_a_large_field_a_missing_entry_and_a_constant_are_exported(tmp_path):
    def simulate(a):
        field = np.outer(a, np.arange(9000.0)).reshape(-1, 90, 100)
        field[:, 0, 0] = np.nan
        return {"field": field, "flat": 0 * a + 7}

    model = fitted(
        {"a": {"low": 1, "high": 9, "type": "integer"}},
        simulate,
        12,
        {"field": {"axes": {"i": 90, "j": 100}}, "flat": {}},
    )
    model.save(tmp_path / "m.c")
    found = run_c(tmp_path / "m.c", np.array([[4.0]]))
    np.testing.assert_allclose(found["field"], model.predict([[4]], "field").mean.reshape(1, -1), rtol=0.01)
    assert found["flat"] == pytest.approx(7)


def test_a_tiny_output_keeps_its_offset_and_an_undefined_formula_has_no_value(tmp_path):
    outputs = {"y": {}, "root": {"formula": "sqrt(y * 1e60 - 2)"}}
    model = fitted({"a": (0, 1)}, lambda a: 1e-60 * (1 + 2 * a), 12, outputs)
    model.save(tmp_path / "m.onnx")
    found = run_onnx(tmp_path / "m.onnx", np.array([[0.2], [0.9]]))
    np.testing.assert_allclose(found["y"], [1.4e-60, 2.8e-60], rtol=0.005)
    np.testing.assert_allclose(found["root"], [np.nan, 0.8**0.5], rtol=0.005)


class Rippled(Stationary):
    """Its mean has a ripple that no small form can follow, and of which its variance knows nothing."""

    name: ClassVar[str] = "rippled"

    def fit(self, data, parameters):
        class Posterior(Wrapper):
            def at(self, X, source=0):
                belief = self.base.at(X)
                return ScaledBelief(belief, belief.mean + 0.01 * np.sin(1e5 * X[:, 0]), 1.0)

        return Posterior(super().fit(data, parameters))


def test_a_copy_that_is_too_far_off_is_refused_and_the_earlier_file_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "EFFORTS", [Effort(1024, 1, 4, 10, 100)])
    (tmp_path / "m.onnx").write_bytes(b"earlier")
    with pytest.raises(DoeError, match=r"refused.* y may be off by 2\.\d%.* 0\.5% is allowed"):
        fitted({"a": (0, 1)}, lambda a: a, 20, surrogate=Rippled()).save(tmp_path / "m.onnx")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_mistakes_are_named_and_a_users_own_c_file_is_never_replaced(tmp_path):
    model = fitted({"a": (0, 1)}, lambda a: {"inputs": a}, 6, ["inputs"])
    (tmp_path / "solver.c").write_text("int main;")
    for name, outputs, words in (
        ("solver.c", None, "which is no export"),
        ("m.onnx", None, "input is named 'inputs'"),
        ("absent/m.c", None, "no such folder"),
        ("m.c", ["input"], "Did you mean 'inputs'"),
        ("m.npz", ["inputs"], "holds every output"),
    ):
        with pytest.raises(DoeError, match=words):
            model.save(tmp_path / name, outputs)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["int main;"]


def test_the_command_saves_a_store_and_exports_a_saved_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted({"a": (0, 1)}, lambda a: {"p": a, "q": a * a}, 8, ["p", "q"], store="s.zarr")
    assert CliRunner().invoke(main, "save s.zarr -o m.npz").output == "Wrote m.npz.\n"
    assert Model.load("m.npz").outputs == ("p", "q")
    for _ in range(2):
        assert (
            "\nq differs from the model by " in CliRunner().invoke(main, "save m.npz -o m.c --only q").output
        )
    assert run_c(tmp_path / "m.c", np.array([[0.5]])) == {"q": pytest.approx(0.25, abs=0.003)}
    assert "ends in .npz, .onnx or .c" in CliRunner().invoke(main, "save s.zarr -o campaign.yaml").output
