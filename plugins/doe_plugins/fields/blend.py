"""Several models of a field as one, with the mean and covariance of their mixture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doe_engine.gp.prior import spans
from doe_engine.plugin import Array, FieldBelief, FieldPosterior, Findings
from doe_engine.plugin.derived import findings
from doe_engine.plugin.fields import ALL, Entries
from doe_plugins.fields.misfit import Constant


class Blend:
    """Its latents are its members', and one for each member that says how far that one is right."""

    def __init__(self, members: Mapping[str, FieldPosterior], weights: Mapping[str, float]) -> None:
        self._members, self._weights = members, np.array([weights[name] for name in members])
        self._spans = spans(len(member.latents) for member in members.values())
        own = [latent for member in members.values() for latent in member.latents]
        self.latents = [*own, *(Constant() for _ in members)]

    def given(self, X: Array, mean: Array, variance: Array, entries: Entries = ALL, /) -> FieldBelief:
        pairs = zip(self._members.values(), self._spans, strict=True)
        beliefs = [member.given(X, mean[:, at], variance[:, at], entries) for member, at in pairs]
        return _BlendedBelief(beliefs, self._spans, self._weights, variance[:, -len(beliefs) :])

    def leave_one_out(self) -> tuple[Array, Array]:
        residuals, variances = np.stack([member.leave_one_out() for member in self._members.values()], axis=1)
        residual = np.tensordot(self._weights, residuals, 1)
        return residual, np.tensordot(self._weights, variances + (residuals - residual) ** 2, 1)

    def findings(self) -> Findings:
        shares = sorted(zip(self._weights, self._members, strict=True), reverse=True)
        chosen = ", ".join(f"`{name}` ({share:.0%})" for share, name in shares)
        return Findings(f"Chose {chosen} by held-out runs. {findings(self._members[shares[0][1]]).summary}")


@dataclass(frozen=True)
class _BlendedBelief:
    members: Sequence[FieldBelief]
    spans: Sequence[slice]
    weights: Array
    doubts: Array
    """The variances of the last latents, (m, members)."""

    @cached_property
    def mean(self) -> Array:
        return np.tensordot(self.weights, [member.mean for member in self.members], 1)

    @cached_property
    def variance(self) -> Array:
        apart = self.doubts.T[..., None] * np.square([member.mean - self.mean for member in self.members])
        return np.tensordot(self.weights, apart + [member.variance for member in self.members], 1)

    def values(self, latents: Array, /) -> Array:
        rightness, total = latents[..., -len(self.members) :], self.mean
        for place, (member, at, weight) in enumerate(
            zip(self.members, self.spans, self.weights, strict=True)
        ):
            apart = rightness[..., [place]] * (member.mean - self.mean)
            total = total + np.sqrt(weight) * (member.values(latents[..., at]) - member.mean + apart)
        return total
