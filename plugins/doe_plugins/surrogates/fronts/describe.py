"""Telling the user what a structure has found.

A wide step is often only a convenient bend in the coordinates. So a part counts as a front only where the
predicted response does change much faster there than elsewhere, and its width is measured on that response.
"""

from __future__ import annotations

import numpy as np

from doe_engine.gp.arrays import Mask
from doe_engine.gp.planes import slopes, unit_rise
from doe_engine.plugin import Array, Field, Findings, Front
from doe_engine.plugin.calibration import probes
from doe_plugins.surrogates.fronts.jumps import jumps
from doe_plugins.surrogates.fronts.structure import FRONTS, Part, Structure

STEEPNESS = 3.0
"""A front is at least this many times as steep as the response's usual slope."""
_LEAST_CHANGE = 0.1  # Across a front, over the response's standard deviation.
_THINNEST = 1e-3
_OFFSETS = np.linspace(-4, 4, 33)  # Along the normal, in fitted widths.
_WORDS = {
    "stretch": "stretched inputs",
    "ramp": "an amplitude that grows along the inputs",
    "additive": "an effect of each input alone",
    "layer": "a second scale",
    "bump": "a local bump",
}


def describe(structure: Structure, runs: Array, mean: Field) -> Findings:
    """From the points of the runs and the fitted mean."""
    spread = probes(structure.dim, 256)
    usual = float(np.quantile(np.linalg.norm(slopes(mean, spread), axis=1), 0.6))
    least = _LEAST_CHANGE * float(mean(spread).std())
    fronts: list[Front] = []
    for part in sorted(structure.of(*FRONTS), key=lambda part: -part.theta[1]):
        level = part.level
        X = _onto(level, spread)
        # One front may take two parts to fit: a sharp one and a wide one, or a jump and a kink.
        if len(X) and all(np.median(np.abs(known.level(X))) > 3 for known in fronts):
            if part in jumps(structure, runs):
                # Its edges are the nearest runs: all that is known is that it lies between them.
                gap = float(np.abs(level(runs)).min())
                across = gap * unit_rise(level, X)
                if np.abs(mean(X + across) - mean(X - across)).mean() > least:
                    fronts.append(Front("jump", _in_widths(part, 0, gap)))
            else:
                fronts += _measured(part, X, mean, usual, least)
    features = [f"a {front.kind}" for front in fronts] or ["no front"]
    features += [_WORDS[part.kind] for part in structure.of(*_WORDS)]
    listed = " and ".join(filter(None, [", ".join(features[:-1]), features[-1]]))
    return Findings(f"A process with the {structure.profile} profile, with {listed}.", tuple(fronts))


def _in_widths(part: Part, centre: float, half_width: float) -> Field:
    return lambda X: (part.level(X) - centre) / half_width


def _onto(level: Field, X: Array) -> Array:
    """Those of the points' projections on the surface that lie in the cube."""
    for _ in range(8):
        X = np.clip(X - level(X)[:, None] * unit_rise(level, X), -1, 2)
    on_it: Mask = (np.abs(level(X)) < 1e-6) & np.all((X >= 0) & (X <= 1), axis=1)
    return X[on_it][:32]


def _measured(part: Part, X: Array, mean: Field, usual: float, least: float) -> list[Front]:
    """The front that the response shows along the normals through X, if it shows one."""
    fitted = float(np.exp(-part.theta[1]))
    width, rise = max(fitted, 0.01 if part.kind == "kink" else _THINNEST), unit_rise(part.level, X)
    lines = X[:, None, :] + width * _OFFSETS[:, None] * rise[:, None, :]
    values = mean(np.clip(lines, 0, 1).reshape(-1, X.shape[1])).reshape(len(X), -1)
    spacing = width * (_OFFSETS[1] - _OFFSETS[0]) * np.linalg.norm(rise, axis=1, keepdims=True)
    slope = np.diff(values) / spacing
    if part.kind == "kink":
        broken = fitted < 0.02 and np.abs(slope[:, 20] - slope[:, -21]).mean() > usual / 2
        return [Front("kink", _in_widths(part, 0, fitted))] if broken else []
    # The median leaves out the few lines that cross another front there.
    steepness, change = np.median(np.abs(slope), axis=0), np.ptp(values, axis=1).mean()
    if steepness.max() < STEEPNESS * usual or change < least:
        return []
    # The edges are where a tanh(t) would have t = ±1.
    steep = np.flatnonzero(steepness > 0.42 * steepness.max())
    first, last = width * _OFFSETS[[steep[0], steep[-1] + 1]]
    returns = np.abs(values[:, -1] - values[:, 0]).mean() < change / 2
    kind = "jump" if fitted < _THINNEST else "ridge" if returns else "front"
    return [Front(kind, _in_widths(part, (first + last) / 2, (last - first) / 2))]
