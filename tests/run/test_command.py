import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from doe_engine import SpecError
from doe_engine.run import guard
from doe_engine.run.outcome import Interrupted, Obstructed
from doe_engine.run.workspace import RunFolders
from doe_engine.spec.trial import Trial
from tests.run.helpers import eventually, is_alive, lines


def sh(script):
    return ["sh", "-c", script]


def test_a_template_is_filled_and_its_other_bytes_are_kept(simulate, tmp_path):
    (tmp_path / "deck.txt").write_bytes(b"* \xb5m\r\ny = {{x}} {{ metal }} {{ n }}\r\n")
    inputs = {"x": 0.1 + 0.2, "metal": "brass", "n": 3}
    result = simulate(inputs, command=["cat", "deck.txt"], templates=["deck.txt"], read={"y": r"y = (\S+)"})
    assert result.outputs == {"y": 0.1 + 0.2}
    assert (tmp_path / "runs/0/deck.txt").read_bytes() == b"* \xb5m\r\ny = 0.30000000000000004 brass 3\r\n"


def test_an_input_reaches_the_command_as_one_word_that_no_shell_reads(simulate, tmp_path):
    text = "a b; $(touch made) '{{ x }}'"
    simulate({"x": text}, command="printf [%s] {{ x }}")
    assert (tmp_path / "runs/0/stdout.txt").read_text() == f"[{text}]"


def test_braces_of_the_simulators_own_language_stay(simulate, tmp_path):
    simulate(command=["echo", "{{1, 2}} {{{ x }}}"])
    assert (tmp_path / "runs/0/stdout.txt").read_text() == "{{1, 2}} {0.5}\n"


def test_an_input_that_never_reaches_the_command_is_pointed_out(simulate, caplog):
    simulate({"x": 1, "z": 2}, command=["echo", "{{ x }}"])
    assert "echo gets no {{ z }}," in caplog.text


def test_a_program_and_a_script_beside_the_campaign_are_found(simulate, tmp_path):
    (tmp_path / "solver").write_text("#!/bin/sh\necho $1\n")
    (tmp_path / "solver").chmod(0o755)
    (tmp_path / "solve.py").write_text("print(7)")
    assert simulate(command=["./solver", "{{ x }}"], campaign="a").outputs == {"y": 0.5}
    assert simulate(command=["solver", "2"], files=["solver"], campaign="b").outputs == {"y": 2}
    assert simulate(command=[sys.executable, "solve.py"], campaign="c").outputs == {"y": 7}


def test_the_environment_has_the_users_variables_and_no_thread_limit_of_ours(simulate, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    result = simulate(command=sh("echo $LEVEL$DOE_RUN_ID$OMP_NUM_THREADS"), env={"LEVEL": 4})
    assert result.outputs == {"y": 40}


def test_an_old_result_file_is_never_read(simulate, tmp_path):
    (tmp_path / "case").mkdir()
    (tmp_path / "case/out.json").write_text('{"y": 99}')
    spec = {"files": ["case"], "read_from": "case/out.json"}
    assert "did not write case/out.json" in simulate(command=["true"], **spec).problem
    assert simulate(command=sh("echo 1 > case/out.json; false"), **spec).outputs == {}
    assert simulate(command=["true"], **spec).outputs == {}
    assert simulate(command=sh("echo 2 > case/out.json"), **spec).outputs == {"y": 2}
    assert (tmp_path / "case/out.json").read_text() == '{"y": 99}'


def test_a_crash_fails_the_run_with_its_last_words_and_keeps_its_logs(simulate, tmp_path):
    result = simulate(command=sh("echo 1; echo no licence >&2; exit 3"))
    assert result.outputs == {}
    assert result.problem == f"exit code 3: no licence (logs: {tmp_path / 'runs/0'})"
    assert lines(tmp_path / "runs/0/stdout.txt") == ["1"]


def test_a_fault_of_the_program_is_a_failure_and_a_kill_from_outside_is_not(simulate):
    assert "SIGSEGV" in simulate(command=sh("ulimit -c 0; kill -SEGV $$")).problem
    assert isinstance(simulate(command=sh("kill -KILL $$")), Interrupted)


def test_a_missing_program_is_not_blamed_on_the_inputs(simulate):
    result = simulate(command=["no-such-solver"])
    assert isinstance(result, Obstructed)
    assert "no-such-solver" in result.reason


def test_retries_get_fresh_folders(simulate, tmp_path):
    result = simulate(command=sh("test -d ../0.3 && echo 5"), retries=4)
    assert result.outputs == {"y": 5}
    assert sorted(os.listdir(tmp_path / "runs")) == ["0", "0.2", "0.3"]


def test_a_finished_run_is_recalled_only_by_its_own_campaign_and_inputs(simulate):
    assert simulate(command=["echo", "1"]).outputs == {"y": 1}
    assert simulate(command=["echo", "2"]).outputs == {"y": 1}
    assert simulate(command=["echo", "3"], campaign="another").outputs == {"y": 3}
    assert simulate({"x": 0.6}, command=["echo", "4"]).outputs == {"y": 4}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can follow a process into a new session")
@pytest.mark.parametrize(("end", "timeout"), [("wait", 1), ("echo 1", None)])
def test_no_descendant_outlives_its_run(simulate, tmp_path, end, timeout):
    children = "sleep 600 & echo $! > pids; setsid sh -c 'sleep 600 & echo $! $$ >> pids; wait' &"
    ready = "until test $(wc -w < pids) = 3; do sleep 0.01; done; echo began"
    result = simulate(command=sh(f"{children} {ready}; {end}"), timeout=timeout)
    assert "timed out after 1 s" in result.problem if timeout else result.outputs
    assert [is_alive(pid) for pid in lines(tmp_path / "runs/0/pids")] == [False] * 3
    assert "began" in lines(tmp_path / "runs/0/stdout.txt")


def test_a_program_that_ignores_sigterm_is_killed(simulate, tmp_path):
    simulate(command=sh("trap '' TERM; sleep 600 & echo $! > pids"))
    assert not is_alive(*lines(tmp_path / "runs/0/pids"))


def test_a_killed_guard_leaves_no_simulator(simulate, tmp_path):
    result = simulate(command=sh(f"echo $$ > pids; sleep 0.2; kill -{int(signal.SIGKILL)} $PPID; sleep 600"))
    assert isinstance(result, Interrupted)
    eventually(lambda: not is_alive(*lines(tmp_path / "runs/0/pids")))


@pytest.mark.parametrize(
    ("spec", "keys", "message"),
    [
        ({"templates": ["absent"]}, ("templates", 0), "no file"),
        ({"templates": ["deck"]}, ("templates", 0), "deck, line 2: Unknown input 'X'. Did you mean 'x'"),
        ({"files": ["deck", "."]}, ("files", 1), "own folders"),
        ({"command": ["echo", "{{ z }}"]}, ("command", 1), "Unknown input 'z'"),
        ({"read": {"Y": "(.)"}}, ("read", "Y"), "Did you mean 'y'"),
    ],
)
def test_a_mistake_is_found_before_any_run(simulate, tmp_path, spec, keys, message):
    (tmp_path / "deck").write_text("{{ x }}\n{{ X }}")
    with pytest.raises(SpecError, match=message) as caught:
        simulate(**{"command": ["true"]} | spec)
    assert caught.value.keys == keys


def test_a_solver_under_a_wrapper_has_its_grace_where_orphans_are_not_adopted(tmp_path):
    solver = "trap 'sleep 0.3; touch returned; exit' TERM; touch ready; while true; do sleep 0.01; done"
    as_on_macos = (
        f"import runpy, sys; sys.platform = 'darwin'; runpy.run_path({guard.__file__!r}, None, '__main__')"
    )
    lifeline, far_end = socket.socketpair()
    command = [sys.executable, "-c", as_on_macos, *sh(f'sh -c "{solver}"; true')]
    with far_end, subprocess.Popen(command, stdin=far_end, cwd=tmp_path), lifeline:
        eventually((tmp_path / "ready").exists)
    assert (tmp_path / "returned").exists()


def test_a_solver_that_is_told_to_stop_and_exits_well_gives_no_result(simulate):
    assert isinstance(simulate(command=sh("trap '' TERM; echo 111; kill $PPID")), Interrupted)


def test_the_ends_of_the_logs_reach_a_driver_with_another_disk(simulate, tmp_path):
    result = simulate(command=sh("seq 100000; echo diverged >&2; exit 1"))
    trial, driver = Trial(0, "source", {"x": 0.5}), RunFolders(tmp_path / "driver", "id")
    assert driver.received(trial, result).problem == result.problem
    shutil.rmtree(tmp_path / "runs")
    assert driver.received(trial, result).problem == f"exit code 1: diverged (logs: {tmp_path / 'driver/0'})"
    assert lines(tmp_path / "driver/0/stdout.txt")[-2:] == ["99999", "100000"]
    assert lines(tmp_path / "driver/0/stderr.txt") == ["diverged"]


@pytest.mark.parametrize(
    ("complaint", "missed"),
    [
        ("cat: mesh.dat: No such file or directory", True),
        ("Fortran runtime error: Cannot open file 'mesh.dat': No such file or directory", True),
        ("Error: Could not find include file mesh.dat", True),
        ("mesh.dat:12: root not found", False),
    ],
)
def test_a_file_that_is_not_listed_stops_the_campaign_and_other_failures_do_not(
    simulate, tmp_path, complaint, missed
):
    (tmp_path / "mesh.dat").touch()
    assert isinstance(simulate(command=sh(f'echo "{complaint}"; exit 1')), Obstructed) == missed
