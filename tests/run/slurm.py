"""Scripts in place of Slurm's commands, whose jobs are real workers on this machine."""

import os
import signal
from contextlib import suppress

from tests.run.helpers import lines

SCRIPTS = {
    "sbatch": 'cp -p "$1" job.$$; set -m; bash job.$$ > /dev/null 2>&1 & echo $! | tee -a jobs',
    "scancel": "kill -KILL -- -$1",
    "squeue": "for job in $(cat jobs); do "
    "ps -o stat= -p $job | grep -qv Z && echo $job,RUNNING,node || echo $job,FAILED,node; done",
}


class FakeSlurm:
    """Its commands lie in `folder`, which must lead the PATH. A job's id is its process group."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for name, script in SCRIPTS.items():
            self.write(name, script)

    def write(self, name, script):
        (self.folder / name).write_text(f"#!/bin/bash\ncd '{self.folder}'\n{script}\n")
        (self.folder / name).chmod(0o755)

    @property
    def jobs(self):
        return [int(job) for job in lines(self.folder / "jobs")]

    @property
    def scripts(self):
        return list(self.folder.glob("job.*"))

    def signal(self, job, number=signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(job, number)
