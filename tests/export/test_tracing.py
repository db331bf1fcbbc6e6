"""Every runtime computes from a traced expression what numpy computes from the expression itself."""

import shutil

import numpy as np
import pytest

from doe_engine.export.c_code import c_file
from doe_engine.export.graph import Graph
from doe_engine.export.inputs import TracedInputs, coded
from doe_engine.export.interface import Interface
from doe_engine.export.tracing import traced
from doe_engine.spec.expressions import Condition
from doe_engine.spec.settings import Settings
from tests.export.runtimes import run_c, run_onnx, run_script

INPUTS = {
    "a": [-2, 2],
    "fixed": {"value": 3},
    "b": {"low": 0.5, "high": 30, "scale": "log"},
    "gauge": {"choices": [2, 8, 4.5]},
    "metal": {"choices": ["tin", "zinc"]},
    "angle": {"low": 0, "high": 360, "periodic": True, "when": "metal == 'tin' and not gauge == 2"},
    "sheet": {"values": [0.8, 1, 2.5], "when": "angle > 90 or a > 1"},
    "coat": {"choices": ["oil", "wax"], "when": "b > 3"},
}
FIELD = "sin(a * x) + b * t"
FORMULAS = [
    "abs(a) + sqrt(b) * exp(-a) - log(b) / log10(b + 1) + fixed",
    "sin(a) * cos(b) + tan(a / 2) + (+gauge) ** a",
    "b // a + b % a + min(a, b, 1) * max(a, 0)",
    "max(sqrt(a * x))",
    "fixed * 2",
    "nonzero(a, b) + sheet",
    FIELD,
    f"max({FIELD}, over=x) * x",
    f"min({FIELD}) + mean({FIELD}) + sum({FIELD}, over=t)",
    f"integral({FIELD}, over=x) + at({FIELD}, x=0.4, t=2)",
]
CONDITIONS = ["metal == 'tin' or not -1 < a <= 1", "gauge != 8 and b >= gauge and a > 0 and metal != 'tin'"]


@pytest.fixture(scope="module")
def case():
    outputs = {"u": {"axes": {"x": [0, 0.3, 1], "t": [2, 1]}}}
    outputs |= {f"f{at}": {"formula": text} for at, text in enumerate(FORMULAS)}
    outputs |= {f"c{at}": {} for at in range(len(CONDITIONS))} | {"cube": {"axes": {"column": 12}}}
    settings = Settings.parse({"inputs": INPUTS, "outputs": outputs})
    space, inputs = settings.space, TracedInputs(settings.space)
    values = space.decode(np.random.default_rng(0).random((40, space.dim)))
    parsed = {name: formula.steps[name] for name, formula in settings.formulas.items()}
    parsed |= {f"c{at}": Condition(text, settings.scope, ()) for at, text in enumerate(CONDITIONS)}
    nodes = {name: traced(each.term(inputs.columns).values).flat() for name, each in parsed.items()}
    wanted = {name: each.evaluate(space.columns(values)) for name, each in parsed.items()}
    graph = Graph(nodes | {"cube": inputs.cube.flat()})
    interface = Interface(settings, dict.fromkeys(graph.results, ""))
    return graph, interface, coded(space, values), wanted | {"cube": space.encode(values)}


def computed(runtime, graph, interface, inputs, folder):
    if runtime == "numpy":
        return graph.evaluate(inputs)
    if runtime == "onnx":
        pytest.importorskip("onnxruntime")
        from doe_engine.export.onnx_model import onnx_file

        (folder / "m.onnx").write_bytes(onnx_file(graph, interface))
        return run_onnx(folder / "m.onnx", inputs)
    if not shutil.which(runtime):
        pytest.skip(f"{runtime} is not installed")
    if runtime == "chromium":
        return run_script(graph, inputs, folder)
    (folder / "m.c").write_bytes(c_file(graph, interface))
    return run_c(folder / "m.c", inputs)


@pytest.mark.parametrize("runtime", ["numpy", "onnx", "cc", "chromium"])
def test_every_operation_agrees_with_numpy_and_an_unknown_option_gives_no_answer(case, runtime, tmp_path):
    graph, interface, inputs, wanted = case
    found = computed(runtime, graph, interface, np.vstack([inputs, [1, 3, 1, 5, 0, 0, 1, 0]]), tmp_path)
    assert np.isnan(wanted["f3"]).any()
    for name, values in wanted.items():
        np.testing.assert_allclose(found[name][:-1].reshape(values.shape), values, rtol=1e-11, atol=1e-12)
    assert np.isnan(found["cube"][-1]).any()
