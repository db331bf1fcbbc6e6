"""A shallow arch that snaps through: two bars that meet at a loaded apex, known as the von Mises truss.

Under a small load the apex sinks a little. Past a critical load, which grows with the cube of the arch's
rise, no equilibrium is left nearby, and the arch snaps to its inverted shape. The deflection therefore
jumps along a curve in the plane of load and rise.
"""

import math

HALF_SPAN = 100.0  # mm
BAR_STIFFNESS = 2.0e5  # N, Young's modulus times the cross-section
STEP = 0.01  # mm


def resistance(deflection: float, rise: float) -> float:
    """The upward force of the two bars on the apex, in N."""
    height = rise - deflection
    length, unloaded = math.hypot(HALF_SPAN, height), math.hypot(HALF_SPAN, rise)
    return 2 * BAR_STIFFNESS * (1 - length / unloaded) * height / length


def simulate(load: float, rise: float) -> dict[str, float]:
    """Let the apex sink until the bars carry the load, then refine that first equilibrium by bisection."""
    low = 0.0
    while resistance(low + STEP, rise) < load:
        low += STEP
    high = low + STEP
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if resistance(middle, rise) < load else (low, middle)
    return {"deflection": low}
