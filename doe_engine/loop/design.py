"""The first design: the runs that are made before any model is trusted to choose."""

from __future__ import annotations

import numpy as np

from doe_engine.loop.problem import Indices, Problem
from doe_engine.plugin.protocols import TARGET

CHEAP_SHARE = 0.2
"""The most of the budget that the cheap sources' first runs take together."""


def first_sizes(problem: Problem) -> Indices:
    """How many runs each source starts with.

    With one source it does not depend on the budget, so a campaign that is extended asks for the same points
    as one that had the larger budget from the start.
    """
    dim, costs = problem.domain.dim, problem.costs
    sizes = np.zeros(len(costs), dtype=np.int64)
    sizes[TARGET] = 2 * dim + 6
    if problem.surrogate.multi_source and len(costs) > 1:
        sizes[TARGET] = min(sizes[TARGET], max(2, 0.4 * problem.budget / costs[TARGET]))
        sizes[1:] = np.minimum(10 * dim + 4, CHEAP_SHARE * problem.budget / (len(costs) - 1) / costs[1:])
    return sizes
