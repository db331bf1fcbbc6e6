"""Curves, fields, members and formulas in the report and in `doe predict`."""

import io

import numpy as np
import pandas
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import qmc

from doe_engine import Campaign, DoeError
from doe_engine.analysis import plots, sobol_indices
from doe_engine.analysis.report import write_report
from doe_engine.analysis.verdict import judge
from doe_engine.cli import main

HERTZ = np.geomspace(1, 100, 12)
OUTPUTS = {
    "gain": {"axes": {"hertz": {"low": 1, "high": 100, "count": 12, "scale": "log"}}, "scale": "log"},
    "heat": {"axes": {"x": [0, 1, 3], "y": [0, 1, 2, 4]}},
    "load": {"axes": {"bar": ["left", "$right$"]}},
}


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    outputs = {name: each | {"model": "components"} for name, each in OUTPUTS.items()}
    outputs["worst"] = {"formula": "max(load)"}
    store = tmp_path_factory.mktemp("fields") / "study.zarr"
    campaign = Campaign({"a": (1, 2)}, outputs, surrogate="stationary", store=store)
    a = 1 + qmc.Halton(1, rng=0).random(7)
    gain = 1 / np.hypot(1, HERTZ / 10 / a)
    gain[0, -3:] = np.nan
    heat = np.exp(-a[..., None] * np.add.outer([0, 1, 3], [0, 1, 2, 4]) / 5)
    campaign.add(a, {"gain": gain, "heat": heat, "load": np.hstack([a**2, 3 / a])})
    return campaign


def predicted(campaign, *options):
    points = campaign.store.with_name("points.csv")
    points.write_text("a\n1.2\n1.7\n")
    return CliRunner().invoke(main, ["predict", str(campaign.store), str(points), *options])


def test_the_report_has_a_verdict_and_pictures_for_each(campaign, tmp_path):
    write_report(campaign, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("predicted whole from all the others") == 3
    assert "A formula, which is predicted from the models of its parts" in page
    assert "of 81 values fall within" in " ".join(judge(campaign.model, "gain").sentences)


def test_the_plots_show_the_prediction(campaign):
    (curve,) = plots.plot_field(campaign, "gain", at={"a": 1.3}, figure=Figure()).axes[0].lines
    assert_allclose(curve.get_data(), [HERTZ, campaign.predict([[1.3]], "gain").mean[0]])
    (mesh,) = plots.plot_field(campaign, "heat", at={"a": 1.3}, figure=Figure()).axes[0].collections
    assert_allclose(mesh.get_array(), campaign.predict([[1.3]], "heat").mean[0].T)


def test_the_wrong_kind_of_output_is_refused_with_the_way_out(campaign):
    with pytest.raises(DoeError, match="plot_slices"):
        plots.plot_field(campaign, "worst")
    for needs_one_number in (sobol_indices, plots.plot_slices, plots.plot_validation, plots.plot_map):
        with pytest.raises(DoeError, match=r"max\(gain\)"):
            needs_one_number(campaign, "gain")


def test_predict_writes_a_column_for_each_entry(campaign):
    table = pandas.read_csv(io.StringIO(predicted(campaign).stdout))
    assert_allclose(table["heat_std[x=1.0][y=4.0]"], campaign.predict([1.2, 1.7], "heat").std[:, 1, 3])
    assert_allclose(table["worst"], [2.5, 2.89], rtol=0.01)


def test_the_long_table_becomes_a_labelled_array(campaign):
    text = predicted(campaign, "--long", "--output", "heat", "--output", "2 * worst").stdout
    data = pandas.read_csv(io.StringIO(text), index_col=["point", "x", "y"]).to_xarray()
    assert_allclose(data["heat"], campaign.predict([1.2, 1.7], "heat").mean)
    assert_allclose(data["2 * worst"].sel(x=3, y=0), [5, 5.78], rtol=0.01)
    assert "'gain' and 'heat' have different axes" in predicted(campaign, "--long").output
