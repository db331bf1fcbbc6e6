from typing import ClassVar

import numpy as np
import pytest

from doe_engine import Campaign
from doe_engine.plugin import Findings, Front
from doe_engine.plugin.compose import Described
from doe_plugins.surrogates.stationary import Stationary


class Scripted(Stationary):
    """Reports a front at a quarter of the first input, and trusts the cheap source beyond it."""

    name: ClassVar[str] = "scripted"
    multi_source: ClassVar[bool] = True

    def fit(self, data, parameters):
        def trust(X):
            return np.column_stack([X[:, 0] < 0.25, X[:, 0] >= 0.25]).astype(float)

        front = Front("front", lambda X: 20 * (X[:, 0] - 0.25))
        told = Findings("A scripted model.", (front,), trust, (0.3, 0.7))
        return Described(super().fit(data, parameters), lambda: told)


@pytest.fixture(scope="session")
def sampled():
    """Makes a campaign that holds a function's results at random points."""

    def make(inputs, function, count, outputs=None, surrogate="stationary", **options):
        campaign = Campaign(inputs, outputs, surrogate=surrogate, **options)
        space = campaign.settings.space
        cube = space.snap(np.random.default_rng(0).random((count, space.dim)))
        table = space.columns(space.decode(cube[space.allows(cube)]))
        campaign.add(table, function(*table.values()))
        return campaign

    return make


@pytest.fixture(scope="session")
def scripted():
    return Scripted()
