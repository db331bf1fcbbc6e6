"""The default model of curves and fields: all that suit, weighted by how they predict held-out runs."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy.optimize import nnls

from doe_engine.plugin import TARGET, Array, FieldData, FieldPlugin, FieldPosterior, Parameters
from doe_engine.plugin.fields import ALL, Entries
from doe_plugins.fields.blend import Blend
from doe_plugins.surrogates.auto import REVIEW_GROWTH

logger = logging.getLogger(__name__)

FALLBACK = "components"
"""It suits every output."""
_LEAST_RUNS = 8  # Fewer held-out runs cannot tell the models apart.
_LEAST_WEIGHT = 0.1  # Such a share lowers the error by under a percent, and costs as much time as any other.


class AutoField(FieldPlugin):
    """Blends the installed models that suit the output, by how well they predict whole held-out runs."""

    name: ClassVar[str] = "auto"

    def learn(self, data: FieldData, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        count, names = len(data.runs[TARGET].X), self._contenders(data)
        earlier, reviewed = (start["members"], start["reviewed"]) if start else ({}, 0)
        if start and start["tried"] == names and count < REVIEW_GROWTH * reviewed:
            wanted = list(earlier)
        else:
            wanted, reviewed = names, count
        members, residuals = {}, []
        for name in wanted:
            plugin = self._catalogue.field(name)
            try:
                learnt = plugin.learn(data, earlier.get(name), rng)
                residuals += [plugin.fit(data, learnt).leave_one_out()[0]] if len(wanted) > 1 else []
                members[name] = learnt
            except Exception as error:  # A stranger's plugin can raise anything.
                if name == FALLBACK or wanted == [name]:
                    raise
                logger.warning("The field model %r is left out: %s: %s", name, type(error).__name__, error)
        shares = stacked(residuals, data) if len(members) > 1 else [1.0]
        weights = {name: float(share) for name, share in zip(members, shares, strict=True) if share}
        members = {name: members[name] for name in weights}
        return {"members": members, "weights": weights, "tried": names, "reviewed": reviewed}

    def fit(self, data: FieldData, parameters: Parameters) -> FieldPosterior:
        members = parameters["members"]
        fits = {name: self._catalogue.field(name).fit(data, learnt) for name, learnt in members.items()}
        return Blend(fits, parameters["weights"]) if len(fits) > 1 else fits.popitem()[1]

    def _contenders(self, data: FieldData) -> list[str]:
        if len(data.runs[TARGET].X) < _LEAST_RUNS:
            return [FALLBACK]
        plugins = [
            self._catalogue.field(name)
            for name, kind in self._catalogue.fields.items()
            if name != self.name
            and kind.contends
            and not any(option.is_required() for option in kind.model_fields.values())
        ]
        return [
            each.name for each in plugins if each.takes(data.coordinates, len(data.runs)) and each.suits(data)
        ]


def stacked(residuals: Sequence[Array], data: FieldData) -> Array:
    """The weights, none negative and with a sum of one, whose blend has the least held-out error.

    Whole curves give enough residuals to allow for the models' likeness, which one number does not. The
    entries in focus count as much as all of them do.
    """
    gram, tiny = np.zeros((len(residuals), len(residuals))), np.finfo(float).tiny
    groups: list[Entries] = [ALL, np.array(data.focus)] if data.focus else [ALL]
    for entries in groups:
        known = np.isfinite(data.runs[TARGET].Y[:, entries])
        flat = np.nan_to_num([each[:, entries][known] for each in residuals])
        products = flat @ flat.T
        gram += products / max(products.diagonal().min(), tiny**0.5)
    values, vectors = np.linalg.eigh(gram)
    # Minimising w′Gw + (Σw − 1)² gives the constrained optimum up to a factor.
    system = np.vstack([np.sqrt(values.clip(min=0))[:, None] * vectors.T, np.ones(len(gram))])
    weights = nnls(system, np.eye(len(system))[-1])[0]
    weights *= weights >= min(_LEAST_WEIGHT * weights.sum(), weights.max())
    return np.asarray(weights / weights.sum())
