"""Curves, fields, noise and derivatives, from functions and from the files that solvers write."""

import io
import json
import shutil

import numpy as np
import pytest

from doe_engine import Campaign, SpecError
from doe_engine.run.session import prepare
from doe_engine.run.workspace import RunFolders
from doe_engine.spec.simulator import SimulatorSpec
from doe_engine.spec.trial import Trial

CURVE = {"v": {"axes": {"time": [0, 1, 2]}}}
FIELD = {"p": {"axes": {"a": [0, 1], "b": [0, 1, 2]}}}
MEMBERS = {"stress": {"axes": {"bar": ["left", "right"]}}}
TRIAL = Trial(0, "simulator", {"x": 0.5})


@pytest.fixture
def make(tmp_path):
    def make(outputs, given):
        (simulator,) = prepare(Campaign({"x": (0, 1)}, outputs).settings, given, tmp_path).values()
        try:
            return simulator.run(TRIAL, RunFolders(tmp_path / "runs", "id"))
        finally:
            simulator.release()

    return make


@pytest.fixture
def read(make, tmp_path):
    """The result of a solver that writes this content to a file."""

    def read(outputs, content, file="out.txt", **places):
        (tmp_path / "given").write_bytes(content if isinstance(content, bytes) else content.encode())
        shutil.rmtree(tmp_path / "runs", ignore_errors=True)
        return make(outputs, SimulatorSpec(command=["cp", "../../given", file], read_from=file, read=places))

    return read


def plain(result):
    assert result.problem is None
    return json.loads(json.dumps(result.outputs, default=lambda array: array.tolist()))


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


NGSPICE_PRINT = """\
Circuit: * v against time
Node                                   Voltage
----                                   -------
in                                           0

No. of Data Rows : 3
                     Transient Analysis  Sat Jan  2 16:28:38  2027
------------------------------------------------------------------
Index   time            v(out)
------------------------------------------------------------------
0\t0.000000e+00\t5.000000e+00\t
1\t5.000000e-01\t6.000000e+00\t
\f
Index   time            v(out)
------------------------------------------------------------------
2\t2.000000e+00\t-7.00000e+00\t
                     Transient Analysis  Sat Jan  2 16:28:38  2027
------------------------------------------------------------------
Index   time            i(v1)
------------------------------------------------------------------
0\t0.000000e+00\t1.000000e+00\t
ngspice-39 done
"""


@pytest.mark.parametrize(
    "text",
    [
        NGSPICE_PRINT,
        " time   v(out)  time  i(v1) \n 0 5 0 1 \n .5 6 .5 1 \n 2 -7 2 1 \n",
        "time,v\n0,5\n,\n0.5,6\n2,-7",
        '\ufeff"Time (s)";"V [mV]";\r\n0;5,0;\r\n\r\n0,5;6;\r\n2;-7;\r\n',
        "# v of circuit\n# time v\n0 5\n# halfway\n0.5 6\n2 -7 # end\n",
        "v against time\n  time (s)   v (V)\n0 0.5D+01\n0.5 0.6D+01\n0.2D+01-0.7D+01\n\n42 iterations\n",
        "time v\n(s) (V)\n0 5\n0.5 6\nWarning: slow\nelapsed 3 s\n2 -7\n",
        "time v\n0 111\n1 111\n2 111\ntime v\n0 5\n0.5 6\n2 -7\n",
        "*********\ntime v\n*********\n0 5\n0.5 6\n2 -7\n*********\n",
        "time v state\n0 5 ok\n0.5 6 ok\n2 -7 ok\n",
        'TITLE = "a run"\nVARIABLES = "time" "v"\nZONE I=3\n0 5\n0.5 6\n2 -7\n',
        "| time | v |\n|---|---|\n| 0 | 5 |\n| 0.5 | 6 |\n| 2 | -7 |\n",
        "time v\n0.5 6\n2 -7\n0.5 6\n0 5\n",
        'step 1\n{"time": [0, 0.5, 2], "v": [5, 6.0D+00, -7]}\n',
    ],
)
def test_a_curve_and_its_own_steps_are_read_as_solvers_write_them(read, text):
    assert plain(read(CURVE, text)) == {"v": [5, 6, -7], "time": [0, 0.5, 2]}


def test_an_aerofoils_polar_is_read_with_the_angles_that_converged(read):
    polar = """
       XFOIL         Version 6.99

 Calculated polar for: NACA 2412

 1 1 Reynolds number fixed          Mach number fixed

 xtrf =   1.000 (top)        1.000 (bottom)
 Mach =   0.000     Re =     1.000 e 6     Ncrit =   9.000

   alpha    CL        CD       CDp       CM     Top_Xtr  Bot_Xtr
  ------ -------- --------- --------- -------- -------- --------
   0.000   0.2371   0.00564   0.00049  -0.0520   0.6517   0.6795
   2.000   0.4497   0.00578   0.00079  -0.0481   0.5256   0.9676
  -1.000   0.1300   0.00600   0.00050  -0.0530   0.7126   0.4530
"""
    axes = {"axes": {"alpha": [-1, 0, 1, 2]}}
    result = read({"lift": axes, "drag": axes}, polar, lift={"column": "CL"}, drag={"column": "cd"})
    assert plain(result) == {
        "alpha": [-1, 0, 2],
        "lift": [0.13, 0.2371, 0.4497],
        "drag": [0.006, 0.00564, 0.00578],
    }


@pytest.mark.parametrize(
    ("outputs", "text", "places", "expected"),
    [
        (
            CURVE,
            "2\n0 5 0 1\n2 6 2 1\n",
            {"v": {"column": 2}, "time": {"column": 1}},
            {"v": [5, 6], "time": [0, 2]},
        ),
        (CURVE, "5\n6\n7\n", {}, {"v": [5, 6, 7]}),
        (CURVE, '{"v": [5, 6, 7], "time": [0, 0.5, 2]}', {"v": {}}, {"v": [5, 6, 7], "time": [0, 0.5, 2]}),
        (CURVE, "[5, 6, 7]", {}, {"v": [5, 6, 7]}),
        (CURVE, "v = 1 1 1\nv = 5, 6, 0.7D+01\n", {"v": "v = (.*)"}, {"v": [5, 6, 7]}),
        (FIELD, "1 2 3\n4 5 6\n", {}, {"p": [[1, 2, 3], [4, 5, 6]]}),
        (
            FIELD,
            "b a p\n0 0 1\n0 1 4\n\n2 0 3\n2 1 6\n",
            {},
            {"p": [[1, 3], [4, 6]], "a": [0, 1], "b": [0, 2]},
        ),
        (MEMBERS, "bar,stress\nRight,2\nleft,1\n", {}, {"stress": {"left": 1, "right": 2}}),
        (MEMBERS, "name stress\nright 2\nleft 1\n", {}, {"stress": {"left": 1, "right": 2}}),
        (
            ["y"],
            "step y e\n1 111 1\n2 5 .1\n",
            {"y": {"column": "y"}, "y_std": {"column": 3}},
            {"y": 5, "y_std": 0.1},
        ),
        ({"y": {"gradient": True}}, '{"y": 5, "y_std": null, "dy/dx": 3}', {}, {"y": 5, "dy/dx": 3}),
    ],
)
def test_other_layouts(read, outputs, text, places, expected):
    assert plain(read(outputs, text, **places)) == expected


def test_gaps_in_a_curve_are_missing_entries(read):
    assert np.isnan(read(CURVE, "time,v\n0,5\n1,*****\n1.5,\n2,NaN\n").outputs["v"]).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("outputs", "content", "message"),
    [
        (CURVE, "v\n5\n6\n", "shape (2,), but its axes call for (3,)"),
        (
            CURVE,
            '{"v": [5, 6, 7], "time": [0, 2]}',
            "shape (3,), but its axes and the given time call for (2,)",
        ),
        (CURVE, '{"v": [5, 6, 7], "time": [0, "late", 2]}', "time is not real numbers"),
        (CURVE, '{"v": [5, 6], "time": [8, 9]}', "reach no coordinate"),
        (FIELD, "1 2\n3 4\n5 6\n", "shape (3, 2), but its axes call for (2, 3)"),
        (FIELD, '{"p": [[1, 2, 3], [4, 5]]}', "rows of one length"),
        (FIELD, "a b p\n0 0 1\n0 1 2\n1 0 3\n", "grid of shape (2, 2)"),
        (["y"], '{"y": [1, 2]}', "shape (2,), but is declared as one number"),
        (CURVE, "time v\n0 5\n1 6\n2", "line 4 does not fit"),
        (CURVE, "time v\n0 5\n1 diverged\n", "line 3: 'diverged' is not a number"),
        (CURVE, "time v\n0 111\n2 111\ntime v\n", "line 4 has no rows"),
        (CURVE, "time v\n0 5\n1 6\n2 7\n1 8\n0 9\n", "both rise and fall"),
        (CURVE, "time v v\n0 5 1\n2 6 1\n", "complex"),
        (CURVE, "Index time v\n0\t0.0\t5.0,\t1.0\t\n1\t2.0\t6.0,\t1.0\t\n", "shape"),
        (CURVE, "time;v\n0;1,234\n2;5,678\n", "decimal mark or a thousands mark"),
        (MEMBERS, "bar,stress\nleft,1\nleft,2\n", "line 3"),
        (CURVE, npy(np.ones(4)), "shape (4,), but its axes call for (3,)"),
        (CURVE, npy(np.ones(3))[:-1], "not a whole .npy file"),
        (CURVE, b"", "not a whole .npy file"),
        (CURVE, npy(np.ones(3) * 1j), "complex128"),
        (CURVE, npy(np.array([1, 2, print], dtype=object)), "not a whole .npy file of numbers"),
    ],
)
def test_what_cannot_be_trusted_is_a_failed_run_that_says_why(read, outputs, content, message):
    result = read(outputs, content, "out.npy" if isinstance(content, bytes) else "out.txt")
    assert result.outputs == {}
    assert message in result.problem


def test_one_number_from_a_column_is_never_an_earlier_rows(read):
    assert read(["y"], "step,y\n1,111\n2,*****\n", "out.csv").outputs == {}
    assert read(["y"], "111\n*****\n", y={"column": 1}).outputs == {}
    assert read(["y"], "step,y\n1,111\n2,5\n", "out.csv").outputs == {"y": 5}


def test_outputs_come_from_several_files_and_return_from_a_receipt(make, tmp_path):
    field = np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))
    np.save(tmp_path / "field.npy", field)
    spec = SimulatorSpec(
        command=["sh", "-c", "cp ../../field.npy p.npy; echo 'lift = 2'; echo 5 6 7 > v.txt"],
        read={"p": {"file": "p.npy"}, "v": {"file": "v.txt"}, "lift": r"lift = (\S+)"},
    )
    outputs = FIELD | CURVE | {"lift": {}, "peak": {"formula": "max(p)"}}
    expected = {"p": field.tolist(), "v": [5, 6, 7], "lift": 2}
    assert plain(make(outputs, spec)) == expected
    (tmp_path / "field.npy").unlink()
    assert plain(make(outputs, spec)) == expected


def test_two_curves_cannot_bring_different_steps_for_one_axis(read):
    result = read(CURVE | {"w": CURVE["v"]}, "time v\n0 5\n2 6\n\ntime w\n0 5\n1 6\n")
    assert list(result.outputs) == ["v", "time"]
    assert "differs from another output's" in result.problem


def test_a_formula_is_never_asked_of_the_simulator(read):
    outputs = {"y": {}, "twice": {"formula": "2 * y"}}
    assert plain(read(outputs, '{"y": 5, "twice": 111}')) == plain(read(outputs, "5")) == {"y": 5}
    with pytest.raises(SpecError, match="twice"):
        read(outputs, "5", y="(.)", twice="(.)")


def test_a_function_may_return_labelled_arrays(make):
    pytest.importorskip("xarray")

    def labelled(x):
        import pandas
        import xarray

        field = xarray.DataArray([[1, 4], [2, 5], [3, 6]], dims=["b", "a"])
        return {"p": field, "v": pandas.Series([5, 6, 7]), "stress": pandas.Series({"right": 2, "left": 1})}

    assert plain(make(FIELD | CURVE | MEMBERS, labelled)) == {
        "p": [[1, 2, 3], [4, 5, 6]],
        "v": [5, 6, 7],
        "stress": {"left": 1, "right": 2},
    }


def test_all_that_a_function_gives_reaches_the_store(tmp_path):
    def simulate(x):
        steps = np.array([0, 0.5, 1.5])
        return {
            "y": x,
            "y_std": 0.1,
            "dy/dx": 1,
            "time": steps,
            "v": x * steps,
            "big": np.full((300, 300), x),
        }

    outputs = {
        "y": {"gradient": True},
        "v": CURVE["v"] | {"learn": False},
        "big": {"axes": {"row": 300, "column": 300}, "learn": False},
    }
    campaign = Campaign({"x": (0, 1)}, outputs, surrogate="stationary", budget=2, store=tmp_path / "s.zarr")
    campaign.run(simulate, workers=1)
    runs = Campaign.open(tmp_path / "s.zarr").runs
    assert runs["v"] == pytest.approx(runs["x"][:, None] * [0, 1, np.nan], nan_ok=True)
    assert (runs["big"] == runs["x"][:, None, None]).all()
    assert (runs["y_std"].tolist(), runs["dy/dx"].tolist()) == ([0.1, 0.1], [1, 1])
