"""A regular package, or the `tests` that hetGPy installs would hide this one from the benchmarks."""
