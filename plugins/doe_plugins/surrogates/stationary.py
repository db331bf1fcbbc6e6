"""Ordinary kriging."""

from __future__ import annotations

from typing import ClassVar, Literal, NamedTuple

import numpy as np

from doe_engine.gp.kriging import Kriging
from doe_engine.gp.posterior import condition
from doe_engine.gp.process import NOISE_START, Process, is_flat
from doe_engine.gp.profiles import ProfileName
from doe_engine.gp.stationary import FEW, MOST_LEARNT, learn_stationary, refine, stationary_process, thinned
from doe_engine.plugin import TARGET, Array, Data, Findings, Parameters, Posterior, SurrogatePlugin
from doe_engine.plugin.compose import Described

_LEAST_RUNS = 30  # Fewer cannot tell the forms apart.
_GROWTH = 1.5  # Of the runs, before the form is chosen again.


class Form(NamedTuple):
    profile: str
    separable: bool

    def process(self, dim: int) -> Process:
        return stationary_process(self.profile, dim, separable=self.separable)


RADIAL, SEPARABLE, GAUSSIAN = Form("matern52", False), Form("matern52", True), Form("gaussian", False)
HANDICAPS = {RADIAL: 1.0, SEPARABLE: 1.1, GAUSSIAN: 1.6}
"""On their errors. The separable form predicts slowly, and the Gaussian one can go wild between runs."""


class Stationary(SurrogatePlugin):
    """A Gaussian process with one length scale for each input, and estimated noise."""

    name: ClassVar[str] = "stationary"
    contends: ClassVar[bool] = False  # `fronts` holds its like.
    kernel: ProfileName | Literal["auto"] = "auto"
    """The correlation's profile, from rough to smooth. `auto` also chooses whether it is separable."""
    separable: bool = False
    """A product of the profile over the inputs: better where they act alone, and slower."""

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        X, y = data[TARGET]
        form, chosen_at = self._form(start), start.get("chosen_at", 0) if start else 0
        if self.kernel == "auto" and len(y) >= max(_LEAST_RUNS, _GROWTH * chosen_at) and not is_flat(y):
            forms = [form for form in HANDICAPS if not (self.separable and form == RADIAL)]
            thetas = _ranked(forms, *thinned(X, y, MOST_LEARNT, rng), rng)
            (form, theta), chosen_at = next(iter(thetas.items())), len(y)
        else:
            earlier = np.array(start["theta"]) if start else None
            theta = learn_stationary(form.process(X.shape[1]), X, y, rng, earlier).theta
        return {"theta": theta.tolist(), "form": list(form), "chosen_at": chosen_at}

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        (X, y), form = data[TARGET], self._form(parameters)
        posterior = condition(form.process(X.shape[1]), np.array(parameters["theta"]), X, y)
        summary = f"A stationary process with the {'separable ' * form.separable}{form.profile} profile."
        return Described(posterior, lambda: Findings(summary))

    def _form(self, parameters: Parameters | None) -> Form:
        if parameters and "form" in parameters:
            return Form(*parameters["form"])
        return Form("matern52" if self.kernel == "auto" else self.kernel, self.separable)


def _ranked(forms: list[Form], X: Array, y: Array, rng: np.random.Generator) -> dict[Form, Array]:
    """Each form's θ, in the order of their leave-one-out errors. Only the winner's is fitted to the end."""
    processes = {form: form.process(X.shape[1]) for form in forms}
    if len(y) > FEW:
        thetas = _ranked(forms, *thinned(X, y, len(y) // 3, rng), rng)
    else:
        first = learn_stationary(processes[forms[0]], X, y, rng, tolerance=1.0).theta
        thetas = dict.fromkeys(forms, first)
        # The smoothest profile explains the same runs with shorter lengths, and perhaps with some noise.
        shorter = np.append(first[:-1] + np.clip(1 - first[:-1].max(), 0.5, 3), NOISE_START - 3)
        thetas[GAUSSIAN] = processes[GAUSSIAN].learn(X, y, shorter, steps=3, tolerance=0.5).theta

    def error(form: Form) -> float:
        likelihood = Kriging(processes[form], thetas[form], X, y).likelihood
        residuals = likelihood.alpha / likelihood.precision_diagonal()
        return float(np.linalg.norm(residuals)) * HANDICAPS[form]

    best, *others = sorted(forms, key=error)
    theta = refine(processes[best], X, y, thetas[best]).theta
    # The two forms of one profile have about the same θ, so the loser keeps up for the next round.
    return {form: theta if form.profile == best.profile else thetas[form] for form in (best, *others)}
