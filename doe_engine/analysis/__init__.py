"""What can be read from a fitted model. `plots` and `report` need the `report` extra."""

from doe_engine.analysis.calibration import Calibration, calibrate
from doe_engine.analysis.events import EventProbability, event_probability
from doe_engine.analysis.optimum import Best, best
from doe_engine.analysis.propagation import Estimate, Propagation, propagate
from doe_engine.analysis.sensitivity import Index, Sensitivity, sobol_indices
from doe_engine.analysis.validation import Validation, validate

__all__ = [
    "Best",
    "Calibration",
    "Estimate",
    "EventProbability",
    "Index",
    "Propagation",
    "Sensitivity",
    "Validation",
    "best",
    "calibrate",
    "event_probability",
    "propagate",
    "sobol_indices",
    "validate",
]
