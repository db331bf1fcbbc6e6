"""A stand-in for your simulator. It takes the inputs by name and returns the outputs by name."""

import math


def simulate(frequency: float, damping: float) -> dict[str, float]:
    """The steady amplitude of a driven spring and damper, relative to its static deflection."""
    return {"amplitude": 1 / math.hypot(1 - frequency**2, 2 * damping * frequency)}
