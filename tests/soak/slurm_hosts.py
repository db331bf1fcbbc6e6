"""Run campaigns under a real Slurm whose nodes are network namespaces, through pre-emption and expiry.

    apt-get install slurmctld slurmd slurm-client munge iproute2
    python -m tests.soak.slurm_hosts

It needs root and about ten minutes. A head and three nodes get a network of their own, with no way out, and
daemons with their own settings. The campaign runs once on a disk that all see, and once where the nodes
lack its folder and cannot make it. Everything is removed at the end.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from doe_engine import Campaign
from tests.run.helpers import DOE, eventually
from tests.soak.study import Study, command

HOSTS = {"head": "10.77.0.1", "node1": "10.77.0.2", "node2": "10.77.0.3", "node3": "10.77.0.4"}
NODES = list(HOSTS)[1:]
RUNS, RUN_SECONDS, PREEMPTIONS = 80, 10, 3
JOBS = {"jobqueue": "slurm", "jobs": 3, "cores": 2, "processes": 2, "memory": "2GB", "walltime": "00:01:00"}
SLURM_CONF = """\
ClusterName=doe
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/head.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
KillWait=5
PreemptType=preempt/partition_prio
PreemptMode={preemption}
NodeName=node[1-3] CPUs=2 RealMemory=4000
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""
PROBE = """\
import sys
from distributed import Security
from tests.run.probe import lets_in
addresses = [(host, int(port)) for host, port in (word.split(":") for word in sys.argv[1:])]
print(sum(lets_in(address) or lets_in(address, Security.temporary()) for address in addresses))
"""


class Site:
    """The hosts and their daemons. `home` is the disk that the nodes may lack."""

    def __init__(self, stack, *, shared, preemption):
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="doe-slurm-")))
        self.home, self.shared = self.folder / "home", shared
        for name in ("home", "scratch", "state", *(f"spool-{node}" for node in NODES)):
            (self.folder / name).mkdir()
        (self.folder / "slurm.conf").write_text(SLURM_CONF.format(folder=self.folder, preemption=preemption))
        # No control group is used, but slurmd would look for them, and `ip netns exec` hides them.
        (self.folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        names = {"localhost": "127.0.0.1", **HOSTS}
        (self.folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in names.items()))
        (self.folder / "munge.key").touch(0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        stack.push(self._show_logs)
        self._connect_hosts(stack)
        files = [f"--{name}-file={self.folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self.start(
            "head", "munged", "--foreground", "--force", f"--socket={self.folder}/munge.socket", *files
        )
        eventually((self.folder / "munge.socket").exists)
        self.start("head", "slurmctld", "-D")
        for node in NODES:
            self.start(node, "slurmd", "-D", "-N", node)
        eventually(
            lambda: self.ask("head", "sinfo", "-hN", "-p", "usual", "-o", "%T").split() == ["idle"] * 3
        )

    def start(self, host, *words, log=None, cwd=None):
        with open(log or self.folder / f"{host}.log", "a") as file:
            return subprocess.Popen(self._on(host, words), stdout=file, stderr=file, cwd=cwd or self.folder)

    def ask(self, host, *words):
        time.sleep(0.2)  # Spares the daemons, which are asked in loops.
        return subprocess.run(self._on(host, words), capture_output=True, text=True).stdout

    def jobs(self, states="all"):
        return self.ask("head", "squeue", "-h", "-p", "usual", "-t", states, "-o", "%T").split()

    def preempt(self):
        urgent = ["-p", "urgent", "-N", "3", "--exclusive", "-o", "/dev/null", "--wrap", "sleep 2"]
        self.ask("head", "sbatch", "--wait", *urgent)

    def ports(self):
        """Where the campaign's processes listen, on every host."""
        lines = [line for host in HOSTS for line in self.ask(host, "ss", "-Hltnp").splitlines()]
        return [line.split()[3] for line in lines if '"slurm' not in line]

    def _show_logs(self, failure, *_):
        for log in [*self.folder.glob("*.log"), *self.home.glob("*/driver.log")] if failure else ():
            print(f"--- {log.name}\n{log.read_text()[-3000:]}", file=sys.stderr)

    def _on(self, host, words):
        """A command as run on a host, which has its own name, network and temporary folder."""
        steps = [f"hostname {host}", f"mount --bind {self.folder}/hosts /etc/hosts"]
        if host != "head":
            steps.append(f"mount -t tmpfs scratch {self.folder}/scratch")
            steps += [] if self.shared else [f"mount -t tmpfs -o ro nothing {self.home}"]
        steps += [f"export SLURM_CONF={self.folder}/slurm.conf TMPDIR={self.folder}/scratch", 'exec "$@"']
        entry = ["ip", "netns", "exec", self._namespace(host), "unshare", "--uts", "--mount"]
        return [*entry, "sh", "-c", " && ".join(steps), "sh", *words]

    def _namespace(self, host):
        return f"{self.folder.name}-{host}"

    def _connect_hosts(self, stack):
        def ip(host, words):
            subprocess.run(["ip", "-n", self._namespace(host), *words.split()], check=True)

        for host, address in HOSTS.items():
            subprocess.run(["ip", "netns", "add", self._namespace(host)], check=True)
            stack.callback(self._remove, self._namespace(host))
            if host == "head":
                ip(host, "link add lan type bridge")
            else:
                ip(host, f"link add lan type veth peer name {host} netns {self._namespace('head')}")
                ip("head", f"link set {host} master lan up")
            for words in (f"address add {address}/24 dev lan", "link set lan up", "link set lo up"):
                ip(host, words)

    @staticmethod
    def _remove(namespace):
        while processes := subprocess.check_output(["ip", "netns", "pids", namespace]).split():
            for process in processes:
                with suppress(ProcessLookupError):
                    os.kill(int(process), signal.SIGKILL)
            time.sleep(0.1)
        subprocess.run(["ip", "netns", "delete", namespace], check=True)


def start_driver(site, study):
    log = study.folder / "driver.log"
    log.write_text("")
    return site.start("head", *DOE, "run", "campaign.yaml", log=log, cwd=study.folder), log


def jobs_that_cannot_start_are_reported(site, study, cluster):
    study.declare(RUNS, cluster | {"job_script_prologue": ["no-such-module load || exit"]})
    driver, log = start_driver(site, study)
    assert driver.wait(300) == 1
    expected = "no-such-module: command not found" if site.shared else "ended as FAILED on node"
    assert expected in log.read_text().rpartition("in a row")[2], log.read_text()


def a_campaign_survives(site, study, cluster):
    study.declare(RUNS, cluster)
    driver, log = start_driver(site, study)
    earlier = Counter(site.jobs())
    servers = 1 + 2 * JOBS["jobs"] * JOBS["processes"]  # The scheduler, and a nanny for each worker.
    for number in range(PREEMPTIONS):
        eventually(lambda: len(site.ports()) >= servers or driver.poll() is not None)
        if not number:
            ports = site.ports()
            assert len(ports) == servers, (ports, log.read_text())
            assert all(port.partition(":")[0] in HOSTS.values() for port in ports), ports
            assert site.ask("head", sys.executable, "-c", PROBE, *ports).strip() == "0"
        time.sleep(RUN_SECONDS / 2)
        site.preempt()
    assert driver.wait(1200) == 0, log.read_text()
    runs = study.check_finished()
    ends = Counter(site.jobs()) - earlier
    eventually(lambda: not site.jobs("pending,running,completing") and not site.ports())
    events = (site.folder / "head.log").read_text()
    expired, preempted = events.count("Time limit exhausted"), len(re.findall("preempted JobId", events))
    assert expired >= JOBS["jobs"] and preempted >= PREEMPTIONS * JOBS["jobs"], (expired, preempted, ends)
    for reason in runs["run_reason"][runs["run_status"] == "failed"]:
        assert "111" in (Path(re.search(r"\(logs: (.*)\)", reason)[1]) / "stdout.txt").read_text(), reason
    again = len(re.findall("runs again at no cost", log.read_text()))
    counts = Campaign.open(study.folder / "campaign.zarr").counts
    events = f"{preempted} jobs pre-empted, {expired} expired, {again} runs restarted"
    return f"{events}, {servers} ports shut, {counts}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--disk", choices=["shared", "separate"], help="run only this case")
    chosen = parser.parse_args().disk
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    for disk, preemption in {"shared": "REQUEUE", "separate": "CANCEL"}.items():
        if chosen in (None, disk):
            with ExitStack() as stack:
                site = Site(stack, shared=disk == "shared", preemption=preemption)
                simulator = command("json", RUN_SECONDS) | {"timeout": 2 * RUN_SECONDS}
                cluster = JOBS | {"interface": "lan"}
                if site.shared:
                    cluster["log_directory"] = "job logs"
                else:
                    simulator["env"] = {"NO_SHARED_DISK": "yes"}
                study = Study(site.home / "my study", simulator)
                jobs_that_cannot_start_are_reported(site, study, cluster)
                print(f"{disk} disk: {a_campaign_survives(site, study, cluster)}", flush=True)


if __name__ == "__main__":
    main()
