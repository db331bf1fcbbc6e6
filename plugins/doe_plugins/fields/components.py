"""Principal components, with shared kernels for all scores and the campaign's surrogate for the hardest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from doe_engine.plugin import (
    TARGET,
    Array,
    FieldData,
    FieldPlugin,
    FieldPosterior,
    FieldRuns,
    Findings,
    Parameters,
    Posterior,
    Runs,
    SurrogatePlugin,
)
from doe_engine.plugin.derived import findings
from doe_engine.plugin.ensemble import Ensemble, expected_error, weigh
from doe_engine.plugin.fields import Entries
from doe_plugins.fields.basis import Basis
from doe_plugins.fields.gaps import filled
from doe_plugins.fields.linear import Linear, patterns
from doe_plugins.fields.misfit import with_misfit
from doe_plugins.fields.scores import Doubt, Scores, Sites, learn_scores

HARD_SHARE = 0.2
"""Of the held-out squared error. A score with less has too little to gain from a surrogate of its own."""
_SEARCHES = 3  # Of `fronts`, in place of its six: the shared kernels are averaged with them.


class Table:
    """The runs of all sources, with their gaps filled, and their principal components."""

    def __init__(self, runs: Sequence[FieldRuns]) -> None:
        sources = np.repeat(np.arange(len(runs)), [len(each.X) for each in runs])
        self.sites = Sites(np.concatenate([each.X for each in runs]), sources, len(runs))
        given = runs[TARGET].Y if len(runs) == 1 else np.concatenate([each.Y for each in runs])
        whole, self.gap_error = filled(given)
        self.Y, self.basis = whole[: len(runs[TARGET].X)], Basis(whole)
        self.centre = np.where(np.isnan(given).all(axis=0), np.nan, self.basis.centre)
        self.flat = not self.basis.scores.size
        self.scores = np.zeros((len(sources), 1)) if self.flat else self.basis.scores

    def data(self, column: int) -> list[Runs]:
        runs = Runs(self.sites.X, self.scores[:, column])
        return [runs.take(self.sites.sources == source) for source in range(self.sites.source_count)]


class Components(FieldPlugin):
    """Models the scores of the principal components. It suits any output, and is quick on large fields."""

    name: ClassVar[str] = "components"

    def learn(self, data: FieldData, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        table, surrogate = Table(data.runs), self._surrogate(data)
        kernels, hard = learn_scores(table.sites, table.scores, rng), {}
        scores, earlier = Scores(table.sites, table.scores, kernels), start["hard"] if start else {}
        squares = np.square(scores.residuals).mean(axis=0)
        for column in np.flatnonzero(squares > HARD_SHARE * squares.sum()).tolist():
            before = earlier.get(str(column), {}).get("parameters")
            learnt = surrogate.learn(table.data(column), before, rng)
            error = expected_error(surrogate.fit(table.data(column), learnt), table.sites.X.shape[1])
            hard[str(column)] = {"parameters": learnt, "errors": [error, float(np.sqrt(squares[column]))]}
        return {"kernels": kernels, "hard": hard}

    def fit(self, data: FieldData, parameters: Parameters) -> FieldPosterior:
        table = Table(data.runs)
        return with_misfit(self.linear(data, table, parameters), table.gap_error + table.basis.dropped)

    def linear(self, data: FieldData, table: Table, parameters: Parameters) -> Linear:
        """The model of the table, which knows nothing of its filled gaps and dropped components."""
        surrogate, scores = self._surrogate(data), Scores(table.sites, table.scores, parameters["kernels"])
        if table.flat:
            return constant(table, scores)
        vectors, residuals, every = table.basis.vectors, scores.residuals.copy(), np.arange(scores.size)
        own: dict[int, Ensemble] = {}
        for key, learnt in parameters["hard"].items():
            if (column := int(key)) < scores.size:
                shared = Doubt(scores, every == column, scores.residuals, centred=False)
                members = [surrogate.fit(table.data(column), learnt["parameters"]), shared]
                weights = weigh(learnt["errors"])
                own[column] = Ensemble([members[at] for at in np.flatnonzero(weights)], weights[weights > 0])
                residuals[:, column] = own[column].leave_one_out()[0]
        latents: list[Posterior] = [*own.values()]
        loadings, rest = vectors[list(own)], ~np.isin(every, list(own))
        if rest.any():
            # Their triangular factor has the same covariance, and at most as many rows as there are scores.
            shapes = patterns(np.linalg.qr(residuals * rest, mode="r") @ vectors)
            latents += [Doubt(scores, rest, residuals, centred=True)] * len(shapes)
            loadings = np.vstack([loadings, shapes])

        def offset(X: Array, entries: Entries) -> Array:
            return table.centre[entries] + scores.means(X) * rest @ vectors[:, entries]

        summary = f"{scores.size} principal components, predicted with shared kernels." + "".join(
            f" Component {column + 1}: {findings(posterior).summary}"
            for column, posterior in own.items()
            if not isinstance(posterior.base, Doubt)
        )
        return Linear(offset, latents, loadings, table.Y, lambda: residuals @ vectors, Findings(summary))

    def _surrogate(self, data: FieldData) -> SurrogatePlugin:
        if data.surrogate.name == "auto" and len(data.runs) == 1:
            return self._catalogue.surrogate({"name": "fronts", "searches": _SEARCHES})
        return data.surrogate


def constant(table: Table, scores: Scores) -> Linear:
    """Equal results give no scale but their size, and each further one makes a constant likelier."""
    count, size = table.Y.shape
    spread = (np.sqrt(np.mean(table.basis.centre**2)) or 1.0) / count**2
    return Linear(
        lambda X, entries: np.tile(table.centre[entries], (len(X), 1)),
        [Doubt(scores, np.ones(1, dtype=bool), np.ones((count, 1)), centred=True)],
        np.full((1, size), spread),
        table.Y,
        lambda: np.zeros_like(table.Y),
        Findings("All results are equal so far."),
    )
