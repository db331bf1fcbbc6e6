"""Limits on what users give, set above real use."""

INPUTS = 200
OUTPUTS = 500
SOURCES = 50
CHOICES = 100
LISTED = 1_000
"""The `values` of one input."""
CANDIDATES = 200_000
RUNS = 2_000_000
BATCH = 10_000
JOINT_POINTS = 5_000
NAME_CHARACTERS = 100
TITLE_CHARACTERS = 300
CONSTRAINTS = 200
EXPRESSION_CHARACTERS = 1_000
AXES = 4
VALUES = 1_000_000
"""In one run of one output."""
ORIGINAL_VALUES = 10_000_000
"""The same, on a solver's own steps."""
OBJECTIVES = 4
MEASUREMENTS = 5_000
"""Of one output, in a calibration."""
PROPAGATED = 2_000
"""The values of an output whose distributions are found together."""
DERIVATIVES = 5_000
REASON_CHARACTERS = 4_000
YAML_BYTES = 250_000
YAML_DEPTH = 20
YAML_VALUES = 50_000
"""Counted with every alias expanded."""
CSV_BYTES = 250_000_000
CSV_TITLE_LINES = 100
