"""Made-up responses, each with one kind of difficulty. All map points (n, d) of the unit cube to (n,)."""

import numpy as np
from scipy.special import expit, j0


def ramp(t):
    """A step from 0 to 1 over |t| < 1, exactly flat outside."""
    s = np.clip((t + 1) / 2, 0, 1)
    return s**3 * (10 - 15 * s + 6 * s * s)


def island(X):
    """A closed front in the shape of an egg, with slow algebraic tails."""
    u, v = (X - [0.56, 0.44]).T
    radius = np.sqrt((u + 0.3 * v) ** 2 * (1 + 0.9 * v) + 1.5 * v * v)
    t = 28 * (0.3 - radius)
    return (0.9 - 0.5 * v) * t / np.sqrt(1 + t * t) + 0.6 * np.exp(u) * v


def crossing(X):
    """Two fronts of different widths that cross, with a level of its own in each quarter."""
    u, v = X.T
    first, second = expit(60 * (0.9 * u - 0.35 * v - 0.3)), ramp((0.25 * u + v - 0.68) / 0.12)
    return first - 0.7 * second + 1.3 * first * second + 0.8 / (1.5 + u * v)


def sparse(X):
    """A slightly bent front in three of 16 inputs. A fourth gives a trend, and the rest nothing."""
    u, v, w, z = X[:, [2, 7, 13, 10]].T
    return (1 + 0.3 * z) * ramp((0.7 * u - 0.55 * v + 0.45 * w + 0.2 * u * w - 0.33) / 0.13) + 0.4 * z * z


def pond(X):
    """Rings spreading from two points."""
    near, far = (np.linalg.norm(X - centre, axis=1) for centre in ([0.25, 0.7], [0.9, 0.15]))
    return j0(15 * near) + 0.8 * j0(11 * far)


def pond_middle(X):
    """Right in an ellipse about the middle."""
    u, v = (X - [0.45, 0.5]).T
    outside = ramp((np.hypot(u, 0.85 * v) - 0.43) / 0.1)
    return pond(X) * (1 - 1.4 * outside) + outside * (0.5 + u)


def pond_rim(X):
    """Right away from the middle, but for a scale and an offset."""
    u, v = (X - [0.45, 0.5]).T
    inside = ramp((0.22 - np.hypot(u, v)) / 0.1)
    return 0.85 * pond(X) + 0.05 + inside * (0.9 - 4 * v)


def snap(X):
    """Deflection of a shallow truss on a spring under a load raised from zero: a curved true jump.

    With the apex at height z, equilibrium is z³ - (rise² - spring) z + load - spring · rise = 0. The apex
    stays on the highest root until that root vanishes.
    """
    rise, load, spring = 0.7 + 0.8 * X[:, 0], 1.2 * X[:, 1], 0.1
    highest = []
    for linear, constant in zip(spring - rise**2, load - spring * rise, strict=True):
        roots = np.roots([1, 0, linear, constant])
        highest.append(roots[roots.imag == 0].real.max())
    return rise - np.array(highest)
