"""All that a run may give: noise, derivatives, curves and fields."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

from doe_engine import Campaign, DoeError
from doe_engine.loop.snapshot import make_history
from doe_engine.spec.csv_reader import read_runs
from doe_engine.spec.csv_writer import write_csv

NAN = np.nan
INPUTS = {"a": (0, 2), "re": {"low": 1, "high": 100, "scale": "log"}, "metal": {"choices": ["steel", "tin"]}}
OUTPUTS = {
    "lift": {"gradient": True, "unit": "kN"},
    "drag": {"scale": "log", "gradient": True},
    "v": {"axes": {"time": {"low": 0, "high": 3, "count": 4}}},
    "p": {"axes": {"x": [0, 0.1, 0.3], "y": [1, 0]}, "scale": "log"},
    "stress": {"axes": {"bar": ["left", "a], b"]}, "learn": False},
    "peak": {"formula": "max(v) * a"},
    "double": {"formula": "2 * stress"},
}
POINT = {"a": 0.5, "re": 10, "metal": "tin"}
WHOLE = {"lift": 1.0, "lift_std": 0.1, "dlift/da": 3.0, "drag": 2.0, "v": [1, 2, 4, 3]}
WHOLE |= {"p": [[1, 2], [3, 4], [5, 6]], "stress": [7, 8]}


def make(outputs=OUTPUTS, **arguments):
    return Campaign(INPUTS, outputs, surrogate="stationary", **arguments)


def told(*results, **arguments):
    campaign = make(**arguments)
    for result in results:
        campaign.tell(campaign.queue(POINT)[0], result)
    return campaign


def history(campaign):
    with campaign._ledger.current() as ledger:
        return make_history(ledger.records, ledger.layout)


def assert_same_runs(one, other):
    assert list(one) == list(other)
    for name in one.keys() - {"run_cost"}:
        np.testing.assert_array_equal(one[name], other[name], name)


def test_everything_that_was_told_is_in_the_runs_with_its_formulas():
    campaign = told(WHOLE, {"v": np.arange(4.0)}, None)
    runs = campaign.runs
    assert runs["run_status"].tolist() == ["done", "done", "failed"]
    assert "drag_std" not in runs and runs["p"].shape == (3, 3, 2)
    np.testing.assert_equal({name: runs[name][0].tolist() for name in WHOLE}, WHOLE)
    np.testing.assert_equal(
        {name: np.asarray(value).tolist() for name, value in campaign.result(0).items()}, WHOLE
    )
    np.testing.assert_array_equal(runs["peak"], [2, 1.5, NAN])
    data = runs.to_xarray()
    assert (data.p.sel(run_id=0, x=0.1, y=0), data["double"].sel(run_id=0, bar="left")) == (4, 14)
    assert runs.to_pandas().loc[0, "v"].tolist() == WHOLE["v"]


def test_a_curve_is_copied_in_and_out_and_cannot_be_told_otherwise():
    curve = np.arange(4.0)
    campaign = told({"v": curve}, outputs={"v": OUTPUTS["v"]})
    campaign.tell(0, curve)
    campaign.tell(0, pd.Series(curve))
    curve[0] = campaign.runs["v"][0, 1] = campaign.result(0)["v"][2] = 9
    assert campaign.runs["v"].tolist() == [[0, 1, 2, 3]]
    with pytest.raises(DoeError, match="already has the result"):
        campaign.tell(0, curve)


@pytest.mark.parametrize(
    ("time", "values", "expected"),
    [
        ([0, 0.5, 2.5], [0, 1, 5], [0, 2, 4, NAN]),
        ([3, 1], [0, 2], [NAN, 2, 1, 0]),
        ([1e-9, 2.9999999], [1, 1], [1, 1, 1, 1]),
        ([0, 1, 1, 3], [0, 1, 5, 7], [0, 5, 6, 7]),
        ([0, 1, 1.5, 3], [0, 1, NAN, 3], [0, 1, NAN, 3]),
        ([0, 2, NAN], [0, 4, NAN], [0, 2, 4, NAN]),
        ([1], [5], [NAN, 5, NAN, NAN]),
    ],
)
def test_a_curve_on_the_solvers_steps_is_resampled_and_kept_as_well(tmp_path, time, values, expected):
    campaign = Campaign.open(told({"v": values, "time": time}, store=tmp_path / "s.zarr").store)
    np.testing.assert_array_equal(campaign.runs["v"], [expected])
    steps = ~np.isnan(time)
    np.testing.assert_equal(campaign.result(0), {"v": np.array(values)[steps], "time": np.array(time)[steps]})


@given(st.integers(0, 1000))
def test_a_field_is_resampled_as_scipy_does(seed):
    rng = np.random.default_rng(seed)
    x, y = np.sort(rng.uniform(-0.2, 0.5, 9)), np.sort(rng.uniform(-2, 3, 7))
    values = rng.random((9, 7))
    grid = np.stack(np.meshgrid([0, 0.1, 0.3], [1, 0], indexing="ij"), axis=-1)
    expected = RegularGridInterpolator((x, y), values, bounds_error=False)(grid)
    np.testing.assert_allclose(told({"p": values, "x": x, "y": y}).runs["p"][0], expected)


def test_values_that_carry_names_are_put_in_the_declared_order():
    field = xarray.DataArray(np.transpose(WHOLE["p"]), dims=["y", "x"])
    runs = told({"p": field, "stress": {"a], b": 8, "left": 7}}).runs
    assert (runs["p"][0].tolist(), runs["stress"][0].tolist()) == (WHOLE["p"], WHOLE["stress"])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"v": [1, 2, 3]}, r"shape \(3,\), but its axes call for \(4,\).*as 'time'"),
        ({"v": 1.0}, r"shape \(\), but .*\(4,\)"),
        ({"p": np.ones((2, 3))}, r"shape \(2, 3\), but .*\(3, 2\)"),
        ({"v": [1, 2, 3, 4], "time": [0, 1]}, r"shape \(4,\), but .*given time call for \(2,\)"),
        ({"v": [1, 2, 3], "time": [0, 2, 1]}, "both rise and fall"),
        ({"p": [[1, 2], [3], [4, 5]]}, "must be real numbers"),
        ({"v": [1j, 2, 3, 4]}, "must be real numbers"),
        ({"stress": {"top": 1}}, "Unknown member of stress 'top'"),
        ({"lift": 1, "peak": 2}, "is a formula"),
        ({"lift": 1, "dlift/dRe": 2}, "Did you mean 'dlift/dre'"),
        ({"lift": 1, "v_std": 2}, "only for an output that is one number"),
    ],
)
def test_a_wrong_result_is_refused_by_name_and_shape(result, message):
    campaign = make()
    (trial,) = campaign.ask()
    with pytest.raises(DoeError, match=message):
        campaign.tell(trial, result)
    assert campaign.pending == [trial]


@pytest.mark.parametrize(
    ("result", "status", "reason"),
    [
        ({"v": [1, np.inf, 3, 4]}, "done", "v has infinite values"),
        ({"p": np.zeros((3, 2))}, "done", "too low for its log scale"),
        ({"lift": 1, "lift_std": -1}, "done", "lift_std is negative"),
        ({"lift": 1e300}, "done", "too large"),
        ({"v": [1, 2], "time": [7, 8]}, "failed", "reach no coordinate"),
        ({"v": [], "time": [], "dlift/da": 1}, "failed", "no output"),
    ],
)
def test_what_is_unusable_is_named_in_the_reason(result, status, reason):
    outcome = told(result).outcome(0)
    assert outcome[0] == status and reason in outcome[1]


def test_the_planner_gets_them_on_its_own_scales():
    def drag(a, re):
        return np.exp(a) * re**2

    campaign = told(
        {"drag": drag(0.5, 10), "ddrag/da": drag(0.5, 10), "ddrag/dre": drag(0.5, 10) / 5, "drag_std": 3},
        WHOLE,
        {"v": [1, 2, 3, 4]},
        {"stress": [1, 2]},
    )
    seen, space = history(campaign), campaign.settings.space

    def encoded(cube):
        return np.log(drag(*space.decode(cube)[:, :2].T))

    steps = 1e-6 * np.eye(4)[:2]
    slopes = (encoded(seen.X[0] + steps) - encoded(seen.X[0] - steps)) / 2e-6
    np.testing.assert_allclose(seen.gradients[1][0], [*slopes, NAN, NAN])
    np.testing.assert_array_equal(seen.gradients[0][:2], [[NAN] * 4, [6, NAN, NAN, NAN]])
    np.testing.assert_allclose(seen.noise[0], [NAN, 0.01, NAN, NAN])
    np.testing.assert_allclose(seen.noise[1][0], (3 / drag(0.5, 10)) ** 2)
    assert (seen.Y.shape, list(seen.fields)) == ((4, 2), ["v", "p"])
    np.testing.assert_array_equal(seen.fields["p"][:2], [[NAN] * 6, np.log(np.arange(1, 7))])
    assert seen.failed.tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    "form", [lambda runs: runs, lambda runs: runs.to_pandas(), lambda runs: runs.to_xarray()]
)
def test_a_table_of_runs_can_be_added_in_any_form(form):
    campaign, copy = told(WHOLE, {"v": [0, 5], "time": [0, 2.5]}, None, {"lift": 9}), make()
    campaign.exclude(3, "a slip")
    assert [each.add(form(campaign.runs)) for each in (copy, copy, campaign)] == [4, 0, 0]
    assert_same_runs(copy.runs, campaign.runs)


def test_curves_are_added_as_an_array_or_each_on_its_own_steps():
    campaign, X = make({"v": OUTPUTS["v"]}), [[0, 1, "tin"], [1, 1, "tin"]]
    campaign.add(X, np.ones((2, 4)))
    campaign.add(X, {"v": [[0, 3], [0, 6]], "time": [0, 3]})
    campaign.add(X, {"v": [[0, 1], [3, 3, 3]], "time": [[0, 1], [0, 1, 2]]})
    campaign.add(POINT | {"v": [4, 3, 2, 1]})
    expected = [[1] * 4, [1] * 4, [0, 1, 2, 3], [0, 2, 4, 6], [0, 1, NAN, NAN], [3, 3, 3, NAN], [4, 3, 2, 1]]
    np.testing.assert_array_equal(campaign.runs["v"], expected)
    with pytest.raises(DoeError, match=r"shape \(4, 2\), but 2 runs call for \(2, 4\)"):
        campaign.add(X, np.ones((4, 2)))
    with pytest.raises(DoeError, match=r"Row 0 .*shape \(5,\), but its axes call for \(4,\)"):
        campaign.add(X, np.ones((2, 5)))


def imported(campaign, text, path):
    path.write_text(text, encoding="utf-8")
    read = read_runs(path, campaign.settings)
    return campaign.add(read.columns, source=read.sources, reasons=read.reasons)


def exported(campaign):
    runs, stream = campaign.runs, io.StringIO()
    write_csv(runs, stream, runs.axes)
    return stream.getvalue()


def test_an_export_imports_exactly_and_only_once(tmp_path):
    campaign, copy = told(WHOLE, {"v": [0, 1 / 3], "time": [0, 2.5]}, None, {"lift": 9}), make()
    campaign.exclude(3, "a slip")
    text = exported(campaign)
    assert "v[time=1.0]" in text and "p[x=0.3][y=0.0]" in text
    assert [imported(each, text, tmp_path / "runs.csv") for each in (copy, copy, campaign)] == [4, 0, 0]
    assert_same_runs(copy.runs, campaign.runs)


def test_a_header_of_any_length_is_read(tmp_path):
    outputs = {"s": {"axes": {"node": 12_000}}}
    campaign, copy = told({"s": np.arange(12_000) / 7}, outputs=outputs), make(outputs)
    imported(copy, exported(campaign), tmp_path / "runs.csv")
    assert_same_runs(copy.runs, campaign.runs)


@pytest.mark.parametrize(
    "text",
    [
        "v[time=3],V [Time = 0],v[time=1],v[time=2],a,re,metal\n3.5,0.5,1.5,2.5,1,1,tin",
        "a;re;metal;v[time=-0,5];v[time=3,5]\n1;1;tin;0;4,0",
        'a,re,metal,v (V)\n1,1,tin,"[0.5, 1.5, 2.5, 3.5]"',
        f'a,re,metal,time,v\n1,1,tin,"{json.dumps([0, 3, None])}","[0.5, 3.5, nan]"',
    ],
)
def test_a_curve_is_read_from_columns_or_from_a_list(tmp_path, text):
    campaign = make()
    imported(campaign, text, tmp_path / "runs.csv")
    assert campaign.runs["v"].tolist() == [[0.5, 1.5, 2.5, 3.5]]


@pytest.mark.parametrize(
    ("titles", "cells", "message"),
    [
        ("v[0],v[1]", "1,2", r"line 1: .*like 'v\[axis=0\]'"),
        ("v[t=0],v[t=1]", "1,2", r"line 1: .*like 'v\[time=0.0\]'"),
        ("v[time=0],v[time=0.0]", "1,2", "there twice"),
        ("v[time=0],v[time=nan]", "1,2", "as finite numbers"),
        ("stress[bar=top]", "1", "Unknown member of bar 'top'"),
        ("v[time=0],v[time=1]", "1,oops", r"line 2: In the column 'v\[time=1\]', 'oops' is not a number"),
        ("lift (N)", "1", "line 1, column 'lift \\(N\\)': This is in N, and the output in kN"),
        ("v", "1", "line 2, column 'v': Give a list"),
        ("v", '"[1, 2]"', r"line 2.*shape \(2,\), but its axes call for \(4,\)"),
    ],
)
def test_a_mistake_in_a_file_of_curves_is_named(tmp_path, titles, cells, message):
    with pytest.raises(DoeError, match=message):
        imported(make(), f"a,re,metal,{titles}\n1,1,tin,{cells}\n", tmp_path / "runs.csv")


def test_a_title_may_give_the_declared_unit(tmp_path):
    assert imported(make(), "a,re,metal,Lift [kN]\n1,1,tin,2\n", tmp_path / "runs.csv") == 1


def test_choices_that_differ_in_their_spaces_stay_apart(tmp_path):
    options = ["a", " a", "a ", " =a", ""]
    campaign, copy = (Campaign({"kind": {"choices": options}}, surrogate="stationary") for _ in range(2))
    campaign.add(options, range(5))
    imported(copy, exported(campaign), tmp_path / "runs.csv")
    assert copy.runs["kind"].tolist() == options
