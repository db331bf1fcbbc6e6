"""What can be read from a fitted model. `plots` and `report` need the `report` extra."""

from doe_engine.analysis.sensitivity import Index, Sensitivity, sobol_indices

__all__ = ["Index", "Sensitivity", "sobol_indices"]
