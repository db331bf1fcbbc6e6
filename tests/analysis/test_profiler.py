"""The report of a mixture with a region where runs fail, a wrong run and a validation."""

import json
import re
import shutil
from html import unescape

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure

from doe_engine import Campaign
from doe_engine.analysis import plots
from doe_engine.analysis.plots.canvas import space_log_ticks
from doe_engine.cli import main
from tests.browser import rendered

INPUTS = {
    "sand": {"low": 0, "high": 1},
    "clay": {"low": 0, "high": 1},
    "heat": {"low": 10, "high": 1000, "scale": "log", "unit": "K"},
}
OUTPUTS = {"strength": {"unit": "MPa", "scale": "log"}, "cost": {}}


def simulate(sand, heat):
    strength = np.where(heat > 400, np.nan, np.exp(sand) * heat**0.3)
    return {"strength": strength, "cost": 0 * strength + np.sin(9 * sand) * np.log(heat)}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    options = {"constraints": ["sand + clay == 1"], "title": "Bricks <b>", "surrogate": "stationary"}
    campaign = Campaign(INPUTS, OUTPUTS, store=folder / "s.zarr", **options)
    sand, share = np.random.default_rng(0).random((2, 30))
    campaign.add({"sand": sand, "clay": 1 - sand, "heat": 10 * 100**share}, simulate(sand, 10 * 100**share))
    campaign.add({"sand": 0.5, "clay": 0.5, "heat": 50}, {"strength": 9999, "cost": 0})
    campaign.exclude(30, "mistyped")
    rows = [f"{s},{1 - s},30,{2 * np.exp(s) * 30**0.3}" for s in np.arange(12) / 16]
    (folder / "new.csv").write_text("\n".join(["sand,clay,T,strength", *rows]))
    arguments = [campaign.store, "-o", folder / "report.html", "--validate", folder / "new.csv"]
    options = ["--rename", "T=heat", "--at", "heat=20", "--at", "sand=0.25"]
    assert CliRunner().invoke(main, ["report", *map(str, arguments), *options]).exit_code == 0
    return campaign, folder


def test_the_page_has_its_title_the_validation_and_the_excluded_run(study):
    page = (study[1] / "report.html").read_text(encoding="utf-8")
    text = " ".join(unescape(page).split())
    assert "<h1>Bricks &lt;b&gt;</h1>" in page
    # The new runs are twice what the model has learnt, which outweighs its own estimate.
    assert "strength: not reliable yet" in text
    assert "On 12 runs that it has not seen" in text
    assert {"Validation on new runs", "One output against another", "Where runs fail"} <= set(
        re.findall('alt="(.*?)"', page)
    )
    before, excluded = text.split('<section id="excluded">')
    assert "heat = 50 K" in excluded
    assert "strength = 9999 MPa" in excluded
    assert "9999 MPa" not in before


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_sliders_show_the_models_prediction_and_band_and_keep_the_mixture(study):
    campaign, folder = study
    (folder / "probe.html").write_text(
        """<iframe src="report.html"></iframe><script>onload = async () => {
        const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)], seen = [];
        for (const [slider, stop] of [[], [0, 150], [2, 200]]) {
            if (stop) {
                all("[type=range]")[slider].value = stop;
                all("[type=range]")[slider].dispatchEvent(new Event("input"));
            }
            await new Promise((done) => setTimeout(done, 100));
            seen.push({
                point: all("[type=number]").map((box) => +box.value),
                readings: all(".readings dd").map((cell) => cell.textContent.split(/ to | /).map(Number)),
                lines: all(".line").map((line) => line.getAttribute("d")),
                failing: !page.getElementById("profiler-failing").hidden,
            });
        }
        document.body.innerText = JSON.stringify(seen);
        }</script>"""
    )
    seen = json.loads(re.search("<body>(.*)</body>", rendered(folder / "probe.html", folder))[1])
    assert [each["point"] for each in seen] == [[0.25, 0.75, 20], [0.75, 0.25, 20], [0.75, 0.25, 1000]]
    assert [each["failing"] for each in seen] == [False, False, True]
    assert all(before != after for before, after in zip(seen[1]["lines"][:4], seen[2]["lines"], strict=False))
    for each in seen:
        for name, (mean, low, high) in zip(OUTPUTS, each["readings"], strict=True):
            wanted = [
                campaign.model.quantile([each["point"]], level, name)[0] for level in (0.025, 0.5, 0.975)
            ]
            slack = 0.02 * abs(wanted[1])
            assert mean == pytest.approx(wanted[1], abs=slack + (wanted[2] - wanted[0]) / 10)
            assert high - low == pytest.approx(wanted[2] - wanted[0], rel=0.5, abs=slack)


def test_a_map_has_contours_of_the_prediction_and_hatches_where_runs_fail(study):
    model = study[0].model
    axes = plots.plot_map(model, "cost", inputs=["sand", "heat"], figure=Figure()).axes[0]
    lines, hatched = (each for each in axes.collections if isinstance(each, ContourSet))
    assert axes.get_ylabel() == "heat (K)"
    for level, path in zip(lines.levels[1:-1], lines.get_paths()[1:], strict=False):
        sand, heat = path.vertices.T
        assert model.predict(np.column_stack([sand, 1 - sand, heat]), "cost").mean == pytest.approx(
            level, abs=0.02
        )
    assert hatched.get_paths()[0].contains_points([(0.5, 100), (0.5, 800)]).tolist() == [False, True]


@pytest.mark.parametrize("ends", [(2e-4, 0.019), (1.1e5, 9e6), (1e-12, 1e9), (10001, 10009), (0.3, 4)])
@pytest.mark.parametrize("inches", [2.2, 9])
def test_labels_on_a_log_axis_never_overlap(ends, inches):
    figure = Figure((inches, 1.5))
    axes = figure.add_subplot(xscale="log", yscale="log", xlim=ends, ylim=ends)
    space_log_ticks(axes.xaxis, axes.yaxis)
    figure.draw_without_rendering()
    for axis in (axes.xaxis, axes.yaxis):
        boxes = [label.get_window_extent() for label in axis.get_ticklabels(which="both") if label.get_text()]
        assert len(boxes) > 1
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
