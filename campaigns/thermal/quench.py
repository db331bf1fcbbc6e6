"""A steel plate at 850 °C is quenched on both faces in a bath at 50 °C. How hot is its surface after a time?

The finite-difference model is the target. Each of the two textbook formulas holds in one regime only, and
neither holds for a thick plate that is cooled hard for a long time.
"""

import numpy as np
from scipy.linalg import solve_banded
from scipy.special import erfcx

START, BATH = 850.0, 50.0  # °C
HALF_THICKNESS = 0.02  # m
CAPACITY = 4.7e6  # J/(m³ K)
CONDUCTIVITY = 27.0  # W/(m K), at the starting temperature
NODES, STEPS = 60, 300


def conductivity(temperature: np.ndarray) -> np.ndarray:
    """Steel conducts better as it cools."""
    return CONDUCTIVITY * (1 + (START - temperature) / 2000)


def finite_differences(transfer: float, time: float) -> dict[str, float]:
    """Implicit steps from the surface to the mid-plane, on a grid that is finest at the surface."""
    gaps = np.diff(HALF_THICKNESS * np.linspace(0, 1, NODES) ** 2)
    capacities = CAPACITY * (np.append(gaps, 0) + np.append(0, gaps)) / 2
    temperature = np.full(NODES, START)
    for step in np.diff(time * np.linspace(0, 1, STEPS + 1) ** 2):
        links = conductivity((temperature[1:] + temperature[:-1]) / 2) / gaps
        diagonal = capacities / step + np.append(links, 0) + np.append(transfer, links)
        heat = capacities / step * temperature
        heat[0] += transfer * BATH
        temperature = solve_banded((1, 1), [np.append(0, -links), diagonal, np.append(-links, 0)], heat)
    return {"surface": float(temperature[0])}


def lumped(transfer: float, time: float) -> dict[str, float]:
    """The plate has one temperature throughout: right under gentle cooling."""
    return {"surface": BATH + (START - BATH) * float(np.exp(-transfer * time / (CAPACITY * HALF_THICKNESS)))}


def semi_infinite(transfer: float, time: float) -> dict[str, float]:
    """The plate is endlessly deep: right until the cold reaches the mid-plane."""
    depth = transfer * np.sqrt(time / (CONDUCTIVITY * CAPACITY))
    return {"surface": BATH + (START - BATH) * float(erfcx(depth))}
