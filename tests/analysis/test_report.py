import base64
import re
import shutil
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest

from doe_engine import Campaign, DoeError
from doe_engine.analysis.report import write_report
from tests.browser import rendered

MARKUP = "<b id='x'>&amp;</b>"
FORMULA = r"$\nosuch_{$"
REASON = "<script>document.title = 'ran'</script>\nline two"


def report(campaign, folder, **options):
    write_report(campaign, folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def images(page):
    """The texts of each plot, by its title."""
    found = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]+)" alt="([^"]+)"', page)
    return {
        title: {text.strip() for text in ElementTree.fromstring(base64.b64decode(data)).itertext()}
        for data, title in found
    }


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def running(sampled, scripted, tmp_path_factory):
    """A campaign under way, with every kind of input and awkward names, and the folder with its report."""
    folder = tmp_path_factory.mktemp("running")
    campaign = sampled(
        {
            FORMULA: {"low": 1, "high": 100, "scale": "log"},
            "fins": {"low": 1, "high": 4, "type": "integer"},
            "metal": {"choices": [MARKUP, "$1 or $2", "bell\a"]},
            "厚さ": {"value": 3},
        },
        lambda size, fins, metal, _: {MARKUP: size * fins * (1 + (metal == MARKUP)), "late": np.nan * size},
        40,
        {MARKUP: {"scale": "log"}, "late": {}, "steps": {"learn": False}},
        sources={"_fine": {"cost": 10}, "$a$": {"cost": 1}},
        constraints=["fins < 4 or metal != '$1 or $2'"],
        surrogate=scripted,
        store=folder / "wing.zarr",
    )
    *failed, _ = campaign.ask(3, ["_fine"])
    for trial in failed:
        campaign.fail(trial, REASON)
    stored = files(campaign.store)
    with campaign.driving():
        report(Campaign.open(campaign.store, plugins=[type(scripted)]), folder)
    assert files(campaign.store) == stored
    return folder / "report.html"


def test_the_page_of_a_running_campaign_has_every_part(running):
    page = running.read_text(encoding="utf-8")
    assert list(images(page)) == [
        "Estimated error against cost",
        "Map",
        "Slices",
        "Leave-one-out check",
        "Where each source is trusted",
        "Sensitivity",
        "Where runs fail",
    ]
    text = " ".join(unescape(page).split())
    for words in ("has not finished", "Runs pending", "late: not modelled yet", "70% comes from $a$"):
        assert words in text
    assert f"Front through {FORMULA} = 3.162" in text
    assert all(address.startswith(("data:", "#")) for address in re.findall(r'(?:src|href)="([^"]*)', page))


def test_users_text_stays_text_in_the_plots(running):
    plots = images(running.read_text(encoding="utf-8"))
    assert {FORMULA, MARKUP, "$1 or $2", "bell", "front"} <= plots["Slices"]
    assert {"trust in $a$", "left to _fine"} <= plots["Where each source is trusted"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_draws_every_plot_and_shows_users_text_as_text(running, tmp_path):
    # The page allows only its own script, so a page around it looks at what the browser made of it.
    (running.parent / "probe.html").write_text(
        """<iframe src="report.html" width="375" height="800"></iframe><script>onload = () => {
        const page = frames[0].document, root = page.documentElement;
        document.body.innerText = [
            "title=" + page.title,
            "drawn=" + [...page.images].filter(image => image.naturalWidth && image.height > 100).length,
            "injected=" + page.querySelectorAll("b, :not(#profiler) > script").length,
            "overflow=" + (root.scrollWidth > root.clientWidth),
            page.body.innerText.replaceAll("\\n", " "),
        ].join(" ");
        }</script>"""
    )
    seen = rendered(running.parent / "probe.html", tmp_path)
    assert "title=wing: report drawn=7 injected=0 overflow=false" in seen
    assert f"{MARKUP}: " in seen
    assert REASON.replace("\n", " ") in seen


def test_a_campaign_with_no_result_has_a_page_with_its_failures(tmp_path):
    campaign = Campaign({"x": (0, 1)}, surrogate="stationary")
    assert "not modelled yet" in report(campaign, tmp_path)
    campaign.add(np.linspace(0, 1, 150), np.full(150, np.nan), reasons=["no licence"] * 150)
    page = report(campaign, tmp_path)
    assert not images(page)
    assert "<td>150</td><td><pre>no licence</pre>" in page
    assert "These are the latest 100." in page


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("inputs", "count"), [("x", 1), ("xz", 5)])
def test_one_result_or_equal_ones_get_only_the_plots_that_mean_something(sampled, tmp_path, inputs, count):
    campaign = sampled(dict.fromkeys(inputs, (0, 1)), lambda x, *_: 0 * x + 2, count)
    assert images(report(campaign, tmp_path)).keys() <= {"Map", "Slices", "Prediction"}


def test_one_input_gets_a_curve_of_the_chosen_output(sampled, scripted, tmp_path):
    campaign = sampled(
        {"x": (0, 3)},
        lambda x: {"p": x, "q": np.sin(x)},
        9,
        ["p", "q"],
        sources=["fine", "coarse"],
        surrogate=scripted,
    )
    page = report(campaign, tmp_path, outputs=["q"])
    assert list(images(page)) == ["Prediction", "Leave-one-out check", "Where each source is trusted"]
    assert {"q", "run of fine"} <= images(page)["Prediction"]
    assert "<strong>p: " in page


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(DoeError, match=r"Cannot write .*absent"):
        report(Campaign({"x": (0, 1)}, surrogate="stationary"), tmp_path / "absent")


def test_a_file_that_is_no_page_is_never_replaced(tmp_path):
    (tmp_path / "campaign.yaml").write_text("inputs:")
    with pytest.raises(DoeError, match="would replace"):
        write_report(Campaign({"x": (0, 1)}, surrogate="stationary"), tmp_path / "campaign.yaml")
    assert (tmp_path / "campaign.yaml").read_text() == "inputs:"
