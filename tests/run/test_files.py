"""The files that a simulator lists: originals stay, runs share no writes, and a mesh is copied once."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from doe_engine.run import files
from doe_engine.run.outcome import Interrupted
from doe_engine.run.simulator import Simulator
from doe_engine.run.workspace import RunFolders, runs_folder
from doe_engine.spec.simulator import SimulatorSpec
from doe_engine.spec.trial import Trial

BOTH_WRITE = (
    "echo {{ x }} > case/field.dat; touch ../wrote{{ x }}; "
    "until test -e ../wrote0 -a -e ../wrote1; do sleep 0.01; done; cat case/field.dat"
)


@pytest.fixture
def together(tmp_path):
    """Make two runs at once, of a script that is given the folder `case`."""
    (tmp_path / "case").mkdir()
    (tmp_path / "case/field.dat").write_text("original")
    (tmp_path / "case/mesh").write_bytes(bytes(1000))

    def together(script):
        spec = SimulatorSpec(command=["sh", "-c", script], files=["case"])
        simulator = Simulator.of_spec(spec, tmp_path, ["x"], ["y"])
        with runs_folder(None, tmp_path / "runs") as root, ThreadPoolExecutor() as threads:
            trials = [Trial(x, "s", {"x": x}) for x in range(2)]
            return list(threads.map(simulator.run, trials, [RunFolders(root, "id")] * 2))

    yield together
    assert (tmp_path / "case/field.dat").read_text() == "original"


def test_runs_that_write_to_a_listed_file_each_have_their_own(together, tmp_path):
    assert [result.outputs["y"] for result in together(BOTH_WRITE)] == [0, 1]
    assert (tmp_path / "runs/1/case/field.dat").read_text() == "1\n"
    assert (tmp_path / "runs/1/case/mesh").readlink() == tmp_path / "case/mesh"


def test_a_large_file_is_copied_once_and_no_copy_is_left(together, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "OWN_BYTES", 100)
    first, second = together("ls -iL case/mesh | cut -d c -f 1 # {{ x }}")
    assert first.outputs == second.outputs != {"y": (tmp_path / "case/mesh").stat().st_ino}
    assert sorted(os.listdir(tmp_path / "runs")) == ["0", "1"]
    assert (tmp_path / "runs/0/case/mesh").stat().st_size == 1000


def test_runs_that_wrote_to_a_large_file_are_made_again_with_their_own(together, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "OWN_BYTES", 0)
    spoilt = [result for result in together(BOTH_WRITE) if isinstance(result, Interrupted)]
    assert "writes to case/field.dat" in spoilt[0].reason
    assert [result.outputs["y"] for result in together(BOTH_WRITE)] == [0, 1]


def test_a_long_run_is_ended_soon_after_it_writes_to_a_large_file(together, monkeypatch):
    monkeypatch.setattr(files, "OWN_BYTES", 0)
    monkeypatch.setattr(files, "WATCH_SECONDS", 0)
    script = "test -L case/field.dat || exit 1; echo {{ x }} >> case/field.dat; sleep 600"
    assert any(isinstance(result, Interrupted) for result in together(script))


def test_a_large_file_that_cannot_be_written_is_only_linked(together, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "OWN_BYTES", 100)
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # For root, no file is read-only.
    first, _ = together("ls -iL case/mesh | cut -d c -f 1 # {{ x }}")
    assert first.outputs == {"y": (tmp_path / "case/mesh").stat().st_ino}
