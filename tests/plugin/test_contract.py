from typing import ClassVar

import numpy as np
import pytest

from doe_engine.plugin import CriterionPlugin
from doe_engine.plugin.compose import Rescaled
from doe_engine.plugin.contract import CriterionContract, SurrogateContract
from doe_plugins import doe_criteria, doe_surrogates
from doe_plugins.surrogates.stationary import Stationary

REQUIRED_OPTIONS = {"contour": {"threshold": 0.2}}


class TestBuiltInSurrogates(SurrogateContract):
    @pytest.fixture(params=[kind.name for kind in doe_surrogates()])
    def plugin(self, request):
        return request.param


class TestBuiltInCriteria(CriterionContract):
    @pytest.fixture(params=[kind.name for kind in doe_criteria()])
    def plugin(self, request):
        return {"name": request.param, **REQUIRED_OPTIONS.get(request.param, {})}


class Jittery(Stationary):
    name: ClassVar[str] = "jittery"

    def fit(self, data, parameters):
        return Rescaled(super().fit(data, parameters), shift=np.random.default_rng().normal())


class Blind(CriterionPlugin):
    name: ClassVar[str] = "blind"

    def scorer(self, posterior, context):
        return lambda X, source: X[:, 0]


def test_a_random_fit_breaks_the_contract():
    with pytest.raises(AssertionError, match="must not be random"):
        SurrogateContract().test_the_same_data_and_seed_give_the_same_model(Jittery())


def test_ignoring_pending_runs_breaks_the_contract():
    with pytest.raises(AssertionError, match="one place"):
        CriterionContract().test_a_pending_run_lowers_the_gain_at_its_place(Blind())
