"""The first design: the runs that are made before any model is trusted to choose."""

from __future__ import annotations

import numpy as np

from doe_engine.design.problem import Indices, Problem
from doe_engine.plugin.protocols import TARGET

TARGET_SHARE, CHEAP_SHARE = 0.25, 0.2
"""The most of the budget that the target's first runs take, and the cheap sources' together."""


def first_sizes(problem: Problem) -> Indices:
    """How many runs each source starts with.

    With one source it does not depend on the budget, so a campaign that is extended asks for the same points
    as one that had the larger budget from the start. An optimum starts with just enough to show each slope,
    since most of an even design lies far from it.

    With several, the target starts with few. A cheap source starts with enough to show its shape, since one
    that is seen too coarsely looks useless, but it costs no more than the target's start unless that buys
    less than an ordinary design.
    """
    dim, costs = problem.domain.dim, problem.costs
    sizes = np.zeros(len(costs), dtype=np.int64)
    few, ordinary = _few(problem), 2 * _few(problem)
    sizes[TARGET] = few if problem.goal and problem.goal.kind == "optimum" else ordinary
    if _shares_runs(problem):
        sizes[TARGET] = min(few, max(2, TARGET_SHARE * problem.budget / costs[TARGET]))
        wanted = np.clip(sizes[TARGET] * costs[TARGET] / costs[1:], ordinary, 20 * dim + 10)
        sizes[1:] = np.minimum(wanted, CHEAP_SHARE * problem.budget / (len(costs) - 1) / costs[1:])
    return sizes


def fewest_results(problem: Problem) -> int:
    """Of the target, from which a model chooses, while the rest of the first design may still be running."""
    return max(2, int(first_sizes(problem)[TARGET]) // 2) if _shares_runs(problem) else _few(problem)


def _few(problem: Problem) -> int:
    """A plane has dim + 1 coefficients, and two more runs show how far it is from the truth."""
    return problem.domain.dim + 3


def _shares_runs(problem: Problem) -> bool:
    return problem.surrogate.multi_source and len(problem.costs) > 1
