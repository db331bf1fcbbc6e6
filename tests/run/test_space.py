"""A disk that is full for a while. The solver itself says how much is free, through a file."""

import os
import shutil
from types import SimpleNamespace

import pytest

from doe_engine.run.outcome import Interrupted
from doe_engine.run.process import GuardedProcess, await_any

FILL = "touch scratch; until test -e ../seen; do sleep 0.01; done; rm scratch"


@pytest.fixture
def free_with_scratch(tmp_path, monkeypatch):
    def set_free(free):
        def usage(folder):
            if full := (folder / "scratch").exists():
                (folder.parent / "seen").touch()
            return SimpleNamespace(total=10**8, free=free if full else 10**8)

        monkeypatch.setattr(shutil, "disk_usage", usage)

    return set_free


def test_a_command_that_saw_a_full_disk_is_made_again(simulate, free_with_scratch):
    free_with_scratch(0)
    result = simulate(command=["sh", "-c", f"echo 111 > out; {FILL}"], read_from="out")
    assert isinstance(result, Interrupted)
    assert "disk was full" in result.reason


def test_so_is_a_function_that_wrote_files_and_deleted_them(simulate, tmp_path, free_with_scratch):
    free_with_scratch(0)
    (tmp_path / "model.py").write_text(f"import os\ndef f(x): return os.system({FILL!r}) + 111")
    assert isinstance(simulate(python="model.py:f"), Interrupted)


@pytest.mark.parametrize(("size", "trusted"), [(4096, False), (4000, True)])
def test_on_a_nearly_full_disk_a_file_that_ends_with_a_block_is_not_trusted(
    simulate, free_with_scratch, size, trusted
):
    free_with_scratch(10**6)
    result = simulate(command=["sh", "-c", f"yes 111 | head -c {size} > out; {FILL}"], read_from="out")
    assert isinstance(result, Interrupted) != trusted


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is always full")
def test_lost_output_is_noticed_though_the_solver_notices_nothing(tmp_path):
    (tmp_path / "stdout.txt").symlink_to("/dev/full")
    process = GuardedProcess(["sh", "-c", "echo 5; true"], folder=tmp_path, env={})
    await_any([process.lifeline], None, lambda: False)
    process.end()
    assert process.loss == "No space left on device"
