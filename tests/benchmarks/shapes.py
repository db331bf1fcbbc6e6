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


def meander(X):
    """A front in the shape of an S."""
    u, v = X.T
    side = u - 0.48 - 0.17 * np.sin(5.5 * v + 0.4)
    return (2 - v * v) * expit(45 * side) + 0.5 * np.log1p(2 * u + v)


def crossing(X):
    """Two fronts of different widths that cross, with a level of its own in each quarter."""
    u, v = X.T
    first, second = expit(60 * (0.9 * u - 0.35 * v - 0.3)), ramp((0.25 * u + v - 0.68) / 0.12)
    return first - 0.7 * second + 1.3 * first * second + 0.8 / (1.5 + u * v)


def hotspot(X):
    """A tilted bump with heavy tails, on a trend."""
    u, v, w = X.T
    spread = ((u - 0.68 + 0.4 * (v - 0.3)) / 0.12) ** 2 + ((v - 0.3) / 0.18) ** 2
    return (2.5 + w) / (1 + spread) ** 1.5 + 0.7 * v - 0.5 * u * w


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


def swell(X):
    """A chirp along one input that the two others shift and fade."""
    u, v, w = X.T
    return np.cos(9 * u * u + 4 * v - 3 * w) * np.exp(-0.8 * w) + j0(7 * v + 2 * w)


def swell_sector(X, heading):
    """Right on the side towards `heading` in the first two inputs, and out of phase on the other."""
    ahead = (X[:, :2] - 0.5) @ [np.cos(heading), np.sin(heading)]
    wrong = expit(-25 * (ahead + 0.15))
    return (1 - wrong) * swell(X) + wrong * (0.6 - swell(X[:, ::-1])) + 0.08 * X[:, 2]
