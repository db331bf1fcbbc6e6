"""dask-jobqueue with real workers, and scripts in place of Slurm's two commands."""

import os
import signal

import pytest

from doe_engine import DoeError
from doe_engine.run import jobqueue
from doe_engine.run.clusters import connect
from doe_engine.spec.cluster import ClusterSpec
from doe_engine.spec.simulator import SimulatorSpec
from tests.run.helpers import eventually, lines, processes_in, small_campaign

pytest.importorskip("dask_jobqueue")

JOB = {"jobqueue": "slurm", "cores": 3, "memory": "1GB"}


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """The file that lists the submitted jobs. A job's id is its process group."""
    scripts = {
        "sbatch": f'cd {tmp_path}; cp "$1" job.$$; set -m; bash job.$$ >> log 2>&1 & echo $! | tee -a jobs',
        "scancel": f"kill -{int(signal.SIGKILL)} -- -$1",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return tmp_path / "jobs"


def test_a_job_that_ends_is_replaced_and_each_run_has_the_jobs_cores(slurm, tmp_path):
    walltime = f"test $DOE_RUN_ID = 1 && mkdir ../ended && sleep 1 && scancel $(cat {slurm}) && sleep 600"
    simulator = SimulatorSpec(command=["sh", "-c", f"{walltime}; echo $OMP_NUM_THREADS"])
    campaign = small_campaign(3)
    campaign.run(simulator, ClusterSpec(**JOB, interface="lo"), root=tmp_path, folder=tmp_path / "runs")
    assert campaign.runs["y"].tolist() == [3, 3, 3]
    assert len(lines(slurm)) == 2
    eventually(lambda: not processes_in(tmp_path))


def test_jobs_that_are_shorter_than_a_run_are_not_replaced_for_ever(slurm, tmp_path, monkeypatch):
    monkeypatch.setattr(jobqueue, "FRUITLESS_ROUNDS", 1)
    simulator = SimulatorSpec(command=["sh", "-c", f"sleep 1; scancel $(cat {slurm}); sleep 600"])
    with pytest.raises(DoeError, match="longer walltime"):
        small_campaign().run(simulator, ClusterSpec(**JOB, nanny=False), folder=tmp_path / "runs")
    assert len(lines(slurm)) == 1


def test_a_finished_campaign_submits_no_job(slurm):
    small_campaign(0).run(lambda x: x, ClusterSpec(**JOB))
    assert not slurm.exists()


def test_a_refused_job_is_reported_and_costs_nothing(slurm, tmp_path):
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2; exit 1")
    campaign = small_campaign()
    with pytest.raises(DoeError, match=r"Cannot submit a job.*invalid partition"):
        campaign.run(lambda x: x, ClusterSpec(**JOB))
    assert campaign.spent == 0


@pytest.mark.parametrize(("options", "start"), [({}, "tcp://127.0.0.1:"), ({"interface": "lo"}, "tls://")])
def test_the_scheduler_is_on_loopback_or_else_wants_keys(tmp_path, options, start):
    with connect(ClusterSpec(**JOB, **options), tmp_path) as cluster:
        assert cluster.client.scheduler.address.startswith(start)


def test_an_option_that_dask_jobqueue_lacks_is_named(tmp_path):
    with pytest.raises(DoeError, match="wall_time"), connect(ClusterSpec(**JOB, wall_time=1), tmp_path):
        pass
