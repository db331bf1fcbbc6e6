"""The noise of the runs, as a component of a process beside its kernel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from doe_engine.gp.arrays import Array, Indices, Mask, set_diagonal
from doe_engine.gp.gradients import STEP, Gradients
from doe_engine.gp.kernels import Gram
from doe_engine.gp.maps import Map
from doe_engine.gp.prior import Prior

NUGGET = Prior.of(-18.0, 9.0, -34.0, 3.0, name="log_nugget")
"""On the log of the noise variance over σ². Most solvers are exact, and some are far from it."""
NOISE_START = -9.0
"""The likelihood is flat in a very small nugget, so a fit comes down to it from above."""
_VARIANCE = Prior.of(0.0, 3.0, name="log_variance")
"""On log σ², over the results' variance. A smooth process varies far more than its runs show."""
_GRADIENT_NUGGET = Prior.of(-6.0, 6.0, -20.0, name="log_gradient_nugget")
"""On the log of a derivative's noise variance over σ². Even an adjoint is seldom exact on a mesh."""
_NEIGHBOURS = 4  # A reported variance is itself an estimate, so a new run's is the mean of a few.


@dataclass(frozen=True, eq=False)
class Noise:
    """A run's noise variance: σ² nugget exp(shape(x)), plus the variance that the run itself reported.

    Reported variances are in the results' units, so with them σ² is a parameter and is not profiled out.
    """

    nugget: Prior = NUGGET
    shape: Map | None = None
    """A map of width one whose entries are its parameters in order, for noise that varies with the inputs."""
    reported: Array | None = None
    """Shape (n,), for the runs that the process is fitted to. Zero where a run reported none."""
    unit: float = 1.0
    """The variance that `log_variance` is relative to."""
    gradients: Gradients | None = None
    """The derivatives that those runs reported. Each input's have a nugget of their own."""

    def given(self, y: Array, reported: Array | None, gradients: Array | None = None) -> Noise:
        """For runs with these results, reported variances and derivatives, which are NaN where missing."""
        noise = replace(self, gradients=None if gradients is None else Gradients(gradients))
        if reported is None:
            return noise
        known = np.nan_to_num(reported)
        return replace(noise, reported=known, unit=float(y.var() + known.mean()) or 1.0)

    def take(self, rows: Indices | Mask) -> Noise:
        """For some of the runs."""
        reported = None if self.reported is None else self.reported[rows]
        return replace(
            self, reported=reported, gradients=self.gradients and Gradients(self.gradients.values[rows])
        )

    @cached_property
    def prior(self) -> Prior:
        shape = [self.shape.prior] if self.shape else []
        of_gradients = [_GRADIENT_NUGGET] * (self.gradients.values.shape[1] if self.gradients else 0)
        return Prior.join([*shape, *[_VARIANCE] * (self.reported is not None), *of_gradients, self.nugget])

    def added_to(self, K: Array, theta: Array, X: Array) -> Gram:
        """K, with the noise of the runs over σ² added in place, and the products with its derivatives."""
        nugget, slopes = self.learnt(theta, X)
        whole = nugget + self.of_runs(theta)
        if not self.gradients:
            set_diagonal(K, K.diagonal() + whole)
            return Gram(K, lambda W: W.diagonal() @ slopes, lambda alpha: slopes * alpha[:, None])
        B, own = self.gradients.membership, np.zeros((len(K), len(theta)))
        at = self.prior.where["log_gradient_nugget"][self.gradients.inputs]
        own[np.arange(len(X), len(K)), at] = STEP**2 * np.exp(theta[at])
        K += B * whole @ B.T + np.diag(own.sum(axis=1))
        return Gram(
            K,
            lambda W: np.einsum("ir,ir->r", W @ B, B) @ slopes + W.diagonal() @ own,
            lambda alpha: B @ (slopes * (alpha @ B)[:, None]) + own * alpha[:, None],
        )

    def process_variance(self, theta: Array) -> float | None:
        """σ², or None where it is left to the likelihood."""
        if self.reported is None:
            return None
        return self.unit * float(np.exp(self.prior.get(theta, "log_variance")[0]))

    def learnt(self, theta: Array, X: Array) -> tuple[Array, Array]:
        """The nugget at X over σ², (m,), and its derivatives by θ, (m, p)."""
        slopes = np.zeros((len(X), len(theta)))
        slopes[:, -1] = 1
        level = np.full(len(X), theta[-1])
        if self.shape:
            count = len(self.shape.prior)
            shape, slopes[:, :count] = self.shape.derivatives(theta[:count], X)
            level += shape[:, 0]
        share = np.exp(level)
        return share, share[:, None] * slopes

    def of_runs(self, theta: Array) -> Array | float:
        """The reported variances over σ²."""
        variance = self.process_variance(theta)
        return self.reported / variance if self.reported is not None and variance else 0.0

    def expected(self, runs: Array, X: Array) -> Array | float:
        """The variance that a run at X would report: the mean over the nearest `runs` that reported one."""
        if self.reported is None or not (known := self.reported > 0).any():
            return 0.0
        nearest = KDTree(runs[known]).query(X, range(1, min(_NEIGHBOURS, known.sum()) + 1))[1]
        return np.asarray(self.reported[known][nearest].mean(axis=1))
