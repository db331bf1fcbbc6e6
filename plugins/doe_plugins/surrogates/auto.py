"""The default surrogate: our own model, averaged with any installed surrogate that predicts as well."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import PrivateAttr

from doe_engine.gp.arrays import Indices
from doe_engine.gp.process import is_flat
from doe_engine.gp.stationary import FEW
from doe_engine.plugin import TARGET, Data, Findings, Parameters, Posterior, SurrogatePlugin
from doe_engine.plugin.compose import Described
from doe_engine.plugin.derived import findings
from doe_engine.plugin.ensemble import Ensemble, weigh

logger = logging.getLogger(__name__)

REVIEW_GROWTH = 1.6
"""The surrogates are compared again when the target's runs have grown by this factor."""
_HELD_BY_FRONTS = ("stationary", "warped")  # Its searches try these models already.
_FOLDS = 4  # Each fold is learnt afresh, from three quarters of the runs.


class AutoSurrogate(SurrogatePlugin):
    """Uses `fronts`, or `gated` with cheap sources, and any installed surrogate that predicts as well."""

    name: ClassVar[str] = "auto"
    multi_source: ClassVar[bool] = True
    _made: dict[str, SurrogatePlugin] = PrivateAttr(default_factory=dict)

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        favourite, y, challengers = _favourite(data), data[TARGET].y, self._challengers(data)
        known = start if start and set(start["errors"]) <= {favourite, *challengers} else None
        errors, reviewed = (known["errors"], known["reviewed"]) if known else ({favourite: 1.0}, 0)
        if challengers and len(y) >= max(REVIEW_GROWTH * reviewed, 2 * _FOLDS) and not is_flat(y):
            errors, reviewed = self._review([favourite, *challengers], data, rng), len(y)
        earlier = known["members"] if known else {}
        members = {
            name: self._member(name).learn(data, earlier.get(name), rng)
            for name, weight in zip(errors, weigh(list(errors.values())), strict=True)
            if weight
        }
        return {"members": members, "errors": errors, "reviewed": reviewed}

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        members = parameters["members"]
        fits = [self._member(name).fit(data, learnt) for name, learnt in members.items()]
        if list(members) == [_favourite(data)]:
            return fits[0]
        ensemble = Ensemble(fits, weigh([parameters["errors"][name] for name in members]))

        def tell() -> Findings:
            told, shares = (
                findings(ensemble),
                sorted(zip(ensemble.weights, members, strict=True), reverse=True),
            )
            chosen = ", ".join(f"`{name}` ({share:.0%})" for share, name in shares)
            return replace(told, summary=f"Chose {chosen} by cross-validation. {told.summary}")

        return Described(ensemble, tell)

    def _member(self, name: str) -> SurrogatePlugin:
        """Made once, since a surrogate may keep work from one fit to the next."""
        if name not in self._made:
            self._made[name] = self._catalogue.surrogate(name)
        return self._made[name]

    def _challengers(self, data: Data) -> list[str]:
        """Those made for this number of sources, whose options all have defaults."""
        return [
            name
            for name, kind in self._catalogue.surrogates.items()
            if name not in (self.name, _favourite(data), *_HELD_BY_FRONTS)
            and kind.contends
            and kind.multi_source == (len(data) > 1)
            and not any(field.is_required() for field in kind.model_fields.values())
        ]

    def _review(self, names: list[str], data: Data, rng: np.random.Generator) -> dict[str, float]:
        """Each surrogate's error on runs that it never saw, since its own account may flatter it."""
        sample, errors = [runs.thinned(FEW, rng) for runs in data], {}
        folds = rng.permutation(len(sample[TARGET].y)) % _FOLDS
        for name in names:
            try:
                errors[name] = _held_out_error(self._catalogue.surrogate(name), sample, folds, rng)
            except Exception as error:  # A stranger's plugin can raise anything.
                if name == _favourite(data):
                    raise
                logger.warning("The surrogate %r is left out: %s: %s", name, type(error).__name__, error)
        return {name: error for name, error in errors.items() if np.isfinite(error)}


def _favourite(data: Data) -> str:
    return "gated" if len(data) > 1 else "fronts"


def _held_out_error(
    surrogate: SurrogatePlugin, data: Data, folds: Indices, rng: np.random.Generator
) -> float:
    """The root mean squared error of cross-validation, with everything learnt again in each fold."""
    runs, residuals = data[TARGET], []
    for fold in range(_FOLDS):
        rest, (X, y) = [runs.take(folds != fold), *data[1:]], runs.take(folds == fold)
        residuals.append(y - surrogate.fit(rest, surrogate.learn(rest, None, rng)).at(X).mean)
    return float(np.sqrt(np.mean(np.concatenate(residuals) ** 2)))
