"""`doe answer`, and the report's first section."""

import html
import json
from pathlib import Path

import pytest

from doe_engine import Campaign
from tests.goals.studies import DISC, NORMAL, SQUARE, disc, given

GOALS = {
    "optimum": (DISC | {"subject_to": "g <= 0.2"}, "The best allowed run is run", "runs", 1),
    "front": ({"minimize": ["f", "g"]}, "The trade-off between f and g", "runs", 1),
    "none": (DISC | {"subject_to": "g < 0"}, "None of the 12 runs", "runs", 1),
    "probability": ({"probability": "f > 1.4745"}, "The probability of f > 1.4745 is 0.125", "estimate", 1),
    "match": ({"match": {"f": {"value": 1, "std": 0.02}}}, "The measurements are explained", "samples", 2),
}


@pytest.mark.parametrize(("goal", "words", "key", "pictures"), GOALS.values(), ids=GOALS)
def test_the_command_and_the_report_open_with_the_answer(doe, goal, words, key, pictures):
    given({"a": (0, 1)}, ["f", "g"], lambda a: disc(a, 0.6), 12, goal=goal, store="c.zarr").model.save(
        "m.npz"
    )
    printed = doe("answer", "c.zarr").output
    assert printed.startswith(words) and doe("answer", "m.npz").output.startswith(words)
    assert key in json.loads(doe("answer", "c.zarr", "--json").output)
    doe("report", "c.zarr", "-o", "r.html")
    first = Path("r.html").read_text().split("<section")[1]
    assert printed.splitlines()[0] in html.unescape(first) and first.count("<img") == pictures


def test_learning_is_answered_by_the_outputs_distributions(doe):
    given({"a": NORMAL}, ["y"], lambda a: 3 + 2 * a, store="c.zarr")
    found = json.loads(doe("answer", "c.zarr", "--json").output)["outputs"]["y"]
    assert found["quantiles"]["0.95"]["estimate"] == pytest.approx(3 + 2 * 1.645, rel=0.01)
    doe("report", "c.zarr", "-o", "r.html")
    assert "y has a mean of" in Path("r.html").read_text().split("<section")[1]


def test_before_any_result_there_is_no_answer(doe):
    Campaign(SQUARE, ["f", "g"], goal=DISC, store="c.zarr")
    assert "no result for 'f' yet" in doe("answer", "c.zarr", code=1).output
    doe("report", "c.zarr", "-o", "r.html")
    assert "There is no answer yet" in Path("r.html").read_text()
