"""The fall in variance at the run itself."""

from __future__ import annotations

from typing import ClassVar

from doe_engine.plugin import TARGET, Array, Context, CriterionPlugin, Posterior, Scorer


class Variance(CriterionPlugin):
    """Runs where the target is least certain."""

    name: ClassVar[str] = "variance"

    def scorer(self, posterior: Posterior, context: Context) -> Scorer:
        def gain(X: Array, source: int) -> Array:
            """c(x, x)²/v(x)."""
            run = posterior.at(X, source)
            shared = run.variance if source == TARGET else posterior.at(X).covariance(run).diagonal()
            return shared**2 / (run.variance + run.noise)

        return gain
