"""Models of one output."""
