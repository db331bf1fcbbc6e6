import os
import signal

import pytest
from distributed import Client

from doe_engine.run.simulator import Simulator
from doe_engine.run.workspace import RunFolders
from doe_engine.spec.simulator import SimulatorSpec
from doe_engine.spec.trial import Trial
from tests.run.helpers import PATIENCE, DaskProcesses
from tests.run.slurm import FakeSlurm


@pytest.fixture(autouse=True)
def no_endless_wait():
    """A driver waits for workers for ever, so a fault here would otherwise hang the whole suite."""
    earlier = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hangs"))
    signal.alarm(2 * PATIENCE)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, earlier)


@pytest.fixture(scope="session")
def dask(tmp_path_factory):
    """A scheduler with two workers of one slot each. A test that kills a worker adds another."""
    with DaskProcesses(tmp_path_factory.mktemp("dask")) as processes:
        processes.add_worker()
        processes.add_worker()
        yield processes


@pytest.fixture
def client(dask):
    with Client(dask.address, set_as_default=False) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    slurm = FakeSlurm(tmp_path / "slurm")
    monkeypatch.setenv("PATH", f"{slurm.folder}:{os.environ['PATH']}")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return slurm


@pytest.fixture
def simulate(tmp_path):
    """Make run 0 of a simulator that is given as in a campaign file in `tmp_path`."""

    def simulate(inputs=None, outputs=("y",), campaign="id", **spec):
        inputs = inputs or {"x": 0.5}
        simulator = Simulator.of_spec(SimulatorSpec(**spec), tmp_path, list(inputs), outputs)
        try:
            return simulator.run(Trial(0, "source", inputs), RunFolders(tmp_path / "runs", campaign))
        finally:
            simulator.release()

    return simulate
