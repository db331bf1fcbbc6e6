"""What the report's profiler needs to predict in the browser: a graph as an export has, and its sliders."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from doe_engine.analysis.slicing import ticks_of
from doe_engine.analysis.verdict import Z95
from doe_engine.design.sampling import draw
from doe_engine.export.compact import Effort
from doe_engine.export.copying import Copier
from doe_engine.export.graph import Graph
from doe_engine.export.imitation import Original
from doe_engine.export.inputs import coded, codes
from doe_engine.export.tracing import Traced, traced
from doe_engine.loop.model import Model
from doe_engine.plugin.protocols import Array
from doe_engine.spec.clauses import Comparison
from doe_engine.spec.inputs import Choices, Continuous
from doe_engine.spec.space import Space

EFFORT = Effort(2048, 2, 12, 30, 400)
"""It takes seconds for each output, and a slider still answers at once. No copy is refused."""
_ROUGH_EFFORT = Effort(1024, 0, 0, 0, 250)
_ROUGH_LIMIT = 0.4  # Of the spread of a band's log width, or of the chance of failure, which are only guides.
MOST_ENTRIES = 2000
"""Of a curve that the profiler draws."""
_STOPS = 201
_RANGE_POINTS = 1024


def profiler(
    model: Model, outputs: Sequence[str], point: Array, failing: str | None
) -> dict[str, Any] | None:
    """As JSON data, for those of the outputs that are declared numbers or curves. It starts at `point`.

    It warns where a run is unlikely to give the output `failing`.
    """
    copier, space = Copier(model, [EFFORT]), model.space
    shown: list[dict[str, Any]] = []
    results = {"allowed": traced(copier.inputs.allowed)}
    for name in filter(model.outputs.__contains__, outputs):
        axes = model.axes(name)
        if len(axes) > 1 or any(len(axis) > MOST_ENTRIES for axis in axes.values()):
            continue
        if np.isfinite(copier.mean(name).difference):
            key = f"output{len(shown)}"
            results |= {key: copier.mean(name).values, f"{key}_band": _band(copier, name)}
            shown.append({"key": key, **_output(copier, model, name)})
    if not shown:
        return None
    results |= {f"present{space.names.index(name)}": traced(at) for name, at in copier.inputs.present.items()}
    if failing:
        results["chance"] = _chance(copier, model, failing)
    start = coded(space, point[None])[0]
    return {
        "graph": graph_data(Graph({key: values.flat() for key, values in results.items()})),
        "start": start.tolist(),
        "inputs": [_slider(space, name) for name in space.varying],
        "outputs": shown,
        "equalities": _equalities(space),
    }


def graph_data(graph: Graph) -> dict[str, Any]:
    """For graph.js. Numbers are the bytes of little-endian doubles, which are exact and may be NaN."""
    nodes = [
        {
            "operation": node.operation,
            "width": node.width,
            "operands": [graph.nodes[operand] for operand in node.operands],
            "data": "" if node.data is None else base64.b64encode(node.data.astype("<f8").tobytes()).decode(),
        }
        for node in graph.nodes
    ]
    return {"nodes": nodes, "results": {name: graph.nodes[node] for name, node in graph.results.items()}}


def _band(copier: Copier, name: str) -> Traced:
    """Half the 95% interval on the learnt scale. It counts the copy's own difference from the model."""
    copy, quantity = copier.mean(name), copier.model.quantity(name)
    own = (max(copy.difference, np.finfo(float).eps) * copy.spread) ** 2

    def log_deviation(values: Array) -> Array:
        return np.log(quantity.moments(copier.space.encode(values))[1] + own) / 2

    fitted: Any = (
        replace(copier.original(name), predict=log_deviation).copy(_ROUGH_LIMIT, [_ROUGH_EFFORT]).values
    )
    return traced(Z95 * np.exp(fitted))


def _chance(copier: Copier, model: Model, name: str) -> Traced:
    def chance(values: Array) -> Array:
        return model.chance(copier.space.columns(values), name)[:, None]

    original = Original(chance, 1, copier.space, copier.inputs, (), model.history.X)
    return original.copy(_ROUGH_LIMIT, [_ROUGH_EFFORT]).values


def _output(copier: Copier, model: Model, name: str) -> dict[str, Any]:
    """Its scale stays the same as the sliders move, so it spans the predictions and the runs."""
    declared, quantity, copy = model.settings.outputs[name], model.quantity(name), copier.mean(name)
    X = draw(copier.space, _RANGE_POINTS, np.random.default_rng(0))
    mean, variance = quantity.moments(X[: 1 + _RANGE_POINTS // min(quantity.size, 8)])
    values, margin = np.vstack([mean, quantity.runs.Y]), Z95 * np.sqrt(np.nanmedian(variance))
    margin = max(margin, copy.spread / 10)
    curve = [
        {"name": key, "log": axis.logarithmic, "ordered": axis.ordered, "labels": axis.labels.tolist()}
        for key, axis in model.axes(name).items()
    ]
    return {
        "name": name,
        "unit": declared.unit or "",
        "log": declared.scale == "log",
        "range": [float(np.nanmin(values) - margin), float(np.nanmax(values) + margin)],
        "axis": curve[0] if curve else None,
        "difference": float(copy.difference),
        "close": bool(copy.high < copier.limit(name)),
    }


def _slider(space: Space, name: str) -> dict[str, Any]:
    kind, known = space.inputs[name], codes(space.inputs[name])
    return {
        "name": name,
        "unit": kind.unit or "",
        "position": space.names.index(name),
        "stops": (ticks_of(space, name, _STOPS) if known is None else known).tolist(),
        "options": list(map(str, kind.choices)) if isinstance(kind, Choices) else None,
        "continuous": bool(kind.count == np.inf),
        "log": isinstance(kind, Continuous) and kind.scale == "log",
    }


def _equalities(space: Space) -> list[dict[str, Any]]:
    """Those that always hold, as a mixture's does, with a weight for each input."""
    forms = [clause.equality for clause in space.clauses if isinstance(clause, Comparison)]
    return [
        {"weights": [form.weights.get(name, 0.0) for name in space.names], "total": form.total}
        for form in forms
        if form
    ]
