import json

import numpy as np
import pytest

from doe_engine import SpecError
from doe_engine.spec.settings import Settings


def test_settings_survive_json():
    settings = Settings.parse(
        {
            "inputs": {
                "a": np.array([0.1, 0.7]),
                "n": {"low": np.int64(1), "high": 64, "type": "Integer", "scale": "LOG"},
                "flag": {"choices": (True, False)},
                "mode": {"value": "fast"},
            },
            "outputs": {"drag": {"scale": "log"}, "lift": None, "steps": {"learn": False}},
            "sources": {"fine": {"cost": 60}, "coarse": {"outputs": "lift"}},
            "constraints": ["a * n < 30"],
            "candidates": {"a": [0.1, 0.3], "n": [2, 3], "flag": [False, True]},
            "budget": np.inf,
            "stop": {"error": 0.01},
        }
    )
    again = Settings.parse(json.loads(json.dumps(settings.dump(), allow_nan=False)))
    assert again.dump() == settings.dump()
    assert (again.learnt, again.gives("coarse"), again.budget) == (("drag", "lift"), ("lift",), None)
    assert again.space.point(again.space.candidates[0]) == {"a": 0.1, "n": 2, "flag": False, "mode": "fast"}


def test_sources_go_from_the_target_to_the_cheapest():
    sources = {"d": {"cost": 1}, "c": {"cost": 9}, "b": {"cost": 1}, "a": {"cost": 5}}
    settings = Settings.parse({"inputs": {"x": (0, 1)}, "sources": sources, "target": "a"})
    assert settings.source_names == ("a", "c", "b", "d")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": None}, "'inputs' is missing"),
        ({"inputs": {}}, "Give 1 to 200 inputs, not 0"),
        ({"inputs": {f"x{i}": (0, 1) for i in range(201)}}, "Give 1 to 200 inputs, not 201"),
        ({"inputs": {"x": (1, 0)}}, "inputs.x: .*lower one first"),
        ({"inputs": {"x": (0, np.inf)}}, "inputs.x.high: It should be a finite number, not inf"),
        ({"inputs": {"x": (False, True)}}, "Give a number, not False"),
        ({"inputs": {"x": ["steel", "brass"]}}, "declares no input.*choices"),
        ({"inputs": {"x": {"low": 0}}}, "'high' is missing"),
        ({"inputs": {"x": {"low": 0, "hihg": 1}}}, "Did you mean 'high'"),
        ({"inputs": {"x": {"low": 0, "high": 1, "scale": "log"}}}, "above zero"),
        ({"inputs": {"x": {"low": 0, "high": 1, "scale": "ln"}}}, "'linear' or 'log', not 'ln'"),
        ({"inputs": {"x": {"low": 0.5, "high": 3, "type": "integer"}}}, "valid integer, not 0.5"),
        ({"inputs": {"x": {"choices": ["a", "a"]}}}, "listed twice"),
        ({"inputs": {"x": {"choices": []}}}, "at least 1 item, not"),
        ({"inputs": {"x": {"choices": [[1], [2]]}}}, "a number or a text"),
        ({"inputs": {"x": {"value": 3}}}, "Every input is constant"),
        ({"inputs": {3: (0, 1)}}, "3 is no name"),
        ({"inputs": {"run_id": (0, 1)}}, "taken by a column"),
        ({"inputs": {"y_std": (0, 1)}}, "taken by the uncertainty of 'y'"),
        ({"outputs": ["x"]}, "taken by an input"),
        ({"outputs": ["a", "a"]}, "listed twice"),
        ({"outputs": {"a": {"learn": False}}}, "No output is learnt"),
        ({"sources": {"a": 60}}, "sources.a: Give a mapping with keys among cost, outputs"),
        ({"sources": {"a": {"cost": 0}}}, "sources.a.cost: It should be greater than 0"),
        ({"sources": {"a": {"outputs": ["z"]}}}, "Unknown output 'z'"),
        ({"outputs": ["y", "z"], "sources": {"a": {"outputs": ["z"]}}}, "target must give 'y'"),
        ({"target": "fine"}, "Unknown source 'fine'"),
        ({"budget": -1}, "budget: .*not -1"),
        ({"budget": "1,000"}, "valid number, not '1,000'"),
        ({"seed": 1.5}, "seed"),
        ({"stop": 0.01}, "keys among error"),
        ({"bugdet": 3}, "Did you mean 'budget'"),
        ({"candidates": {"x": [0.5, 2]}}, "candidates: .*row 1.*within the bounds"),
        ({"candidates": {"x": []}}, "rows, not 0"),
        ({"candidates": {"x": [0.5]}, "constraints": ["x > 0.6"]}, "No row meets the constraints"),
        ({"candidates": "absent.csv"}, "Cannot read absent.csv"),
    ],
)
def test_a_mistake_names_its_place_and_the_fix(change, message):
    with pytest.raises(SpecError, match=message):
        Settings.parse({"inputs": {"x": (0, 1)}} | change)
