"""Goals as users declare them, and conditions as margins."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doe_engine import Campaign, DoeError
from doe_engine.spec.expressions import Condition
from doe_engine.spec.file import read_campaign
from doe_engine.spec.measurements import read_measurement
from doe_engine.spec.settings import Settings
from doe_engine.spec.terms import Margin

INPUTS = {"x": (0, 1), "kind": {"choices": ["plain", "finned"]}}
OUTPUTS = {
    "y": {},
    "z": {},
    "note": {"learn": False},
    "v": {"axes": {"time": [0, 1, 2, 4]}},
    "p": {"axes": {"depth": [0, 10], "gauge": ["left", "right"]}},
}
SETTINGS = Settings.parse({"inputs": INPUTS, "outputs": OUTPUTS})
COMPARISONS = st.sampled_from(
    ["y > 1", "y >= z", "z < 1", "0 <= y <= z", "kind == 'plain'", "kind != 'plain'"]
)
CONDITIONS = st.recursive(
    COMPARISONS,
    lambda parts: (
        st.builds("not ({})".format, parts)
        | st.builds("({}) {} ({})".format, parts, st.sampled_from(["and", "or"]), parts)
    ),
    max_leaves=5,
)


@given(CONDITIONS)
def test_a_margin_is_at_least_zero_exactly_where_its_condition_holds(text):
    y, z, kind = (each.ravel() for each in np.meshgrid([-1, 0, 1, 2], [0, 1, 2], ["plain", "finned"]))
    values = {"y": y, "z": z, "kind": kind}
    holds = Condition(text, SETTINGS.scope, ()).holds(values)
    assert np.array_equal(Margin(text, SETTINGS.scope, ()).evaluate(values) >= 0, holds)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({"maximise": "y"}, "Did you mean 'maximize'"),
        ({"minimize": "yy"}, "goal.minimize: Unknown output 'yy'"),
        ({"minimize": "v"}, r"such as max\(v\)"),
        ({"minimize": "2 * note"}, "only recorded"),
        ({"minimize": "x"}, "needs no runs"),
        ({"minimize": "y", "maximize": "y"}, "listed twice"),
        ({"minimize": ["y", "z", "x", "max(v)", "min(v)"]}, "1 to 4 objectives"),
        ({"subject_to": "y > 0"}, "1 to 4 objectives"),
        ({"minimize": "y", "subject_to": "z == 1"}, "Give a range"),
        ({"minimize": "y", "subject_to": "v < 1"}, "for each time"),
        ({"minimize": "y", "probability": "y > 1"}, "one goal at a time"),
        ({"probability": "y"}, "compares nothing"),
        ({"match": {"y": 3}}, "Give a mapping"),
        ({"match": {"y": {"value": 3}}}, "Give `std`"),
        ({"match": {"y": {"value": 3, "std": 0}}}, "above zero"),
        ({"match": {"y": {"value": "absent.csv", "std": 1}}}, "absent.csv"),
        ({"match": {"v": {"value": [1, 2], "std": 1}}}, r"call for \(4,\)"),
        ({"match": {"v": {"value": [1, 2], "std": [1, 2, 3], "at": {"time": [0, 1]}}}}, "one for each value"),
        ({"match": {"v": {"value": [1, 2], "std": 1, "at": {"time": [0, 5]}}}}, "measured at 5"),
        ({"match": {"p": {"value": [1], "std": 1, "at": {"depth": [1]}}}}, "Give the gauge"),
        ({"match": {"p": {"value": [1], "std": 1, "at": {"depth": [1], "gauge": ["lfet"]}}}}, "mean 'left'"),
    ],
)
def test_a_mistake_is_named(goal, message):
    with pytest.raises(DoeError, match=message):
        Campaign(INPUTS, OUTPUTS, goal=goal)


def test_a_goals_criterion_needs_that_goal():
    with pytest.raises(DoeError, match="needs a `goal`"):
        Campaign(INPUTS, ["y"], criterion="probability")


def test_the_model_is_interpolated_to_where_values_were_measured():
    at = {"depth": [2.5, 10, 0], "gauge": ["right", "left", "left"]}
    measured = read_measurement(SETTINGS, "p", {"value": [0, 0, None], "std": 1, "at": at})
    assert measured.of(np.array([1.0, 2, 3, 6])) == pytest.approx([3, 3])
    gapped = read_measurement(SETTINGS, "v", {"value": [None, 5, 6, None], "std": 1})
    assert gapped.of(np.array([np.nan, 1, 2, np.nan])) == pytest.approx([1, 2])


@pytest.mark.parametrize(
    "text",
    [
        "time,v,v_std\n0.5,1.5,0.1\n3,2.5,0.2\n",
        "Rig 2\n\nV (volt);Time;v_std;remark\n1,5;0,5;0,1;\n;1;;lost\n\n2,5;3;0,2;\n",
    ],
)
def test_a_files_measurements_are_stored_with_the_campaign(tmp_path, text):
    Path(tmp_path / "rig.csv").write_text(text)
    (tmp_path / "c.yaml").write_text(
        "inputs: {x: [0, 1]}\noutputs: {v: {axes: {time: [0, 4]}}}\ngoal: {match: {v: {value: rig.csv}}}\n"
    )
    Campaign(**read_campaign(tmp_path / "c.yaml").arguments)
    (tmp_path / "rig.csv").unlink()
    stored = Campaign.open(tmp_path / "c.zarr").settings.goal.match
    assert stored == {"v": {"value": [1.5, 2.5], "std": [0.1, 0.2], "at": {"time": [0.5, 3]}}}
