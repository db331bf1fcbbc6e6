"""How much each account counts, and how far its own intervals are to be believed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from doe_engine.plugin import TARGET, Data, Posterior
from doe_engine.plugin.calibration import blend_weights, probes, understatement
from doe_engine.plugin.derived import predict
from doe_plugins.surrogates.sources.link import FEW_RUNS
from doe_plugins.surrogates.sources.separate import spread

_LEAST_FACTOR = 0.65
"""With it, calibration leaves an account about as it is. Much of its variance is the cheap sources', which
their many runs have borne out, and the target's few must not talk that down."""
_BAND = 1e3  # A run with this many times the usual variance lies in the band of a jump.


class Score(NamedTuple):
    risk: float
    """The error to expect, up to a factor that all accounts share."""
    understated: float
    """By what factor its standard deviations are too small."""


def score(posterior: Posterior, data: Data) -> Score:
    """From the leave-one-out residuals, and from the variance between the runs, where nothing tests it."""
    residuals, variances = posterior.leave_one_out()
    mean, between = predict(posterior, probes(data[TARGET].X.shape[1]))
    # Runs seek out the thin band where a jump may lie. An expected miss there says nothing of the rest.
    usual = max(between.max(), np.quantile(variances, 0.25))
    telling = (variances < _BAND * usual) | (residuals**2 > 9 * variances)
    missed, deviation = np.abs(residuals[telling]).mean(), np.sqrt(between).mean()
    untested = max(FEW_RUNS + 1 - len(residuals), 0) / 8 * max(mean.std(), spread(data[TARGET].y))
    # A residual's variance counts the doubt about θ and a prediction's does not, so the residuals are also
    # held against the predictions' deviations. That overstates it, as they come from one run fewer,
    # and grossly so where the others hardly fix the trend.
    power = np.clip(len(residuals) - FEW_RUNS, 0, 5) / 10
    factors = understatement(residuals, variances), 0.9 * (missed / deviation) ** power, untested / deviation
    return Score(
        float(np.sqrt(missed**2 + between.mean() + untested**2)), float(max(*factors, _LEAST_FACTOR))
    )


def weigh(scores: Mapping[str, Score]) -> dict[str, list[float]]:
    """The weight and understatement of the accounts that count, from the best to the worst."""
    ranking = sorted(scores, key=scores.__getitem__)
    weights = blend_weights(np.array([scores[name].risk for name in ranking])).tolist()
    return {name: [w, scores[name].understated] for name, w in zip(ranking, weights, strict=True) if w}
