"""What can be read from a fitted model. `plots` and `report` need the `report` extra."""

from doe_engine.analysis.sensitivity import Index, Sensitivity, sobol_indices
from doe_engine.analysis.validation import Validation, validate

__all__ = ["Index", "Sensitivity", "Validation", "sobol_indices", "validate"]
