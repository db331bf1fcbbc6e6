"""The target as a weighted sum of cheap sources plus a discrepancy: Z(x) = Σ ρⱼ wⱼ(x) Zⱼ(x) + β + δ(x).

Each Zⱼ is that source's posterior, so its uncertainty is part of the target's covariance and the
conditioning is exact for designs that are not nested.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from doe_engine.gp.kernels import Gram, Modulated, Sum
from doe_engine.gp.likelihood import Likelihood, solve_lower
from doe_engine.gp.noise import Noise
from doe_engine.gp.optimise import Derivatives, descend, race
from doe_engine.gp.prior import Prior
from doe_engine.gp.process import NOISE_START, Process
from doe_engine.gp.stationary import thinned
from doe_engine.gp.warps import Level
from doe_engine.plugin import Array, Belief, Parameters, Runs
from doe_plugins.surrogates.sources.parts import Slope, bias, size_prior
from doe_plugins.surrogates.sources.separate import Source, spread

FEW_RUNS = 3
"""A scale, an offset and a slope fit this many target runs, so they cannot vouch for a source."""
_MOST_LEARNT = 250  # Of the target's runs.
_MOST_SEARCHED = 70  # With more, the starts compete on this many and the winner goes on.
_ABSENCE = 2.0  # The log odds against a discrepancy that is exactly linear.
_NOISE = Prior.of(-22.0, 8.0, -34.0, 3.0, name="log_nugget")
"""A few target runs cannot tell noise from a rough discrepancy, and most solvers have none."""

Weights = Callable[[Array, Sequence[Belief]], tuple[Array, Array]]
"""From points (m, d) and the sources' beliefs there to w (m, sources), and to how far the target moves
(m, p) for a prior standard deviation of each parameter of w that is in doubt."""


def equal_weights(X: Array, beliefs: Sequence[Belief]) -> tuple[Array, Array]:
    return np.full((len(X), len(beliefs)), 1 / len(beliefs)), np.empty((len(X), 0))


def usual(differences: Array) -> float:
    """The commonest value: the median of the half that lies closest together."""
    ordered, half = np.sort(differences), (len(differences) + 1) // 2
    first = np.argmin(ordered[half - 1 :] - ordered[: len(ordered) - half + 1])
    return float(np.median(ordered[first : first + half]))


def expected_ratio(runs: Runs, donor: Source) -> float:
    """What ρ is likely to be: one, unless the source is plainly in other units or of the other sign."""
    y, seen = runs.y, donor.posterior.at(runs.X).mean
    if len(y) < 3 or not (y.std() and seen.std()):
        return 1.0
    # Few runs can be opposed, or vary little, by chance.
    correlation, ratio = np.corrcoef(y, seen)[0, 1], y.std() / seen.std()
    sign = -1.0 if correlation < -min(2 / np.sqrt(len(y)), 0.9) else 1.0
    leeway = 3 if abs(correlation) > 0.9 or len(y) > 8 else 15
    return float(sign * (1.0 if 1 / leeway < ratio < leeway else ratio))


@dataclass(frozen=True)
class Link:
    """The target's runs and the sources that they are to be explained by."""

    runs: Runs
    donors: Mapping[int, Source]
    """By source. Where a donor is itself a transfer, the sources after it are its own."""
    weights: Weights = equal_weights
    slack: float = 0.5
    """The prior standard deviation of each ρⱼ, over its expected size."""
    profile: str = "gaussian"
    """Of the discrepancy."""

    @cached_property
    def process(self) -> Process:
        """δ, where the target's spread is one: a stationary term, a linear one and noise."""
        count, dim = self.runs.X.shape
        rough = bias(
            dim, self.profile, np.log(1.5 / np.sqrt(dim)), 1.3, count if count <= FEW_RUNS else np.inf
        )
        return Process(Sum(rough, Modulated(Level(size_prior()), Slope())), noise=Noise(_NOISE))

    @cached_property
    def seen(self) -> tuple[list[Belief], Array, Array]:
        """The sources' beliefs and weights at the target's runs."""
        return self.see(self.runs.X)

    def see(self, X: Array) -> tuple[list[Belief], Array, Array]:
        beliefs = [donor.posterior.at(X) for donor in self.donors.values()]
        return beliefs, *self.weights(X, beliefs)

    @cached_property
    def doubts(self) -> list[Array]:
        """wⱼ(D) cⱼ(D, D) wⱼ(D), less the negative eigenvalues that rounding leaves where D is nested."""
        beliefs, weights, _ = self.seen
        doubts = []
        for belief, w in zip(beliefs, weights.T, strict=True):
            values, vectors = np.linalg.eigh(belief.covariance(belief))
            root = w[:, None] * vectors * np.sqrt(np.maximum(values, 0))
            doubts.append(root @ root.T)
        return doubts

    def learn(self, start: Parameters | None) -> Parameters:
        """δ's hyperparameters by restricted likelihood, with ρ and β integrated out.

        ρ also multiplies the sources' uncertainty. There it is held at its estimate from the round before.
        """
        y, donors = self.runs.y, self.donors.values()
        if len(y) > _MOST_LEARNT:
            return self._thinned(_MOST_LEARNT).learn(start)
        expected = [expected_ratio(self.runs, donor) for donor in donors]
        sizes = [abs(ratio) * spread(donor.runs.y) for ratio, donor in zip(expected, donors, strict=True)]
        unit = max(spread(y), *sizes) if len(y) <= FEW_RUNS else spread(y)
        learnt: Parameters = {"ratios": expected, "deviations": [0.0] * len(expected)}
        if len(y) > _MOST_SEARCHED:
            learnt = self._thinned(_MOST_SEARCHED).learn(start)
            # What few runs show as noise, or not at all, may be a rough term.
            theta, rounds = np.array(learnt["theta"]), 1
            starts = [np.append(theta[:-1], max(theta[-1], NOISE_START - 6)), self._starts(None)[-1]]
        else:
            starts, rounds = self._starts(start), 2
        learnt |= {"unit": unit, "expected": expected}
        for _ in range(rounds):
            regression = Regression(self, learnt)
            starts = [self._best(regression, starts)]
            ratios, deviations = regression.ratios(regression.likelihood(starts[0]))
            learnt |= {"ratios": ratios.tolist(), "deviations": deviations.tolist()}
        return learnt | {"theta": starts[0].tolist()}

    def _thinned(self, count: int) -> Link:
        return replace(self, runs=Runs(*thinned(*self.runs, count, np.random.default_rng(0))))

    def _starts(self, earlier: Parameters | None) -> list[Array]:
        """The earlier δ or an ordinary one, a linear one and a rough one."""
        rough, linear, stationary = self.process.start, self.process.start, slice(-2)
        rough[stationary] += 1.6
        linear[stationary] -= 2
        linear[-2:] = 1, _NOISE.mean[0]
        return [np.array(earlier["theta"]) if earlier else self.process.start, linear, rough]

    def _best(self, regression: Regression, starts: list[Array]) -> Array:
        """The stationary term may also be absent. Few runs cannot vjp its size that far from its prior."""
        prior, tolerance = self.process.prior, max(0.05, len(self.runs.y) / 400)
        best = race([descend(regression.objective, prior, theta, tolerance) for theta in starts])
        without = replace(prior, mean=prior.mean.copy(), high=prior.high.copy())
        without.mean[0] = without.high[0] = prior.low[0]
        plain = race([descend(regression.objective, without, best.theta, tolerance)], bar=best.value)
        return plain.theta if plain.value + _ABSENCE < best.value else best.theta


class Regression:
    """The target's runs as a linear model, in units of their spread.

    The trend is 1, each wⱼμⱼ, each wⱼ (an offset where that source counts) and what w's parameters move.
    Every coefficient but the first has a normal prior, which enters as one more observation.
    """

    def __init__(self, link: Link, learnt: Parameters) -> None:
        self.link, self.unit = link, float(learnt["unit"])
        self._expected = np.array(learnt["expected"])
        self._centres = np.array([donor.runs.y.mean() for donor in link.donors.values()])
        self.loadings = np.column_stack([learnt["ratios"], learnt["deviations"]]) / self.unit
        """The mean and standard deviation of each ρⱼ, so that a row's squares sum to E[ρⱼ²]."""
        self.centre = float(link.runs.y.mean())
        expected, trend = self.trend(*link.seen)
        priors = np.eye(trend.shape[1])[1:]
        self._y = np.append((link.runs.y - self.centre) / self.unit - expected, np.zeros(len(priors)))
        self._trend = np.vstack([trend, priors])
        squares = np.square(self.loadings).sum(axis=1)
        self.jitter = 2e-15 * len(link.runs.y)
        """The diagonal's share that is added against rounding. More would show in an exact fit's variance."""
        inherited = np.tensordot(squares, link.doubts, 1)
        self._inherited = inherited + np.diag(self.jitter * inherited.diagonal())

    def trend(self, beliefs: Sequence[Belief], weights: Array, moves: Array) -> tuple[Array, Array]:
        """The mean at the expected ρ, and the basis."""
        means = np.transpose([belief.mean for belief in beliefs])
        terms = weights * (means - self._centres) * self._expected / self.unit
        basis = np.column_stack([np.ones(len(terms)), self.link.slack * terms, weights, moves / self.unit])
        return terms.sum(axis=1), basis

    def _gram(self, theta: Array) -> Gram:
        return self.link.process.gram(theta, self.link.runs.X, self.jitter)

    def _condition(self, K: Array) -> Likelihood:
        K = K + self._inherited
        return Likelihood(block_diag(K, np.eye(len(self._y) - len(K))), self._y, self._trend, 1.0)

    def likelihood(self, theta: Array) -> Likelihood:
        """With as much more noise as rounding calls for, since θ may have been learnt from other runs."""
        K = self._gram(theta).K
        for extra in (0.0, *np.logspace(-14, -2, 7)):
            with suppress(np.linalg.LinAlgError):
                return self._condition(K + extra * np.eye(len(K)))
        return self._condition(K + np.eye(len(K)))

    def tangents(self, theta: Array, likelihood: Likelihood) -> Array:
        return self._padded(self._gram(theta).jvp(likelihood.alpha[: len(self.link.runs.y)]))

    def _padded(self, columns: Array) -> Array:
        return np.vstack([columns, np.zeros((len(self._y) - len(columns), columns.shape[1]))])

    def objective(self, theta: Array) -> tuple[float, Derivatives]:
        gram = self._gram(theta)
        likelihood, n = self._condition(gram.K), len(gram.K)
        return likelihood.value, lambda: (
            gram.vjp(likelihood.sensitivity()[:n, :n]),
            likelihood.information(self._padded(gram.jvp(likelihood.alpha[:n]))),
        )

    def ratios(self, likelihood: Likelihood) -> tuple[Array, Array]:
        """The posterior mean and standard deviation of each ρⱼ."""
        columns = np.eye(self._trend.shape[1])[:, 1 : 1 + len(self._expected)]
        white = solve_lower(likelihood.trend_factor, columns) * self.link.slack * self._expected
        return self._expected + likelihood.trend_weights @ white, np.linalg.norm(white, axis=0)
