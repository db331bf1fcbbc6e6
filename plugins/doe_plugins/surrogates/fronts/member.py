"""A fitted structure as a posterior of the results."""

from __future__ import annotations

import numpy as np

from doe_engine.gp.posterior import marginalise
from doe_engine.plugin import Posterior
from doe_engine.plugin.compose import Described
from doe_plugins.surrogates.fronts.describe import describe
from doe_plugins.surrogates.fronts.jumps import Jump, jumps
from doe_plugins.surrogates.fronts.outliers import WithOutliers
from doe_plugins.surrogates.fronts.structure import Structure
from doe_plugins.surrogates.fronts.transform import Untransformed


def posterior(structure: Structure) -> Posterior:
    """With the uncertainty of every hyperparameter: a jump's by sampling, and the others' linearised."""
    X, z = structure.latent
    parts, held = jumps(structure, X), np.zeros(len(structure.theta), dtype=bool)
    for part in parts:
        held[structure.span(part)] = True
    process = marginalise(structure.process, structure.theta, X, z, held)
    result: Posterior = process
    for part in parts:
        result = Jump(result, part, X)
    if structure.transform:
        result = Untransformed(result, structure.transform, structure.sound, z)
    if structure.is_outlier.any():
        result = WithOutliers(result, structure.runs, structure.is_outlier)
    return Described(result, lambda: describe(structure, process), [part.level for part in parts])
