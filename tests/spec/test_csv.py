import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doe_engine import Campaign, DoeError
from doe_engine.spec.csv_reader import read_points, read_runs
from doe_engine.spec.csv_writer import unguard, write_csv
from doe_engine.spec.settings import Settings

ARGUMENTS = {
    "inputs": {
        "mach": (0, 1),
        "Re": (1e3, 1e7),
        "metal": {"choices": ["steel", "=tin"]},
        "K": {"value": 300},
    },
    "outputs": ["lift", "drag"],
    "sources": {"fine": {}, "coarse": {}},
}
SETTINGS = Settings.parse(ARGUMENTS)
CLEAN = "mach,Re,metal,lift,drag\n0.75,100000,steel,-1234.5,1.5e-05\n0.125,2500,=tin,0.5,\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "runs.csv").write_bytes(text.encode(encoding))
        return tmp_path / "runs.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        GERMAN,
        "sep=;\n" + GERMAN.replace("100000", "100.000").replace("-1234", "−1.234"),
        GERMAN.replace("100000", "100\u00a0000"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",\n", ",NaN\n").replace(",", "   "),
        "# " + CLEAN.replace(",\n", ",nan\n").replace(",", " "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        "\ufeff" + CLEAN.upper(),
        '"Wing" lift and drag by mach Re metal\n\nmach,0.8\n' + CLEAN,
        CLEAN.replace("lift", "Lift (N)").replace("mach", "mach [-]"),
        CLEAN.replace("100000", '"100,000"').replace("e-05", "D-05").replace(",\n", ",#N/A\n"),
        CLEAN.replace("\n0.125", "\nmach,Re,metal,lift,drag\n0.125"),
        ',drag,note,K,lift,metal,Re,mach\n0,1.5e-5,"a,\nb",300.0,-1234.5,steel,1e5,.75\n1,,,300,.5,=tin,2500,.125',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(save, text):
    runs = read_runs(save(text), SETTINGS)
    expected = {"mach": [0.75, 0.125], "Re": [1e5, 2500], "metal": ["steel", "=tin"], "K": [300, 300]}
    expected |= {"lift": [-1234.5, 0.5], "drag": [1.5e-5, np.nan]}
    np.testing.assert_equal({name: column.tolist() for name, column in runs.columns.items()}, expected)
    assert runs.sources == ["fine", "fine"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.5", "#DIV/0!"), "line 3, column 'lift': '#DIV/0!' is not a number"),
        ("Title\n\n" + CLEAN.replace("2500", ""), "line 5, column 'Re': .*not an empty cell"),
        (CLEAN.replace("steel", "gold"), "line 2, column 'metal': .*not 'gold'"),
        (CLEAN.replace("0.75", "0,75"), "line 2: This row has 6 cells"),
        (CLEAN[:-7], "line 3: This row has 3 cells"),
        (CLEAN.replace("steel", '"steel'), "line 2: This is not valid CSV"),
        (GERMAN.replace("0,5", "0.5"), "line 3, column 'lift': .*decimal comma"),
        (CLEAN.replace("2500", "25_00"), "line 3, column 'Re'"),
        (CLEAN.replace("Re", "reynolds"), "line 1: There is no column 'Re' among 'mach', 'reynolds'"),
        (CLEAN.replace("drag", "lift"), "line 1: 2 columns could be 'lift'"),
        (CLEAN.replace("lift,drag", "cl,cd"), "No column is named as an output"),
        ("solver,mach,Re,metal,lift\ncoarse,1,1,steel,1\n", "'solver' seems to name each run's source"),
        ("\n,,\n", "line 2: There is no column"),
        ("", "is empty"),
    ],
)
def test_a_mistake_is_named_by_line_and_column(save, text, message):
    with pytest.raises(DoeError, match=message):
        read_runs(save(text), SETTINGS)


@pytest.mark.parametrize(("cell", "with_point", "with_comma"), [("1.250", 1.25, 1250), ("1,250", 1250, 1.25)])
def test_an_ambiguous_number_is_never_guessed(save, cell, with_point, with_comma):
    path = save(f"mach;Re;metal\n1;{cell};steel\n")
    with pytest.raises(DoeError, match=f"line 2, column 'Re': '{cell}' may have a decimal mark"):
        read_points(path, SETTINGS.space)
    assert read_points(path, SETTINGS.space, decimal=".")["Re"] == [with_point]
    assert read_points(path, SETTINGS.space, decimal=",")["Re"] == [with_comma]


def test_one_column_may_have_decimal_commas(save):
    space = Settings.parse({"inputs": {"x": (0, 1)}}).space
    assert read_points(save("x\n0,5\n0,25\n"), space)["x"].tolist() == [0.5, 0.25]


def test_names_that_differ_only_in_case_are_kept_apart(save):
    space = Settings.parse({"inputs": {"T": (0, 9), "t": (0, 9)}}).space
    assert read_points(save("t,T\n1,2\n"), space) == {"T": [2], "t": [1]}


def test_another_encoding_matters_only_in_the_cells_that_are_read(save):
    assert len(read_runs(save("Essai à 20 °C\n" + CLEAN, "cp1252"), SETTINGS).sources) == 2
    with pytest.raises(DoeError, match="Save the file as UTF-8"):
        read_runs(save(CLEAN, "utf-16"), SETTINGS)


def test_columns_are_renamed_and_sources_read(save, caplog):
    path = save("solver,M,mach,Re,metal,CL\nCoarse,0.5,9,1,steel,2\nfine,0.6,9,1,steel,nan\n")
    rename = {"M": "mach", "cl": "lift"}
    runs = read_runs(path, SETTINGS, source_column="solver", rename=rename)
    assert (runs.sources, runs.columns["mach"].tolist()) == (["coarse", "fine"], [0.5, 0.6])
    assert "no column for drag" in caplog.text
    assert read_runs(path, SETTINGS, source="coarse", rename=rename).sources == ["coarse", "coarse"]
    with pytest.raises(DoeError, match="no column 'CD'"):
        read_runs(path, SETTINGS, source="fine", rename=rename | {"CD": "drag"})
    with pytest.raises(DoeError, match="Did you mean 'lift'"):
        read_runs(path, SETTINGS, rename={"CL": "lfit"})


def test_an_export_imports_exactly_and_only_once(save):
    campaign, copy = (Campaign(**ARGUMENTS, surrogate="stationary") for _ in range(2))
    done, failed, cancelled, _pending = campaign.ask(4)
    campaign.tell(done, {"lift": -1 / 3})
    campaign.fail(failed, '=1+1;@A1\n-"quoted", too')
    campaign.cancel(cancelled)
    campaign.add([[0.1, 1e4, "=tin"]], [[1e-300, 2]], source="coarse")
    stream = io.StringIO()
    write_csv(campaign.runs, stream)
    assert stream.getvalue().startswith(
        "run_id,run_source,run_status,mach,Re,metal,K,lift,drag,run_cost,run_seconds,run_reason\n"
    )
    runs = read_runs(save(stream.getvalue()), SETTINGS)
    assert [c.add(runs.columns, source=runs.sources, reasons=runs.reasons) for c in (campaign, copy)] == [
        0,
        3,
    ]
    for name in campaign.runs.keys() - {"run_id", "run_cost"}:
        np.testing.assert_array_equal(copy.runs[name], campaign.runs[name][[0, 1, 4]])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("=+-@'\" ;,\t\na1", max_size=8))
def test_no_text_becomes_a_formula_at_any_separator(text):
    stream = io.StringIO()
    write_csv({"id": [1], "text": [text]}, stream)
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(stream.getvalue()), delimiter=delimiter)
        assert not [cell for row in rows for cell in row if cell.strip().startswith(("=", "+", "-", "@"))]
    assert unguard(list(csv.reader(io.StringIO(stream.getvalue())))[1][1]) == text
