"""dask-jobqueue with real workers, and scripts in place of Slurm's commands."""

import threading
import time

import pytest
from distributed import Client

from doe_engine import DoeError
from doe_engine.run import interruptions, jobqueue, jobs
from doe_engine.spec.cluster import ClusterSpec
from doe_engine.spec.simulator import SimulatorSpec
from tests.run.helpers import eventually, processes_in, small_campaign
from tests.run.slurm import SCRIPTS

pytest.importorskip("dask_jobqueue")

JOB = {"jobqueue": "slurm", "cores": 3, "memory": "1GB", "walltime": "1:00:00", "nanny": False}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(jobqueue, "PAUSE_SECONDS", (0.01, 0.02))
    monkeypatch.setattr(jobqueue, "LISTING_SECONDS", (0.1, 0.1))


@pytest.fixture
def run(slurm, tmp_path):
    """Run a shell script as the simulator, from a folder with a space in its name."""
    root = tmp_path / "my study"
    root.mkdir()

    def run(script="echo {{ x }}", campaign=None, **options):
        campaign = campaign or small_campaign(1)
        simulator = SimulatorSpec(command=["sh", "-c", script])
        campaign.run(simulator, ClusterSpec(**JOB | options), root=root, folder=tmp_path / "runs")
        return campaign

    return run


def test_a_run_is_preempted_again_and_again_and_the_campaign_goes_on(run, slurm, tmp_path):
    # The simulator goes first, by a signal or with an error, and its worker a moment later.
    script = (
        "echo . >> ../starts; n=$(wc -l < ../starts); test $n = 5 && echo $OMP_NUM_THREADS && exit; "
        "touch ../end.$n; test $n = 1 && exit 1; kill -TERM $$"
    )

    def preempt():
        for start in range(1, 5):
            eventually((tmp_path / "runs" / f"end.{start}").exists)
            time.sleep(0.1)
            slurm.signal(slurm.jobs[-1])

    threading.Thread(target=preempt, daemon=True).start()
    assert run(script, interface="lo").runs["y"].tolist() == [3]
    assert len(slurm.jobs) == 5
    eventually(lambda: not processes_in(tmp_path))


def test_jobs_that_are_shorter_than_a_run_are_not_replaced_for_ever(run, slurm, monkeypatch):
    monkeypatch.setattr(interruptions, "MAX_WHOLE_JOBS", 1)
    campaign = small_campaign(1)
    with pytest.raises(DoeError, match=r"whole jobs.*longer walltime"):
        run(f"sleep 1; scancel $(cat {slurm.folder}/jobs); sleep 600", campaign, walltime="0:01")
    assert len(slurm.jobs) == 1
    assert campaign.counts["failed"] == 0


def test_a_healthy_job_is_kept_whatever_dask_lists_and_the_queue_says(run, slurm, monkeypatch):
    info = Client.scheduler_info
    monkeypatch.setattr(Client, "scheduler_info", lambda client, **_: {**info(client), "workers": {}})
    slurm.write("squeue", "exit 0")
    assert run("sleep 1; echo 1", processes=2, nanny=True).counts["done"] == 1
    assert len(slurm.jobs) == 1


def test_a_submission_that_fails_or_hangs_is_tried_again(run, slurm, monkeypatch):
    monkeypatch.setattr(jobs, "CALL_SECONDS", 1)
    troubles = "mkdir 1 && { echo Socket timed out >&2; exit 1; }; mkdir 2 && sleep 600"
    slurm.write("sbatch", f"{troubles}; {SCRIPTS['sbatch']}")
    assert run().counts["done"] == 1
    eventually(lambda: not processes_in(slurm.folder))


def test_a_refused_job_is_reported_and_costs_nothing(run, slurm):
    slurm.write("sbatch", "echo invalid partition >&2; exit 1")
    campaign = small_campaign()
    with pytest.raises(DoeError, match=r"Cannot submit a job.*invalid partition"):
        run(campaign=campaign)
    assert campaign.spent == 0


@pytest.mark.parametrize(
    ("line", "squeue", "told"),
    [
        ("no-such-module load || exit", "exit 1", "no-such-module: command not found"),
        ("echo no memory; kill -KILL $$", SCRIPTS["squeue"], "(?s)as FAILED on node.*no memory"),
    ],
    ids=["seen in its log", "seen in the queue"],
)
def test_jobs_that_die_before_they_connect_are_replaced_and_then_quoted(run, slurm, line, squeue, told):
    slurm.write("squeue", squeue)
    campaign = small_campaign()
    with pytest.raises(DoeError, match=told):
        run(campaign=campaign, job_script_prologue=[line])
    assert len(slurm.jobs) == 1 + jobqueue.FAILED_REPLACEMENTS
    assert campaign.spent == 0


def test_a_job_that_dies_before_it_connects_is_replaced_by_one_that_reads_its_key_from_a_file(run, slurm):
    campaign = run(job_script_prologue=["mkdir once && exit 1"], shared_temp_directory=".")
    assert (campaign.counts["done"], len(slurm.jobs)) == (1, 2)
    assert not any("PRIVATE KEY" in script.read_text() for script in slurm.scripts)


def test_a_finished_campaign_submits_no_job(run, slurm):
    run(campaign=small_campaign(0))
    assert not slurm.jobs


@pytest.mark.parametrize(
    ("options", "told"), [({"wall_time": 1}, "wall_time"), ({"walltime": None}, "30 min")]
)
def test_wrong_settings_are_refused_before_any_job(run, slurm, options, told):
    with pytest.raises(DoeError, match=told):
        run(**options)
    assert not slurm.jobs
