import sys

import pytest

from doe_engine import DoeError
from doe_engine.run.rehearsal import rehearse
from doe_engine.run.session import prepare
from doe_engine.run.templates import fill
from doe_engine.spec.settings import Settings
from doe_engine.spec.simulator import SimulatorSpec
from doe_engine.spec.trial import Trial

INPUTS = {"kind": {"choices": ["plain", "finned"]}, "fins": {"values": [2, 4], "when": "kind == 'finned'"}}
SOURCES = {"fine": {}, "coarse": {"inputs": ["kind"]}}


def made(simulator, root, source="fine", **arguments):
    settings = Settings.parse({"inputs": INPUTS, "sources": SOURCES} | arguments)
    return rehearse(prepare(settings, {source: simulator}, root)[source], Trial(0, source, {"kind": "plain"}))


def echo(placeholder):
    code = "import sys, json; print(json.dumps({'y': len(sys.argv[-1])}))"
    return SimulatorSpec(command=[sys.executable, "-c", code, placeholder])


def test_a_function_gets_its_default_for_an_absent_input_or_else_none(tmp_path):
    assert made(lambda kind, fins=7: fins, tmp_path).outputs == {"y": 7}
    assert made(lambda kind, fins: float(fins is None), tmp_path).outputs == {"y": 1}
    assert made(lambda kind: 3, tmp_path, "coarse").outputs == {"y": 3}


def test_an_absent_input_leaves_its_place_in_a_deck_blank(tmp_path):
    assert fill("[{{ fins:4d }}|{{ fins }}]", {"fins": None}) == "[    |]"
    assert made(echo("{{ kind }}{{ fins:3d }}"), tmp_path).outputs == {"y": 8}


def test_a_cheap_source_cannot_write_an_input_that_it_does_not_take(tmp_path):
    with pytest.raises(DoeError, match="fins"):
        made(echo("{{ kind }}{{ fins }}"), tmp_path, "coarse")


@pytest.mark.parametrize(
    ("a", "message"),
    [((0, 1), "would round an input of an equality"), ({"values": [0.125, 0.5]}, "cannot write")],
)
def test_a_format_that_would_move_a_trial_out_of_its_space_is_refused(a, message, tmp_path):
    with pytest.raises(DoeError, match=message):
        made(
            echo("{{ a:.2f }} {{ b }}"),
            tmp_path,
            inputs={"a": a, "b": (0, 1)},
            constraints="a + b == 1",
            sources=["fine"],
        )
