"""Measures of what a run is worth."""
