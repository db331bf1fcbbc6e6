"""The release_0_3 store, model and table were written by doe-engine 0.3.0."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from doe_engine import Campaign, Model
from doe_engine.analysis import best
from doe_engine.cli import main

ORIGINAL = Path(__file__).with_name("release_0_3.zarr")


def test_its_store_opens_whole_and_goes_on(tmp_path):
    store = shutil.copytree(ORIGINAL, tmp_path / "s.zarr")
    exported = CliRunner().invoke(main, ["export", str(store)]).stdout
    assert exported == ORIGINAL.with_suffix(".csv").read_text(encoding="utf-8")
    assert [trial.id for trial in Campaign.open(store, budget=15).ask(2)] == [14]


def test_its_saved_model_predicts_and_answers():
    model = Model.load(ORIGINAL.with_suffix(".npz"))
    assert model.predict([[0.3, 0.4]], "f").mean == pytest.approx([np.exp(0.9) + 0.4], abs=1e-3)
    assert model.predict([[0.3, 0.4]], "v").mean[0, -1] == pytest.approx(0.4, abs=1e-3)
    assert best(model)["run_id"].tolist() == [11]
