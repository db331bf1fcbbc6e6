"""The example campaigns, run on a copy and scored against their own simulators."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, signal

from doe_engine import Campaign
from doe_engine.analysis import best
from doe_engine.spec.file import read_campaign

CAMPAIGNS = Path(__file__).parents[2] / "campaigns"


def run_copy(doe, name, addition=""):
    shutil.copytree(CAMPAIGNS / name, name, ignore=shutil.ignore_patterns("*.zarr*", "*.runs"))
    with open(f"{name}/campaign.yaml", "a") as file:
        file.write(addition)
    doe("run", f"{name}/campaign.yaml")
    return Campaign.open(f"{name}/campaign.zarr")


def test_the_demo_learns_on_which_side_of_its_front_an_arch_is(doe):
    campaign = run_copy(doe, "front")
    simulate = runpy.run_path("front/buckling.py")["simulate"]
    X = np.random.default_rng(0).uniform([5, 5], [60, 9], (200, 2))
    snapped = np.array([simulate(*x)["deflection"] for x in X]) > X[:, 1]
    assert campaign.counts["done"] == 40
    assert 0.3 < snapped.mean() < 0.7
    assert np.mean((campaign.predict(X).mean > X[:, 1]) == snapped) > 0.93


@pytest.mark.skipif(not shutil.which("ngspice"), reason="ngspice is not installed")
def test_the_regulator_is_learnt_from_ngspice(doe):
    campaign = run_copy(doe, "ngspice-regulator", "surrogate: stationary")
    assert campaign.counts["done"] == 60
    # Below the knee the output is the supply less a diode's drop, and above it the Zener voltage less that.
    vout = campaign.predict({"supply": [4, 12], "load": [300, 300], "bias": [300, 300]}, "vout").mean
    assert vout == pytest.approx([4 - 0.7, 5.6 - 0.6], abs=0.25)


@pytest.mark.skipif(not shutil.which("ngspice"), reason="ngspice is not installed")
def test_the_filters_curves_are_read_from_ngspice(tmp_path):
    declared = read_campaign(CAMPAIGNS / "ngspice-filter/campaign.yaml")
    campaign = Campaign(**declared.arguments | {"store": None, "budget": 1, "surrogate": "stationary"})
    campaign.queue({"resistance": [10_000], "feedback": [40], "step": [0.5]})
    campaign.run(declared.simulators, workers=1, root=declared.folder, folder=tmp_path)
    # A step this small is below the slew rate, so the filter is linear, with a damping ratio of 0.5.
    phase = np.linspace(0, 0.003, 200) * 5000 * 0.75**0.5
    linear = 0.5 - 0.5 * np.exp(-phase / 3**0.5) * (np.cos(phase) + np.sin(phase) / 3**0.5)
    assert campaign.runs["voltage"][0] == pytest.approx(linear, abs=0.02)
    assert campaign.runs["overshoot"][0] == pytest.approx(np.exp(-np.pi / 3**0.5), abs=0.03)


@pytest.mark.skipif(not shutil.which("ngspice"), reason="ngspice is not installed")
def test_the_quickest_allowed_filter_is_found_in_ngspice(doe):
    found = best(run_copy(doe, "ngspice-design", "surrogate: stationary"))
    # Both limits bind. The overshoot fixes the damping ratio, and the gain then the natural frequency.
    damping = 1 / np.hypot(1, np.pi / np.log(0.08))
    ratio = optimize.brentq(lambda r: np.hypot(1 - r**2, 2 * damping * r) - 10**1.5, 1, 100)
    time, response = signal.step(([1], [1, 2 * damping, 1]), T=np.linspace(0, 3, 1000))
    assert found["delay"][0] == pytest.approx(
        np.interp(0.9, response, time) * ratio / (2 * np.pi * 5000), rel=0.02
    )
