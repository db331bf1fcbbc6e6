import math
import subprocess

import dask.config
import pytest

from doe_engine.run.clusters import connect
from doe_engine.run.jobscript import END_MARK, walltime_seconds
from doe_engine.spec.cluster import ClusterSpec

pytest.importorskip("dask_jobqueue")

SITE = """\
jobqueue:
  slurm:
    cores: 12
    processes: 2
    memory: 1GB
    walltime: '00:30:00'
    interface: lo
    job-script-prologue: [module load solver]
    job-extra-directives: [--exclusive]
    worker-extra-args: [--lifetime 9h]
    log-directory: site logs
    scheduler-options: {idle_timeout: 5h}
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    (tmp_path / "jobqueue.yaml").write_text(SITE)
    settings = dask.config.collect([str(tmp_path)], {})
    monkeypatch.setattr(dask.config, "collect", lambda: settings)
    with dask.config.set({f"jobqueue.slurm.{k}": v for k, v in settings["jobqueue"]["slurm"].items()}):
        yield


def test_the_sites_settings_are_honoured(site, tmp_path):
    with connect(ClusterSpec(jobqueue="slurm"), tmp_path) as cluster:
        script = cluster._new_job("name").job_script()
        assert (cluster.walltime, cluster._scheduler.idle_timeout) == (1800, 5 * 3600)
    for text in (
        "module load solver",
        "--exclusive",
        "--lifetime 9h",
        "--interface lo",
        "--nworkers 2",
        ":-6}",
    ):
        assert text in script
    assert f'#SBATCH -e "{tmp_path}/site logs/' in script
    assert "--host" not in script


def test_the_campaigns_settings_come_before_the_sites(site, tmp_path):
    with connect(ClusterSpec(jobqueue="slurm", cores=4, job_script_prologue="own line"), tmp_path) as cluster:
        script = cluster._new_job("name").job_script()
    assert "\nown line\n" in script
    assert ":-2}" in script
    assert "module load" not in script


@pytest.mark.filterwarnings("ignore:OAR Job memory")
@pytest.mark.parametrize("system", ["pbs", "sge", "lsf", "oar", "moab", "htcondor"])
def test_each_systems_script_finds_its_key_in_a_private_file(system, tmp_path):
    root = tmp_path / "it's a study"
    (root / "job-logs").mkdir(parents=True)
    needs = {"htcondor": {"disk": "1GB"}, "lsf": {"walltime": "1:00", "use_stdin": True, "lsf_units": "mb"}}
    options = {"cores": 1, "memory": "1GB", **needs.get(system, {"walltime": "1:00:00"})}
    worker = 'stat -c %a "$doe_key"; :'
    with connect(ClusterSpec(jobqueue=system, python=worker, **options), root) as cluster:
        job = cluster._new_job("name")
        subprocess.run(["sh", "-c", job._command_template if system == "htcondor" else job.job_script()])
    assert "PRIVATE KEY" not in job.job_script()
    assert (root / "job-logs/name.log").read_text() == f"600\n{END_MARK}\n"
    assert not list(root.glob(".doe-key*"))


@pytest.mark.parametrize(
    ("system", "text", "hours"),
    [
        ("slurm", "90", 1.5),
        ("slurm", "30:00", 0.5),
        ("slurm", "24:00:00", 24),
        ("slurm", "2-12", 60),
        ("slurm", "1-00:30", 24.5),
        ("slurm", "UNLIMITED", math.inf),
        ("slurm", "0", math.inf),
        ("pbs", "7200", 2),
        ("moab", "1:02:00:00", 26),
        ("lsf", "2:30", 2.5),
        ("oar", "3", 3),
    ],
)
def test_a_wall_time_is_read_as_its_system_reads_it(system, text, hours):
    assert walltime_seconds(system, text) == 3600 * hours
