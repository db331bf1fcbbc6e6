"""Which source to run next."""

from __future__ import annotations

import numpy as np

from doe_engine.design.problem import Mask
from doe_engine.design.search import Choice, Search
from doe_engine.plugin.protocols import TARGET

LEAST_TARGET_SHARE = 0.6
"""Of what has been spent. Only the target's runs can show that a model trusts a cheap source too much."""
LEAST_WORTH = 0.02
"""A cheap run that gains less for its cost than this share of what a target run would is not made."""


def next_choice(search: Search, usable: Mask) -> Choice | None:
    """The run with the highest gain per unit cost, among the sources that may be run and can be paid."""
    cheap = [int(source) for source in np.flatnonzero(usable) if source != TARGET]
    if not (cheap or usable[TARGET]):
        return None
    target = search.best(TARGET)
    choices = [target] if target and usable[TARGET] else []
    spent = search.counts * search.costs
    if not choices or spent[TARGET] >= LEAST_TARGET_SHARE * spent.sum():
        least = LEAST_WORTH * target.gain if target else 0.0
        choices += [choice for source in cheap if (choice := search.best(source)) and choice.gain > least]
    return max(choices, key=lambda choice: choice.gain, default=None)
