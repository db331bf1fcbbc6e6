"""The default surrogate: a contest among the registered ones."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import ClassVar

import numpy as np

from doe_engine.gp.process import is_flat
from doe_engine.gp.stationary import thinned
from doe_engine.plugin import TARGET, Data, Findings, Parameters, Posterior, Runs, SurrogatePlugin
from doe_engine.plugin.calibration import Calibrated, blend_weights, probes, risk, understatement
from doe_engine.plugin.compose import Blend, Described
from doe_engine.plugin.derived import findings, jumps, predict
from doe_plugins.surrogates.fronts.wild import wild_runs

logger = logging.getLogger(__name__)

REVIEW_GROWTH = 1.6
"""The other surrogates are tried again when the target's runs have grown by this factor."""
HANDICAP = 1.25
"""Multiplies a challenger's risk. The favourite is itself an average of many models, and so steadier."""
_LEAST_RUNS = 8
_JUDGED_RUNS = 200  # Of each source.
_FOLDS = 3


class AutoSurrogate(SurrogatePlugin):
    """Averages the registered surrogates that predict best, starting from `fronts` or `gated`."""

    name: ClassVar[str] = "auto"
    multi_source: ClassVar[bool] = True

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        favourite, count = _favourite(data), len(data[TARGET].y)
        earlier = start["members"] if start else {}
        reviewed = start["reviewed"] if start else 0
        names = [name for name in earlier if name in self._catalogue.surrogates and name != favourite]
        members = {favourite: self._member(favourite).learn(data, earlier.get(favourite), rng)}
        # A wild result is every model's largest residual by far, and would hide their differences.
        if count < _LEAST_RUNS or is_flat(data[TARGET].y) or wild_runs(*data[TARGET]).any():
            return {"members": members, "risks": {favourite: 1.0}, "reviewed": 0}
        review = count >= REVIEW_GROWTH * reviewed
        if review:
            names = self._challengers(data)
        sample = [Runs(*thinned(*runs, _JUDGED_RUNS, rng)) for runs in data]
        risks = {favourite: self._risk(favourite, sample, members[favourite]) if names else 1.0}
        held_out = dict(start.get("held_out", {})) if start and not review else {}
        for name in names:
            # A stranger's plugin can raise anything, and must not stop a campaign.
            try:
                entry = self._challenge(
                    name, data, sample, earlier.get(name), risks[favourite], held_out, rng
                )
            except Exception as error:
                logger.warning("The surrogate %r is left out: %s: %s", name, type(error).__name__, error)
                continue
            if entry:
                members[name], risks[name] = entry
        reviewed = count if review else reviewed
        return {"members": members, "risks": risks, "reviewed": reviewed, "held_out": held_out}

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        risks = {
            name: value for name, value in parameters["risks"].items() if name in self._catalogue.surrogates
        }
        names = sorted(risks, key=risks.__getitem__)
        weights = blend_weights(np.array([risks[name] for name in names]))
        shares = {name: float(weight) for name, weight in zip(names, weights, strict=True) if weight}
        fits = [self._member(name).fit(data, parameters["members"][name]) for name in shares]
        dim = data[TARGET].X.shape[1]
        parts = [
            fit if name == _favourite(data) else Calibrated(fit, dim, understatement(*fit.leave_one_out()))
            for name, fit in zip(shares, fits, strict=True)
        ]

        def tell() -> Findings:
            told = findings(fits[0])
            chosen = ", ".join(f"`{name}` ({share:.0%})" for name, share in shares.items())
            why = "by the error that leave-one-out tests and their own variances lead one to expect"
            if not parameters["reviewed"]:
                why = "as the results do not yet let surrogates be compared"
            return replace(told, summary=f"Chose {chosen}, {why}. {told.summary}")

        return Described(Blend(parts, weights[: len(parts)]), tell, jumps(fits[0]))

    def _member(self, name: str) -> SurrogatePlugin:
        return self._catalogue.surrogate(name)

    def _challengers(self, data: Data) -> list[str]:
        """Those made for this number of sources, whose options all have defaults."""
        return [
            name
            for name, kind in self._catalogue.surrogates.items()
            if name not in (self.name, _favourite(data))
            and kind.contends
            and kind.multi_source == (len(data) > 1)
            and not any(field.is_required() for field in kind.model_fields.values())
        ]

    def _challenge(
        self,
        name: str,
        data: Data,
        sample: Data,
        start: Parameters | None,
        bar: float,
        held_out: dict[str, float],
        rng: np.random.Generator,
    ) -> tuple[Parameters, float] | None:
        """A challenger's parameters and risk, if it would get any weight beside a risk of `bar`.

        `held_out` keeps the errors of cross-validation, which is made once from one review to the next.
        """

        def counts(expected: float) -> bool:
            return bool(np.isfinite(expected) and blend_weights(np.array([bar, expected]))[1] > 0)

        surrogate = self._member(name)
        parameters = surrogate.learn(data if start else sample, start, rng)
        expected = HANDICAP * self._risk(name, sample, parameters)
        # Its own account of itself may flatter it, so to lead it must also predict runs that it never saw.
        # Those tests have fewer runs to go on, hence the half.
        if expected < HANDICAP * bar:
            if name not in held_out:
                held_out[name] = float(np.nan_to_num(_held_out_error(surrogate, sample, rng), nan=1e300))
            expected = max(expected, held_out[name] / 2)
        if not counts(expected):
            return None
        if not start and any(len(few.y) < len(runs.y) for few, runs in zip(sample, data, strict=True)):
            parameters = surrogate.learn(data, parameters, rng)
        return parameters, expected

    def _risk(self, name: str, data: Data, parameters: Parameters) -> float:
        """With the variances scaled to the residuals, so that no model gains by false confidence."""
        posterior = self._member(name).fit(data, parameters)
        residuals, variances = posterior.leave_one_out()
        spread = predict(posterior, probes(data[TARGET].X.shape[1]))[1]
        return risk(residuals, spread * understatement(residuals, variances) ** 2)


def _favourite(data: Data) -> str:
    return "gated" if len(data) > 1 else "fronts"


def _held_out_error(surrogate: SurrogatePlugin, data: Data, rng: np.random.Generator) -> float:
    """The root mean squared error of cross-validation, with everything learnt again in each fold."""
    (X, y), residuals = data[TARGET], []
    folds = rng.permutation(len(y)) % _FOLDS
    for fold in range(_FOLDS):
        rest = [Runs(X[folds != fold], y[folds != fold]), *data[1:]]
        posterior = surrogate.fit(rest, surrogate.learn(rest, None, rng))
        residuals.append(y[folds == fold] - posterior.at(X[folds == fold]).mean)
    return float(np.sqrt(np.mean(np.concatenate(residuals) ** 2)))
