"""A candidate model of some runs: a base process, the parts added to it, its noise and its transform."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from doe_engine.gp.arrays import Mask
from doe_engine.gp.kernels import Kernel
from doe_engine.gp.noise import NOISE_START, Noise
from doe_engine.gp.prior import Prior, spans
from doe_engine.gp.process import Process
from doe_engine.gp.warps import Bowl
from doe_engine.plugin import Array, Parameters, Runs
from doe_plugins.surrogates.fronts.outliers import outlier_cost
from doe_plugins.surrogates.fronts.parts import KINDS, LOCATED, Part, assemble, parameter_count
from doe_plugins.surrogates.fronts.transform import BoxCox, Transform

_ADDITION = 1.0  # The negative log prior odds of anything that is added to a stationary process.
_PLACE = 2.0  # And those of a part with a place, as the best of several places is always tried.
_OF_THE_RUNS = ("is_outlier", "sound", "transform", "latent")


@dataclass(frozen=True, eq=False)
class Structure:
    runs: Runs
    profile: str = "matern52"
    parts: tuple[Part, ...] = (Part("scale"),)
    noise: Mapping[str, ArrayLike] = field(default_factory=lambda: {"log_nugget": NOISE_START})
    """The noise's hyperparameters. It varies with the inputs if they include a `noise_shape`."""
    box_cox: BoxCox | None = None
    outliers: tuple[float, ...] = ()
    """Their results, which tell them from the other runs in any order or subset."""

    @property
    def dim(self) -> int:
        return int(self.runs.X.shape[1])

    @cached_property
    def is_outlier(self) -> Mask:
        found = np.isin(self.runs.y, self.outliers) if self.outliers else np.zeros(len(self.runs.y), bool)
        return found & ~found.all()

    @cached_property
    def sound(self) -> Runs:
        return self.runs.take(~self.is_outlier) if self.outliers else self.runs

    @cached_property
    def transform(self) -> Transform | None:
        return self.box_cox and Transform(self.box_cox, self.sound)

    @cached_property
    def latent(self) -> Runs:
        """The runs as the process sees them."""
        return self.transform.forward(self.sound) if self.transform else self.sound

    @cached_property
    def _assembly(self) -> tuple[Kernel, list[Prior]]:
        return assemble(self.dim, self.profile, tuple((part.kind, part.surface) for part in self.parts))

    @cached_property
    def process(self) -> Process:
        noise = _noise(self.dim, varying="noise_shape" in self.noise)
        return Process(self._assembly[0], noise=noise).given(
            self.latent.y, self.latent.noise, self.latent.gradients
        )

    @property
    def _priors(self) -> list[Prior]:
        return self._assembly[1]

    @property
    def size(self) -> int:
        """The length of θ."""
        reports = self.runs.noise is not None or self.runs.gradients is not None
        noise = self.process.noise if reports else _noise(self.dim, varying="noise_shape" in self.noise)
        return sum(parameter_count(self.dim, self.profile, part) for part in self.parts) + len(noise.prior)

    @cached_property
    def theta(self) -> Array:
        own, noise = zip(self._priors, self.parts, strict=True), self.process.noise.prior
        of_noise = noise.theta(**noise.known(self.noise))
        return np.concatenate([*(prior.theta(**part.values) for prior, part in own), of_noise])

    def at(self, theta: Array) -> Structure:
        """With these hyperparameters."""
        own = zip(self.parts, self._priors, spans(map(len, self._priors)), strict=True)
        parts = (Part(part.kind, prior.named(theta[at]), part.surface) for part, prior, at in own)
        noise = self.process.noise.prior.named(self.process.split(theta)[1])
        return self._but(parts=tuple(parts), noise=noise)

    def _but(self, **changes: Any) -> Structure:
        """With other parts or noise, which leave the runs as the process sees them."""
        changed = replace(self, **changes)
        vars(changed).update({name: value for name, value in vars(self).items() if name in _OF_THE_RUNS})
        return changed

    def span(self, part: Part) -> slice:
        """Where a part's hyperparameters lie in θ."""
        return spans(map(len, self._priors))[self.parts.index(part)]

    @cached_property
    def penalty(self) -> float:
        """The negative log prior probability of the structure, with its outliers' results."""
        additions = (
            len(self.parts) - len(self.of("scale")) + bool(self.box_cox) + ("noise_shape" in self.noise)
        )
        return (
            _ADDITION * additions + _PLACE * len(self.of(*LOCATED)) + outlier_cost(self.runs, self.is_outlier)
        )

    @cached_property
    def value(self) -> float:
        """The negative log posterior density, to compare starts by."""
        return self.process.value(self.theta, *self.latent) + self.penalty

    def of(self, *kinds: str) -> list[Part]:
        return [part for part in self.parts if part.kind in kinds]

    @property
    def base(self) -> Part:
        return self.of("scale", "stretch")[0]

    def edited(self, without: Iterable[Part] = (), *added: Part) -> Structure:
        kept = [part for part in self.parts if part not in without]
        return self._but(parts=tuple(sorted([*kept, *added], key=lambda part: KINDS.index(part.kind))))

    def zoomed(self, by: float) -> Structure:
        """With every latent distance multiplied by exp(by)."""
        return self._but(parts=tuple(_zoomed(part, by) for part in self.parts))

    @property
    def log_nugget(self) -> float:
        return float(np.asarray(self.noise["log_nugget"]).item())

    def with_nugget(self, log_nugget: float) -> Structure:
        return self._but(noise={**self.noise, "log_nugget": log_nugget})

    def loosened(self, by: float = 0.0, log_nugget: float = NOISE_START) -> Structure:
        """With longer length scales and some noise: room for a new part that is not yet in its place."""
        noisier = self.with_nugget(max(self.log_nugget, log_nugget))
        return noisier.edited([self.base], _zoomed(self.base, -by))

    def to_json(self) -> Parameters:
        return {
            "profile": self.profile,
            "parts": [part.to_json() for part in self.parts],
            "noise": {name: np.asarray(value).tolist() for name, value in self.noise.items()},
            "box_cox": self.box_cox and self.box_cox._asdict(),
            "outliers": list(self.outliers),
        }

    @classmethod
    def from_json(cls, stored: Parameters, runs: Runs) -> Structure:
        parts, box_cox = tuple(map(Part.from_json, stored["parts"])), stored["box_cox"]
        return cls(
            runs,
            stored["profile"],
            parts,
            stored["noise"],
            box_cox and BoxCox(**box_cox),
            tuple(stored["outliers"]),
        )


@cache
def _noise(dim: int, *, varying: bool) -> Noise:
    return Noise(shape=Bowl(dim) if varying else None)


def _zoomed(part: Part, by: float) -> Part:
    return part.but(log_rate=part["log_rate"] + by) if "log_rate" in part.values else part
