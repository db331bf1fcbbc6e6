"""A Gaussian process: a kernel, a trend and a noise level, with the fit of their hyperparameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from doe_engine.gp.arrays import Array, set_diagonal
from doe_engine.gp.kernels import Gram, Kernel
from doe_engine.gp.likelihood import Likelihood
from doe_engine.gp.optimise import Derivatives, Objective, Optimum, descend
from doe_engine.gp.prior import Prior

Trend = Callable[[Array], Array]
"""From points (n, d) to the basis F (n, f)."""

NOISE_PRIOR = Prior.of(-18.0, 9.0, -34.0, 3.0)
"""On the log of the noise variance over σ². Most solvers are exact, and some are far from it."""
NOISE_START = -9.0
"""The likelihood is flat in a very small noise, so a fit comes down to it from above."""


def constant(X: Array) -> Array:
    return np.ones((len(X), 1))


def jitter(count: int) -> float:
    """The least share of the diagonal to add, so that rounding leaves a matrix positive definite."""
    return 1e-15 * (count + 30)


def is_flat(y: Array) -> bool:
    """Whether results differ by rounding at most, and so say nothing of any hyperparameter."""
    return bool(np.ptp(y) <= 1e-14 * np.abs(y).max())


def process_variance(y: Array, misfit: float, freedom: int) -> float:
    """σ² for predictions, from y′Py. It is Student's, which keeps the intervals of very few runs wide."""
    if is_flat(y):
        # Equal results give no scale but their size, and each further one makes a constant likelier.
        return (abs(float(y.mean())) or 1.0) ** 2 / len(y) ** 4
    return misfit / max(freedom - 2, 0.25)


@dataclass(frozen=True)
class Process:
    """y = Fβ + σ(Z + noise), with Z of covariance `kernel`. θ is the kernel's and the log noise variance."""

    kernel: Kernel
    trend: Trend = constant
    noise: Prior = NOISE_PRIOR

    @cached_property
    def prior(self) -> Prior:
        return Prior.join([self.kernel.prior, self.noise])

    @property
    def start(self) -> Array:
        """The θ to begin from when nothing is known."""
        return np.append(self.kernel.prior.mean, NOISE_START)

    def gram(self, theta: Array, X: Array, least: float | None = None) -> Gram:
        """The covariance of runs, with noise and at least `jitter`. Its K is the caller's to overwrite."""
        inner, noise = self.kernel.gram(theta[:-1], X), np.exp(theta[-1])
        swell = 1 + (least or jitter(len(X)))
        K = inner.K.copy()
        set_diagonal(K, swell * inner.K.diagonal() + noise)

        def pull(W: Array) -> Array:
            # W is as large as the jitter is small, so the jitter's own derivative counts.
            diagonal, gradient = W.diagonal().copy(), np.empty(len(theta))
            set_diagonal(W, swell * diagonal)
            gradient[:-1], gradient[-1] = inner.pull(W), noise * diagonal.sum()
            set_diagonal(W, diagonal)
            return gradient

        return Gram(K, pull, lambda alpha: np.concatenate([inner.push(alpha), noise * alpha[:, None]], 1))

    def noise_share(self, theta: Array, embedded: Any, least: float) -> Array:
        """A run's noise over σ² at embedded points: what `gram` adds to the diagonal."""
        share: Array = np.exp(theta[-1]) + least * self.kernel.diagonal(embedded)
        return share

    def objective(self, X: Array, y: Array) -> Objective:
        """The negative log restricted likelihood as a function of θ."""
        F, centred = self.trend(X), y - y.mean()

        def evaluate(theta: Array) -> tuple[float, Derivatives]:
            gram = self.gram(theta, X)
            likelihood = Likelihood(gram.K, centred, F)
            return likelihood.value, lambda: (
                gram.pull(likelihood.sensitivity()),
                likelihood.information(gram.push(likelihood.alpha)),
            )

        return evaluate

    def value(self, theta: Array, X: Array, y: Array) -> float:
        """The negative log of likelihood times prior, to compare starts by; infinite if K is singular."""
        try:
            return self.objective(X, y)(theta)[0] + self.prior.penalty(theta)
        except np.linalg.LinAlgError:
            return np.inf

    def descend(self, X: Array, y: Array, start: Array, tolerance: float) -> Iterator[Optimum]:
        """The steps from `start` to the most probable θ near it. The trend must hold a constant."""
        if is_flat(y):
            return iter([Optimum(self.prior.mean, 0.0, np.eye(len(self.prior)))])
        return descend(self.objective(X, y), self.prior, start, tolerance)

    def learn(self, X: Array, y: Array, start: Array, *, steps: int = 40, tolerance: float = 0.02) -> Optimum:
        """Where a descent ends, or stands after so many steps."""
        *_, last = islice(self.descend(X, y, start, tolerance), steps + 1)
        return last
