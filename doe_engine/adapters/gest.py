"""A campaign as a generator of the gest-api standard, which libEnsemble, optimas and Xopt share."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from doe_engine.errors import DoeError, missing_extra
from doe_engine.loop.campaign import Campaign

try:
    from gest_api.generator import Generator
    from gest_api.vocs import VOCS, DiscreteVariable, ExploreObjective, MaximizeObjective
except ImportError:
    raise missing_extra("gest-api", "gest") from None

ID = "_id"


class GeneratorError(DoeError, ValueError):
    """A request that the generator cannot meet. The standard asks for a `ValueError`."""


class CampaignGenerator(Generator):  # type: ignore[misc]
    """Suggests the runs that teach the most about EXPLORE objectives, or seeks the optimum of one objective.

    `options` are further arguments of `Campaign`, such as `surrogate`, `seed` and `store`. What has been
    learnt is in the attribute `campaign`.
    """

    returns_id = True

    def __init__(self, vocs: VOCS, **options: Any) -> None:
        super().__init__(vocs)
        self.vocs = vocs
        inputs = {name: _input(name, variable) for name, variable in vocs.variables.items()}
        self.campaign = Campaign(inputs, vocs.objective_names, **{"criterion": _criterion(vocs), **options})
        if len(self.campaign.settings.sources) > 1:
            raise GeneratorError("A suggested point cannot name its source. Declare one source.")
        self._interrupted = {trial.id for trial in self.campaign.driven}

    def suggest(self, num_points: int | None = None) -> list[dict[str, Any]]:
        """Exactly that many points, or one. Runs that an earlier driver left unfinished come first."""
        count = 1 if num_points is None else num_points
        again = [trial for trial in self.campaign.driven if trial.id in self._interrupted][:count]
        new = self.campaign.ask(count - len(again), driven=True)
        if (left := len(again) + len(new)) < count and num_points is not None:
            reason = self.campaign.reason
            for trial in new:
                self.campaign.cancel(trial)
            raise GeneratorError(f"Only {left} of {count} points can be suggested. {reason}")
        self._interrupted -= {trial.id for trial in again}
        constants = {name: constant.value for name, constant in self.vocs.constants.items()}
        return [{**trial.inputs, **constants, ID: trial.id} for trial in again + new]

    def ingest(self, results: list[dict[str, Any]]) -> None:
        """Record results. One without an `_id` was run elsewhere, and one that is all NaN has failed."""
        refusals = []
        for result in results:
            try:
                self._record(result)
            except DoeError as error:  # The other results are stored all the same.
                refusals.append(str(error))
        if refusals:
            raise GeneratorError(f"{len(refusals)} of {len(results)} results were refused. {refusals[0]}")

    def finalize(self) -> None:
        """Store a last estimate of the error."""
        self.campaign.assess()

    def _record(self, result: dict[str, Any]) -> None:
        names = self.vocs.objective_names
        if not result.keys() & set(names):
            raise DoeError(f"A result has none of the objectives {', '.join(names)}. Give NaN for a failure.")
        outputs = {name: result.get(name, math.nan) for name in names}
        if ID in result:
            self.campaign.tell(result[ID], outputs)
        else:
            self.campaign.add([result], [outputs])

    def _validate_vocs(self, vocs: VOCS) -> None:
        if vocs.constraints:
            raise GeneratorError(
                "Constraints on outputs are not supported. Declare those outputs as EXPLORE objectives, "
                "and give conditions on inputs with constraints=."
            )
        if not vocs.objectives or (len(vocs.objectives) > 1 and not _explores(vocs)):
            raise GeneratorError("Give one objective to MINIMIZE or MAXIMIZE, or any number to EXPLORE.")


def _explores(vocs: VOCS) -> bool:
    return all(isinstance(objective, ExploreObjective) for objective in vocs.objectives.values())


def _criterion(vocs: VOCS) -> dict[str, Any]:
    if _explores(vocs):
        return {"name": "auto"}
    (objective,) = vocs.objectives.values()
    return {"name": "minimize", "negate": isinstance(objective, MaximizeObjective)}


def _input(name: str, variable: Any) -> dict[str, Any]:
    """A variable as `Campaign` declares it."""
    if isinstance(variable, DiscreteVariable):
        # A set has no lasting order, and the same seed must give the same points.
        values = sorted(
            variable.values, key=lambda value: (0, value) if isinstance(value, Real) else (1, value)
        )
        whole = all(isinstance(value, Integral) and not isinstance(value, bool) for value in values)
        if whole and values[-1] - values[0] == len(values) - 1 > 0:
            return {"low": values[0], "high": values[-1], "type": "integer"}
        return {"choices": values}
    dtype = np.dtype(variable.dtype)
    if dtype.shape or not np.isfinite(variable.domain).all():
        raise GeneratorError(f"The variable {name!r} must be one number between finite bounds.")
    low, high = variable.domain
    if dtype.kind in "iu":
        return {"low": math.ceil(low), "high": math.floor(high), "type": "integer"}
    return {"low": low, "high": high}
