"""Sequential Monte Carlo, which carries particles from the inputs' distribution into a small part of it.

They live in the inputs' normal scores, where that distribution is standard normal whatever the inputs are.
Each stage lowers a temperature as far as their weights allow, resamples them, and moves them by Metropolis
steps. Every step evaluates all particles at once, which is what makes a surrogate quick.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from doe_engine.design.goals.mixture import Mixture, log_prior, normal_scores, sobol
from doe_engine.design.nodes import resampled
from doe_engine.design.problem import Array, Domain

LogWeight = Callable[[Array, float], Array]
"""From particles' features (n, f) and a temperature to the logarithm of the target over the prior, (n,).

It is flat at a high temperature, and the true target at zero.
"""

_EFFECTIVE = 0.3  # The share of the particles that each stage's weights keep, as an effective sample size.
_MOST_STAGES = 30  # They reach a part in 10¹⁵ of the prior.
_MOVES = 4  # In each stage. Alternate ones jump between modes and walk within one.
_LOG_TEMPERATURES = -40.0, 60.0  # The range that is bisected.
_BISECTIONS = 16
_FEWEST_ALLOWED = 0.01  # Of the inputs' distribution. Steps would seldom land in a smaller domain.
_PROBES = 2**11, 2**16  # Points that look for constraints, and that measure how much those allow.


@dataclass(frozen=True)
class Prior:
    """The allowed points of a sample of the inputs' distribution."""

    Z: Array
    share: float
    """That the constraints allow."""
    variance: float
    """Of the logarithm of that share's estimate, at most."""

    @classmethod
    def of(cls, domain: Domain, rng: np.random.Generator) -> Prior | None:
        """None where the domain is a list of points, or too thin to walk in."""
        if domain.finite is not None or domain.flat:
            return None
        for count in _PROBES:
            Z = normal_scores(sobol(len(domain.varying), count, rng))
            if (allowed := domain.allows(domain.from_normal(Z))).all():
                break
        share = float(allowed.mean())
        return cls(Z[allowed], share, (1 - share) / share / count) if share >= _FEWEST_ALLOWED else None


class Particles:
    """`Z` holds their scores, and `features` what `describe` gives at their points of the cube."""

    def __init__(
        self,
        Z: Array,
        domain: Domain,
        describe: Callable[[Array], Array],
        log_weight: LogWeight,
        rng: np.random.Generator,
    ) -> None:
        self._domain, self._describe, self._log_weight, self._rng = domain, describe, log_weight, rng
        self.Z, self.features = Z.copy(), describe(domain.from_normal(Z))
        self._temperature = np.inf

    def cool(self) -> None:
        """Until they are equally weighted draws of the target. They stay if it is zero at all of them."""
        for stage in range(_MOST_STAGES):
            before = self._logs(self.features, self._temperature) if stage else np.zeros(len(self.Z))
            self._temperature = self._next(before) if stage + 1 < _MOST_STAGES else 0.0
            if not (weights := self._weights(before, self._temperature)).any():
                return
            rows = np.repeat(*resampled(weights, len(weights), self._rng))
            self.Z, self.features = self.Z[rows], self.features[rows]
            self.move()
            if not self._temperature:
                return

    def move(self) -> None:
        """Metropolis steps: independent draws from a mixture, and differential evolution (ter Braak 2006)."""
        (count, dim), rng = self.Z.shape, self._rng
        mixture = Mixture.fit(self.Z, rng)
        for step in range(_MOVES):
            if step % 2:
                # The best size in a normal target, and down to a tenth of it for narrow modes and ridges.
                sizes = 2.38 / np.sqrt(2 * dim) * 10 ** -rng.random((count, 1))
                Z = self.Z + sizes * np.subtract(*self.Z[rng.integers(count, size=(2, count))])
                odds = log_prior(Z) - log_prior(self.Z)
            else:
                Z = mixture.draw(rng.random((count, 1 + dim)))
                odds = mixture.log_ratio(Z) - mixture.log_ratio(self.Z)
            features = self._describe(X := self._domain.from_normal(Z))
            odds += self._logs(features, self._temperature) - self._logs(self.features, self._temperature)
            taken = self._domain.allows(X) & (odds > -rng.exponential(size=count))
            self.Z[taken], self.features[taken] = Z[taken], features[taken]

    def _logs(self, features: Array, temperature: float) -> Array:
        return np.fmax(self._log_weight(features, temperature), -np.inf)

    def _weights(self, before: Array, temperature: float) -> Array:
        logs = self._logs(self.features, temperature) - before
        return np.exp(logs - logs.max()) if np.isfinite(logs).any() else np.zeros(len(logs))

    def _next(self, before: Array) -> float:
        def bearable(temperature: float) -> bool:
            weights = self._weights(before, temperature)
            return bool(weights.sum() ** 2 >= _EFFECTIVE * possible * (weights @ weights))

        low, high = _LOG_TEMPERATURES[0], min(np.log(self._temperature), _LOG_TEMPERATURES[1])
        possible = np.isfinite(self._logs(self.features, np.exp(high))).sum()
        if bearable(0.0):
            return 0.0
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (low, middle) if bearable(np.exp(middle)) else (middle, high)
        return float(np.exp(high))
