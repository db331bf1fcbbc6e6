"""Ordinary kriging."""

from __future__ import annotations

from typing import ClassVar, Literal, NamedTuple

import numpy as np

from doe_engine.gp.kriging import Kriging
from doe_engine.gp.optimise import GLANCE, ROUGHLY
from doe_engine.gp.posterior import MOST_EXACT, condition
from doe_engine.gp.process import NOISE_START, Process, is_flat
from doe_engine.gp.profiles import ProfileName
from doe_engine.gp.stationary import FEW, MOST_LEARNT, ZOOM, learn_stationary, refine, stationary_process
from doe_engine.plugin import TARGET, Array, Data, Findings, Parameters, Posterior, Runs, SurrogatePlugin
from doe_engine.plugin.compose import Described
from doe_plugins.surrogates.screening import contradicted, limited, without

_LEAST_RUNS = 30  # Fewer cannot tell the forms apart.
_GROWTH = 1.5  # Of the runs, before the form is chosen again.


class Form(NamedTuple):
    profile: str
    separable: bool

    def process(self, runs: Runs) -> Process:
        process = stationary_process(self.profile, runs.X.shape[1], separable=self.separable)
        return process.given(runs.y, runs.noise, runs.gradients)


RADIAL, SEPARABLE, GAUSSIAN = Form("matern52", False), Form("matern52", True), Form("gaussian", False)
HANDICAPS = {RADIAL: 1.0, SEPARABLE: 1.1, GAUSSIAN: 1.6}
"""On their errors. The separable form predicts slowly, and the Gaussian one can go wild between runs."""


class Stationary(SurrogatePlugin):
    """A Gaussian process with one length scale for each input, and estimated noise."""

    name: ClassVar[str] = "stationary"
    kernel: ProfileName | Literal["auto"] = "auto"
    """The correlation's profile, from rough to smooth. `auto` also chooses whether it is separable."""
    separable: bool = False
    """A product of the profile over the inputs: better where they act alone, and slower."""

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        wrong = contradicted(data[TARGET], rng)
        runs = limited(without(data[TARGET], wrong).thinned(MOST_LEARNT, rng), MOST_LEARNT)
        form, chosen_at, count = self._form(start), start["chosen_at"] if start else 0, len(data[TARGET].y)
        if self.kernel == "auto" and count >= max(_LEAST_RUNS, _GROWTH * chosen_at) and not is_flat(runs.y):
            forms = [form for form in HANDICAPS if not (self.separable and form == RADIAL)]
            (form, theta), chosen_at = next(iter(_ranked(forms, runs, rng).items())), count
        else:
            process = form.process(runs)
            theta = learn_stationary(process, *runs, rng, _theta(process, start) if start else None).theta
        values = form.process(runs).prior.named(theta)
        return {"values": values, "form": list(form), "chosen_at": chosen_at, "contradicted": wrong}

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        form, wrong = self._form(parameters), tuple(parameters["contradicted"])
        runs = limited(without(data[TARGET], wrong), MOST_EXACT)
        process = form.process(runs)
        summary = f"Stationary kriging with the {'separable ' * form.separable}{form.profile} kernel."
        posterior = condition(process, _theta(process, parameters), *runs)
        return Described(posterior, lambda: Findings(summary, contradicted=wrong))

    def _form(self, parameters: Parameters | None) -> Form:
        if parameters:
            return Form(*parameters["form"])
        return Form("matern52" if self.kernel == "auto" else self.kernel, self.separable)


def _theta(process: Process, parameters: Parameters) -> Array:
    return process.prior.theta(**process.prior.known(parameters["values"]))


def _ranked(forms: list[Form], runs: Runs, rng: np.random.Generator) -> dict[Form, Array]:
    """Each form's θ, in the order of their leave-one-out errors. Only the winner's is fitted to the end."""
    processes = {form: form.process(runs) for form in forms}
    if len(runs.y) > FEW:
        fewer = runs.thinned(len(runs.y) // 3, rng)
        named = {form: form.process(fewer).prior.named(at) for form, at in _ranked(forms, fewer, rng).items()}
        thetas = {form: _theta(processes[form], {"values": values}) for form, values in named.items()}
    else:
        first = learn_stationary(processes[forms[0]], *runs, rng, tolerance=ROUGHLY).theta
        thetas, prior = dict.fromkeys(forms, first), processes[GAUSSIAN].prior
        # The smoothest profile explains the same runs with shorter lengths, and perhaps with some noise.
        rates = prior.get(first, "log_rate")
        shorter = rates + max(ZOOM - rates.max(), ZOOM / 2)
        start = prior.set(first, log_rate=shorter, log_nugget=NOISE_START)
        thetas[GAUSSIAN] = processes[GAUSSIAN].learn(*runs, start, steps=GLANCE // 2, tolerance=ROUGHLY).theta

    def error(form: Form) -> float:
        residuals, _ = Kriging(processes[form], thetas[form], *runs).left_out()
        return float(np.linalg.norm(residuals)) * HANDICAPS[form]

    best, *others = sorted(forms, key=error)
    theta = refine(processes[best], *runs, thetas[best]).theta
    # The two forms of one profile have about the same θ, so the loser keeps up for the next round.
    return {form: theta if form.profile == best.profile else thetas[form] for form in (best, *others)}
