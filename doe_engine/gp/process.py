"""A Gaussian process: a kernel, a trend and a noise model, with the fit of their hyperparameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from doe_engine.gp.arrays import Array, Indices, Mask, set_diagonal
from doe_engine.gp.kernels import Gram, Kernel
from doe_engine.gp.likelihood import Likelihood
from doe_engine.gp.noise import NOISE_START as NOISE_START
from doe_engine.gp.noise import Noise
from doe_engine.gp.optimise import MOST_STEPS, TOLERANCE, Derivatives, Objective, Optimum, advance, descend
from doe_engine.gp.prior import Prior

Trend = Callable[[Array], Array]
"""From points (n, d) to the basis F (n, f)."""


def constant(X: Array) -> Array:
    return np.ones((len(X), 1))


def jitter(count: int) -> float:
    """The least share of the diagonal to add, so that rounding leaves a matrix positive definite."""
    return 1e-15 * (count + 30)


def is_flat(y: Array) -> bool:
    """Whether results differ by rounding at most, and so say nothing of any hyperparameter."""
    low, high = y.min(), y.max()
    return bool(high - low <= 1e-14 * max(-low, high))


def process_variance(y: Array, misfit: float, freedom: int) -> float:
    """σ² for predictions, from y′Py. It is Student's, which keeps the intervals of very few runs wide."""
    if is_flat(y):
        # Equal results give no scale but their size, and each further one makes a constant likelier.
        return (abs(float(y.mean())) or 1.0) ** 2 / len(y) ** 4
    return misfit / max(freedom - 2, 0.25)


@dataclass(frozen=True)
class Process:
    """y = Fβ + σZ + noise, with Z of covariance `kernel`. θ is the kernel's, then the noise's."""

    kernel: Kernel
    trend: Trend = constant
    noise: Noise = field(default_factory=Noise)

    def given(self, y: Array, reported: Array | None, gradients: Array | None = None) -> Process:
        """For runs that may have reported their own noise variances (n,) and derivatives (n, d)."""
        if reported is None and gradients is None:
            return self
        return replace(self, noise=self.noise.given(y, reported, gradients))

    def take(self, rows: Indices | Mask) -> Process:
        """For some of the runs that it was given."""
        return replace(self, noise=self.noise.take(rows))

    def observed(self, X: Array, y: Array) -> tuple[Array, Array]:
        """The points and results that it is fitted to: the runs', then those that stand for derivatives."""
        gradients = self.noise.gradients
        return (gradients.points(X), gradients.results(X, y)) if gradients else (X, y)

    @cached_property
    def prior(self) -> Prior:
        return Prior.join([self.kernel.prior, self.noise.prior])

    def split(self, theta: Array) -> tuple[Array, Array]:
        """The kernel's θ and the noise's."""
        count = len(self.kernel.prior)
        return theta[:count], theta[count:]

    @property
    def start(self) -> Array:
        """The θ to begin from when nothing is known."""
        return self.prior.theta(log_nugget=NOISE_START)

    def gram(self, theta: Array, X: Array, least: float | None = None) -> Gram:
        """The covariance of the runs over σ², with noise and at least `jitter`. K may be overwritten."""
        of_kernel, of_noise = self.split(theta)
        inner = self.kernel.gram(of_kernel, self.noise.gradients.points(X) if self.noise.gradients else X)
        swell, K = 1 + (least or jitter(len(inner.K))), inner.K.copy()
        set_diagonal(K, swell * inner.K.diagonal())
        noisy = self.noise.added_to(K, of_noise, X)
        # Where σ² is a parameter, it scales the kernel and the nuggets, but not the reported variances.
        scaling = self.prior.where.get("log_variance")
        nuggets = [] if scaling is None else [name.endswith("nugget") for name in self.prior.names]

        def vjp(W: Array) -> Array:
            # W is as large as the jitter is small, so the jitter's own derivative counts.
            diagonal, of_noise = W.diagonal().copy(), noisy.vjp(W)
            set_diagonal(W, swell * diagonal)
            gradient = np.concatenate([inner.vjp(W), of_noise])
            if scaling is not None:
                gradient[scaling] = np.vdot(W, inner.K) + gradient @ nuggets
            set_diagonal(W, diagonal)
            return gradient

        def jvp(alpha: Array) -> Array:
            columns = np.concatenate([inner.jvp(alpha), noisy.jvp(alpha)], axis=1)
            if scaling is not None:
                columns[:, scaling] = (inner.K @ alpha + columns @ nuggets)[:, None]
            return columns

        return Gram(K, vjp, jvp)

    def objective(self, X: Array, y: Array) -> Objective:
        """The negative log restricted likelihood as a function of θ."""
        points, results = self.observed(X, y)
        F, centred = self.trend(points), results - y.mean()

        def evaluate(theta: Array) -> tuple[float, Derivatives]:
            gram = self.gram(theta, X)
            likelihood = Likelihood(gram.K, centred, F, self.noise.process_variance(self.split(theta)[1]))
            return likelihood.value, lambda: (
                gram.vjp(likelihood.sensitivity()),
                likelihood.information(gram.jvp(likelihood.alpha)),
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
        if is_flat(self.observed(X, y)[1]):
            return iter([Optimum(self.prior.mean, 0.0, np.eye(len(self.prior)))])
        return descend(self.objective(X, y), self.prior, start, tolerance)

    def learn(
        self, X: Array, y: Array, start: Array, *, steps: int = MOST_STEPS, tolerance: float = TOLERANCE
    ) -> Optimum:
        """Where a descent ends, or stands after so many steps."""
        return advance(self.descend(X, y, start, tolerance), steps)
