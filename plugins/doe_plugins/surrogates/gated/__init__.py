"""Our own multi-source model: an ensemble of rival views of how the cheap sources bear on the target.

regression  the target is a function of the inputs and of the cheap sources' predictions
joint       each cheap source is the target, plus an error that a gate confines to a region
alone       no cheap source helps
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import ClassVar

import numpy as np

from doe_engine.plugin import TARGET, Array, Data, Findings, Parameters, Posterior
from doe_engine.plugin.compose import Described
from doe_engine.plugin.ensemble import Ensemble, expected_error, weigh
from doe_plugins.surrogates.gated.joint import JointPosterior
from doe_plugins.surrogates.gated.search import refined, searched
from doe_plugins.surrogates.sources.models import GROWTH, MultiSource, SourceModel, informative, unaided
from doe_plugins.surrogates.sources.regression import DRAWS, Regression
from doe_plugins.surrogates.sources.report import describe
from doe_plugins.surrogates.sources.transfer import Transfer

_JOINTS = 2  # Independent searches of the joint process: the fewest that can disagree.
_WORDS = {
    "regression": "a regression on the cheap sources",
    "joint": "one response that all sources share, each where it holds",
    "alone": "the target's runs alone",
}


class Gated(MultiSource):
    """Learns where each cheap source holds, and uses it there."""

    name: ClassVar[str] = "gated"

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        learnt: Parameters = {"sources": self._learn_sources(data, [TARGET, *informative(data)], start, rng)}
        cheap, (count, dim) = self._cheap(data, learnt), data[TARGET].X.shape
        if not cheap:
            return learnt | {"members": [], "searched": None}
        # An offset, a scale and a slope fit fewer runs exactly, so they bear out no more than co-kriging.
        enough = count > dim + 2
        regression = _regression(data, cheap, enough).learn(rng) | {"kind": "regression", "nonlinear": enough}
        members, learnt["searched"] = [regression], None
        if enough:
            joints, learnt["searched"] = _joints(data, cheap, start, rng)
            members += [{"kind": "alone"}, *({"kind": "joint"} | joint for joint in joints)]
        weights = _weights([self._member(data, learnt, member) for member in members], dim)
        weighed = [member | {"weight": w} for member, w in zip(members, weights.tolist(), strict=True) if w]
        return learnt | {"members": sorted(weighed, key=itemgetter("weight"), reverse=True)}

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        learnt = parameters["members"]
        if all(member["kind"] == "alone" for member in learnt):
            return unaided(self._alone(data, parameters), len(data))
        members = [self._member(data, parameters, member) for member in learnt]
        ensemble, cheap = (
            Ensemble(members, np.array([one["weight"] for one in learnt])),
            self._cheap(data, parameters),
        )

        def signals(X: Array) -> dict[int, Array]:
            total = {j: np.zeros(len(X)) for j in cheap}
            for weight, member in zip(ensemble.weights, members, strict=True):
                for j, signal in (
                    member.signals(X).items() if isinstance(member, Transfer | JointPosterior) else ()
                ):
                    total[j] += weight * signal
            return total

        def tell() -> Findings:
            shares = {
                _WORDS[a["kind"]]: sum(b["weight"] for b in learnt if b["kind"] == a["kind"]) for a in learnt
            }
            listed = "; ".join(f"{words} ({share:.0%})" for words, share in shares.items())
            summary = f"The target is best predicted by {listed}."
            return describe(summary, data, ensemble, self._alone(data, parameters), signals, cheap)

        return Described(ensemble, tell)

    def _cheap(self, data: Data, parameters: Parameters) -> dict[int, SourceModel]:
        return {j: model for j, model in self._sources(data, parameters).items() if j != TARGET}

    def _member(self, data: Data, parameters: Parameters, member: Parameters) -> Posterior:
        if member["kind"] == "regression":
            return _regression(data, self._cheap(data, parameters), member["nonlinear"]).fit(member)
        if member["kind"] == "joint":
            return JointPosterior(data, member)
        return unaided(self._alone(data, parameters), len(data))


def _regression(data: Data, cheap: Mapping[int, SourceModel], nonlinear: bool) -> Regression:
    return Regression(
        data[TARGET], cheap, ("matern52", "gaussian") if nonlinear else ("gaussian",), nonlinear
    )


def _weights(members: Sequence[Posterior], dim: int) -> Array:
    """Of the regression, whose draws each count once, the target alone, and the joints, which share a count.

    Expected errors include what the cheap models do not know, which all members share. A rival that it hides
    is still refuted if its residuals alone would leave it no weight beside the regression.
    """
    errors = np.array([expected_error(member, dim) for member in members])
    errors[0] /= np.sqrt(DRAWS)
    errors[2:] *= np.sqrt(len(errors[2:]))
    first, *rivals = (np.linalg.norm(member.leave_one_out()[0]) for member in members)
    errors[1:][[not weigh([first, residual])[1] for residual in rivals]] = np.inf
    return weigh(errors)


def _joints(
    data: Data, cheap: Mapping[int, SourceModel], start: Parameters | None, rng: np.random.Generator
) -> tuple[list[Parameters], Parameters]:
    """The joint processes, and the number of each source's runs at the last fresh search.

    Those that had a weight go on. Once the runs have grown, all but the best are searched for afresh.
    """
    counts, then = {str(j): len(data[j].y) for j in (TARGET, *cheap)}, start and start["searched"]
    if not (start and then and then.keys() == counts.keys()):
        return [searched(data, cheap, rng) for _ in range(_JOINTS)], counts
    earlier = [member for member in start["members"] if member["kind"] == "joint"]
    if all(counts[j] < GROWTH * then[j] for j in counts):
        return [refined(data, joint, rng) for joint in earlier], then
    return [
        *(refined(data, joint, rng) for joint in earlier[: _JOINTS - 1]),
        searched(data, cheap, rng),
    ], counts
