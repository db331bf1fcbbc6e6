"""One process over every source's runs, for sources that each hold in a region:

    yₛ(x) = ρₛ Z(x) + βₛ + bₛ(x) + gₛ(x) Eₛ(x) + noise

Z is the response that all share, bₛ a smooth bias, and Eₛ an error that the gate gₛ lets through where source
s does not hold. The target has ρ = 1 and no gate. Where cheap sources agree both are probably right, so their
many runs place the gates, and the target's few need only say which side is which.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import expit, log_expit

from doe_engine.gp.kernels import Kernel, Modulated, Radial, Sum
from doe_engine.gp.maps import Scale
from doe_engine.gp.noise import NUGGET, Noise
from doe_engine.gp.posterior import marginalise
from doe_engine.gp.prior import Prior
from doe_engine.gp.process import Process
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.warps import Level
from doe_engine.plugin import TARGET, Array, Belief, Data, Parameters, Runs
from doe_engine.plugin.compose import ScaledBelief
from doe_plugins.surrogates.sources.kernels import Restricted, smooth, tagged
from doe_plugins.surrogates.sources.models import NEGLIGIBLE

_MOST_CURVED = 6  # Inputs. With more, a quadratic has too many terms, and a gate's edge is a plane.
_GATE_TERM = 8.0  # The prior deviation of a coefficient: a gate opens within about a tenth of the cube.
_SHUT = -40.0  # The least log gate, which keeps products of gates from being subnormal.
_ERROR = Prior.of(0.0, 2.0, name="log_error")  # Where a source fails, it may be as wrong as Z is large.
_BIAS = Prior.of(-4.0, 2.5, name="log_bias")  # Where it holds, it is off by a few percent.
_RATIO = Prior.of(0.0, 0.5, name="log_ratio")  # Each source is in its own spreads.


class _BySource(Level):
    """A constant for each cheap source, and zero for the target."""

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        basis = 1.0 * (X[:, -1:] == 1 + self.movers)
        return basis @ theta[:, None], basis


class _Gate(Level):
    """log g = a + log sigmoid(p(x)), with p quadratic: a source may hold in a curved or broken region."""

    def __init__(self, dim: int) -> None:
        # Each term is a product of two columns of (1, z).
        pairs = combinations_with_replacement(range(dim + 1), 2)
        self._factors = np.transpose([pair for pair in pairs if dim <= _MOST_CURVED or not pair[0]])
        terms = Prior.of(0.0, _GATE_TERM, size=self._factors.shape[1], name="gate")
        super().__init__(Prior.join([_ERROR, terms]))

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        basis = np.column_stack([np.ones(len(X)), 2 * X - 1])[:, self._factors].prod(axis=1)
        level = basis @ theta[1:, None]
        log_gate = theta[0] + np.maximum(log_expit(level), _SHUT)
        return log_gate, np.column_stack([np.ones(len(X)), basis * expit(-level)])


class _SourceNoise(Noise):
    def expected(self, runs: Array, X: Array) -> Array | float:
        """A run reports what its own source's did."""
        own = runs[:, -1] == X[0, -1]
        return Noise.expected(self.take(own), runs[own], X)


@dataclass(frozen=True)
class Joint:
    """The runs of the target and of some cheap sources, which it numbers from one."""

    data: Data
    sources: Sequence[int]
    """The target first."""
    centres: Sequence[float]
    units: Sequence[float]
    """Each source's spread, which is negative if it falls where the target rises."""

    @cached_property
    def runs(self) -> Runs:
        parts = []
        for at, (j, centre, unit) in enumerate(zip(self.sources, self.centres, self.units, strict=True)):
            (X, y), noise = self.data[j], self.data[j].noise
            parts.append(
                (tagged(X, at), (y - centre) / unit, y * np.nan if noise is None else noise / unit**2)
            )
        return Runs(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def gate(self) -> _Gate:
        return _Gate(self.data[TARGET].X.shape[1])

    def process(self, profile: str) -> Process:
        dim, cheap = self.data[TARGET].X.shape[1], len(self.sources) - 1
        response, bias = (
            Radial(PROFILES[profile], Scale(dim)),
            Modulated(Level(_BIAS), smooth("gaussian", dim)),
        )
        own: list[Kernel] = [bias, *[Sum(Modulated(self.gate, response), bias)] * cheap]
        kernel = Sum(
            Modulated(_BySource(Prior.join([_RATIO] * cheap)), Restricted(response, slice(dim))),
            *(Restricted(term, slice(dim), at) for at, term in enumerate(own)),
        )
        noise = _SourceNoise(shape=_BySource(Prior.of(0.0, NUGGET.spread, size=cheap, name="noise_shape")))
        process = Process(kernel, lambda X: 1.0 * (X[:, -1:] == np.arange(1 + cheap)), noise)
        return process.given(self.runs.y, self.runs.noise)

    def thinned(self, count: int, rng: np.random.Generator) -> Joint:
        return replace(self, data=[runs.thinned(count, rng) for runs in self.data])


class JointPosterior:
    """Of every source, in its own units. A run of a source that it leaves out teaches it nothing."""

    def __init__(self, data: Data, learnt: Parameters) -> None:
        self._joint = joint = Joint(data, **learnt["scales"])
        process = joint.process(learnt["profile"])
        self._theta = process.prior.theta(**process.prior.known(learnt["theta"]))
        self._kriging = marginalise(process, self._theta, *joint.runs)

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        joint = self._joint
        at = joint.sources.index(source) if source in joint.sources else TARGET
        belief, unit = self._kriging.at(tagged(X, at)), joint.units[at]
        factors = (unit, unit) if source in joint.sources else (0.0, NEGLIGIBLE)
        return ScaledBelief(belief, joint.centres[at] + unit * belief.mean, *factors)

    def leave_one_out(self) -> tuple[Array, Array]:
        count, unit = len(self._joint.data[TARGET].y), self._joint.units[TARGET]
        residuals, variances = self._kriging.leave_one_out()
        return residuals[:count] * unit, variances[:count] * unit**2

    def signals(self, X: Array) -> dict[int, Array]:
        """The target's spread, shared among the cheap sources as their precisions 1/g² are with Z's own."""
        joint, prior = self._joint, self._kriging.process.prior
        cheap = len(joint.sources) - 1
        thetas = np.column_stack(
            [prior.get(self._theta, name).reshape(cheap, -1) for name in ("log_error", "gate")]
        )
        precisions = np.exp([-2 * joint.gate(theta, X)[:, 0] for theta in thetas])
        signals = joint.units[TARGET] * precisions / (1 + precisions.sum(axis=0))
        return dict(zip(joint.sources[1:], signals, strict=True))
