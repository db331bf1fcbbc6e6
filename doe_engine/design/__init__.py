"""The design of experiments in the unit cube: models of the outputs, the choice of runs, and the stop."""
