"""Ordinary kriging."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from doe_engine.gp.posterior import condition
from doe_engine.gp.process import Process
from doe_engine.gp.profiles import ProfileName
from doe_engine.gp.stationary import learn_stationary, stationary_process
from doe_engine.plugin import TARGET, Data, Findings, Parameters, Posterior, SurrogatePlugin
from doe_engine.plugin.compose import Described


class Stationary(SurrogatePlugin):
    """A Gaussian process with one length scale for each input, and estimated noise."""

    name: ClassVar[str] = "stationary"
    kernel: ProfileName = "matern52"
    """The correlation's profile, from rough to smooth."""
    separable: bool = False
    """A product of the profile over the inputs: better where they act alone, and slower."""

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        X, y = data[TARGET]
        earlier = np.array(start["theta"]) if start else None
        optimum = learn_stationary(self._process(X.shape[1]), X, y, rng, earlier)
        return {"theta": optimum.theta.tolist()}

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        X, y = data[TARGET]
        posterior = condition(self._process(X.shape[1]), np.array(parameters["theta"]), X, y)
        return Described(posterior, lambda: Findings(f"A stationary process with the {self.kernel} profile."))

    def _process(self, dim: int) -> Process:
        return stationary_process(self.kernel, dim, separable=self.separable)
