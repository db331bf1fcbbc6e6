"""A campaign as a generator of the gest-api standard, which libEnsemble, optimas and Xopt share."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from itertools import starmap
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from doe_engine.errors import DoeError, missing_extra, unknown
from doe_engine.loop.campaign import Campaign
from doe_engine.loop.runs import Runs

try:
    from gest_api.generator import Generator
    from gest_api.vocs import (
        VOCS,
        BoundsConstraint,
        DiscreteVariable,
        ExploreObjective,
        LessThanConstraint,
        MaximizeObjective,
    )
except ImportError:
    raise missing_extra("gest-api", "gest") from None

logger = logging.getLogger(__name__)

ID = "_id"
XOPT_ERROR, XOPT_TRACEBACK = "xopt_error", "xopt_error_str"
"""Xopt puts the first in every row of its table, and the second where the simulator raised."""
INPUT_ROUNDING = 1e-4
"""The share of its range by which a driver may move an input, as by keeping it in single precision."""
OUTPUT_ROUNDING = 1e-8
"""The share by which an output may change in a driver's files: Xopt's YAML keeps ten decimals."""


class GeneratorError(DoeError, ValueError):
    """A request that the generator cannot meet. The standard asks for a `ValueError`."""


class CampaignGenerator(Generator):  # type: ignore[misc]
    """Suggests the runs that teach the most about EXPLORE objectives, or seeks an optimum or a trade-off.

    `options` are further arguments of `Campaign`, such as `surrogate`, `seed` and `store`. What has been
    learnt is in the attribute `campaign`. `inputs` declares variables in forms that a VOCS cannot express.
    """

    returns_id = True

    def __init__(self, vocs: VOCS, *, inputs: Mapping[str, Any] | None = None, **options: Any) -> None:
        super().__init__(vocs)
        self.vocs = vocs
        given = dict(inputs or {})
        for name in given.keys() - vocs.variables.keys():
            raise GeneratorError(unknown("variable", name, vocs.variables))
        inputs = {
            name: given.get(name) or _input(name, variable) for name, variable in vocs.variables.items()
        }
        limited = [name for name in vocs.constraints if name not in vocs.variables]
        self._outputs = list(dict.fromkeys([*vocs.objective_names, *limited]))
        self.campaign = Campaign(inputs, self._outputs, **{"goal": _goal(vocs), **options})
        if len(self.campaign.settings.sources) > 1:
            raise GeneratorError("A suggested point cannot name its source. Declare one source.")
        self._interrupted = {trial.id for trial in self.campaign.driven}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Xopt drives a copy. Its runs must reach the campaign that the user holds, and its one store."""
        return self

    @property
    def optimas_vocs(self) -> VOCS:
        """The VOCS to give optimas, which refuses EXPLORE. The MINIMIZE in its place steers nothing."""
        if not _explores(self.vocs):
            return self.vocs
        vocs = self.vocs.model_copy()
        vocs.objectives = dict.fromkeys(vocs.objective_names, "MINIMIZE")
        return vocs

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
        # A driver's table needs a value for an absent input too. It is passed over when it comes back.
        inputs = self.campaign.settings.space.inputs
        lowest = {name: kind.cells(kind.quantile(np.zeros(1))).tolist()[0] for name, kind in inputs.items()}
        return [{**lowest, **trial.inputs, **constants, ID: trial.id} for trial in again + new]

    def ingest(self, results: list[dict[str, Any]]) -> None:
        """Record results, at the inputs that they give. One with no number for any objective has failed."""
        runs, pending = self.campaign.runs, {trial.id for trial in self.campaign.pending}
        refusals = []
        for result in results:
            try:
                self._record(result, runs, pending)
            except DoeError as error:  # The other results are stored all the same.
                refusals.append(str(error))
        if refusals:
            raise GeneratorError(f"{len(refusals)} of {len(results)} results were refused. {refusals[0]}")

    def add_data(self, table: Any) -> None:
        """Ingest a data frame of earlier results. This is how Xopt hands over its argument `data`."""
        if table is not None:
            self.ingest(table.to_dict(orient="records"))

    def finalize(self) -> None:
        """Store a last estimate of the error."""
        self.campaign.assess()

    def _record(self, result: dict[str, Any], runs: Runs, pending: set[int]) -> None:
        """Tell the pending trial at the result's inputs, which then leaves `pending`, or else add a run."""
        outputs = {name: result.get(name, math.nan) for name in self._outputs}
        run = _id(result)
        # The standard has an unknown id refused, but Xopt's table of an earlier study keeps that study's ids.
        if run is not None and XOPT_ERROR not in result:
            self.campaign.trial(run)
        if run is not None and self.vocs.variables.keys() - result.keys():
            self.campaign.tell(run, outputs, reason=self._reason(result))
            pending.discard(run)
            return
        here = self._at_inputs(result, runs)
        if waiting := pending.intersection(np.flatnonzero(here).tolist()):
            run = run if run in waiting else min(waiting)
            self.campaign.tell(run, outputs, reason=self._reason(result))
            pending.remove(run)
        elif not (here & _with_outputs(outputs, runs)).any():
            self.campaign.add([result], [outputs], reasons=[self._reason(result)])

    def _at_inputs(self, result: dict[str, Any], runs: Runs) -> NDArray[np.bool_]:
        """Which runs have the result's inputs."""
        same, present = np.ones(len(runs), dtype=bool), self.campaign.settings.space.presence(runs)
        for name, variable in self.vocs.variables.items():
            value = result.get(name)
            if not np.isscalar(value):
                return np.zeros_like(same)
            if isinstance(variable, DiscreteVariable) or not isinstance(value, Real):
                equal = runs[name] == value
            else:
                whole = np.dtype(variable.dtype).kind in "iu"
                equal = abs(runs[name] - value) <= (0 if whole else INPUT_ROUNDING * np.ptp(variable.domain))
            same &= equal | ~present.get(name, np.True_)
        return same

    def _reason(self, result: dict[str, Any]) -> str:
        if isinstance(traceback := result.get(XOPT_TRACEBACK), str):
            return traceback
        if result.keys() & self.vocs.objectives.keys():
            return ""
        reason = f"The result has none of the objectives {self.vocs.objective_names}, only {list(result)}."
        logger.warning("A run has failed. %s", reason)
        return reason

    def _validate_vocs(self, vocs: VOCS) -> None:
        kinds = {isinstance(objective, ExploreObjective) for objective in vocs.objectives.values()}
        if len(kinds) != 1:
            raise GeneratorError("Give objectives to MINIMIZE and MAXIMIZE, or else to EXPLORE.")
        if vocs.constraints and _explores(vocs):
            raise GeneratorError(
                "Constraints on outputs need an objective to MINIMIZE or MAXIMIZE. Declare those outputs as "
                "EXPLORE objectives, and give conditions on inputs with constraints=."
            )


def _id(result: dict[str, Any]) -> Any:
    """A result's id, or None. optimas gives None for none, and a data frame makes ids floats beside a NaN."""
    run = result.get(ID)
    if isinstance(run, float) and math.isnan(run):
        return None
    return int(run) if isinstance(run, float) and run.is_integer() else run


def _with_outputs(outputs: dict[str, Any], runs: Runs) -> NDArray[np.bool_]:
    """Which runs have ended with these outputs. A driver that resumes hands them over again."""
    same = np.isin(runs["run_status"], ("done", "failed", "excluded"))
    for name, value in outputs.items():
        if not isinstance(value, Real):
            return np.zeros_like(same)
        same &= np.isclose(runs[name], float(value), rtol=OUTPUT_ROUNDING, atol=0, equal_nan=True)
    return same


def _explores(vocs: VOCS) -> bool:
    return all(isinstance(objective, ExploreObjective) for objective in vocs.objectives.values())


def _goal(vocs: VOCS) -> dict[str, list[str]] | None:
    if _explores(vocs):
        return None
    goal = {"maximize": [], "minimize": [], "subject_to": list(starmap(_condition, vocs.constraints.items()))}
    for name, objective in vocs.objectives.items():
        goal["maximize" if isinstance(objective, MaximizeObjective) else "minimize"].append(name)
    return goal


def _condition(name: str, constraint: Any) -> str:
    if not name.isidentifier():
        raise GeneratorError(f"Name the constraint {name!r} with letters, digits and underscores only.")
    if isinstance(constraint, BoundsConstraint):
        return f"{constraint.range[0]!r} <= {name} <= {constraint.range[1]!r}"
    return f"{name} {'<' if isinstance(constraint, LessThanConstraint) else '>'} {constraint.value!r}"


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
        numbers = all(isinstance(value, Real) and not isinstance(value, bool) for value in values)
        return {"values" if numbers and len(values) > 1 else "choices": values}
    dtype = np.dtype(variable.dtype)
    if dtype.shape or not np.isfinite(variable.domain).all():
        raise GeneratorError(f"The variable {name!r} must be one number between finite bounds.")
    low, high = variable.domain
    if dtype.kind in "iu":
        return {"low": math.ceil(low), "high": math.floor(high), "type": "integer"}
    return {"low": low, "high": high}
