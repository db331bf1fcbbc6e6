"""Which source to run next."""

from __future__ import annotations

import numpy as np

from doe_engine.design.acquisition import Acquisition, Choice
from doe_engine.design.problem import Mask
from doe_engine.plugin.protocols import TARGET

LEAST_TARGET_SHARE = 0.7
"""Of what has been spent. Only the target's runs can show that a model trusts a cheap source too much."""
LEAST_WORTH = 0.5
"""A cheap run that gains less for its cost than this share of what a target run would is not made."""
REPEAT_WORTH = 0.95
"""A repeat also shows the noise by itself, so it is made if it gains this share of what a new place would."""


def next_choice(acquisition: Acquisition, usable: Mask) -> Choice | None:
    """The run with the highest gain per unit cost, among the sources that may be run and can be paid."""
    cheap = [int(source) for source in np.flatnonzero(usable) if source != TARGET]
    if not (cheap or usable[TARGET]):
        return None
    target, repeat = acquisition.best(TARGET), acquisition.repeat()
    if repeat and (not target or repeat.gain >= REPEAT_WORTH * target.gain):
        target = repeat
    choices = [target] if target and usable[TARGET] else []
    spent = acquisition.counts * acquisition.costs
    if not choices or spent[TARGET] >= LEAST_TARGET_SHARE * spent.sum():
        least = LEAST_WORTH * target.gain if target else 0.0
        choices += [
            choice for source in cheap if (choice := acquisition.best(source)) and choice.gain > least
        ]
    return max(choices, key=lambda choice: choice.gain, default=None)
