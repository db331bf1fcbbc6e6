"""Which source to run next."""

from __future__ import annotations

import numpy as np

from doe_engine.loop.problem import Mask
from doe_engine.loop.search import Choice, Search


def next_choice(search: Search, usable: Mask) -> Choice | None:
    """The run with the highest gain per unit cost, among the sources that may be run and can be paid."""
    choices = [choice for source in np.flatnonzero(usable) if (choice := search.best(int(source)))]
    return max(choices, key=lambda choice: choice.gain, default=None)
