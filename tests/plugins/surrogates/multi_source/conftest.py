import json

import numpy as np
import pytest

from doe_engine.gp.threads import one_thread
from doe_engine.plugin import Runs
from doe_engine.plugin.registry import Registry

QUICK = {"name": "stationary", "kernel": "gaussian"}


@pytest.fixture(autouse=True)
def _one_thread():
    with one_thread():
        yield


@pytest.fixture(scope="session")
def learn():
    """From a surrogate's name, (X, y) by source and options, to the surrogate, data and parameters."""
    registry = Registry()

    def learn(name, data, start=None, **options):
        surrogate = registry.surrogate({"name": name, "model": QUICK} | options)
        data = [Runs(*runs) for runs in data]
        with one_thread():
            learnt = surrogate.learn(data, start, np.random.default_rng(0))
        return surrogate, data, json.loads(json.dumps(learnt, allow_nan=False))

    return learn


@pytest.fixture(scope="session")
def fit(learn):
    def fit(name, data, **options):
        surrogate, data, learnt = learn(name, data, **options)
        return surrogate.fit(data, learnt)

    return fit
