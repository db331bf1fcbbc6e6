"""Telling the user what a structure has found.

A wide step is often only a convenient bend in the coordinates. So a part counts as a front only where the
predicted response does change much faster there than elsewhere, and its width is measured on that response.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from doe_engine.gp.planes import moved_to, slopes, unit_rise
from doe_engine.plugin import Array, Field, Findings, Front, Posterior
from doe_engine.plugin.derived import means, probes
from doe_plugins.surrogates.fronts.jumps import THIN, jumps
from doe_plugins.surrogates.fronts.parts import FRONTS, Part
from doe_plugins.surrogates.fronts.structure import Structure

STEEPNESS = 3.0
"""A front is at least this many times as steep as the response's usual slope."""
_LEAST_CHANGE = 0.1  # Across a front, over the response's standard deviation.
_REACH = 4  # In fitted widths, to either side of a front.
_OFFSETS = np.linspace(-_REACH, _REACH, 32 * _REACH + 1)  # A fitted width may be several true ones.
_EDGE = 1 / np.cosh(1) ** 2  # The slope of tanh(t) at t = ±1, over its steepest.
_WORDS = {
    "stretch": "stretched inputs",
    "ramp": "an amplitude that grows along the inputs",
    "additive": "an effect of each input alone",
    "layer": "a second scale",
    "bump": "a local bump",
}


def describe(structure: Structure, latent: Posterior) -> Findings:
    """From the posterior of the results as the process sees them."""
    spread, runs, mean = probes(structure.dim), structure.latent.X, partial(means, latent)
    usual = float(np.median(np.linalg.norm(slopes(mean, spread), axis=1)))
    least = _LEAST_CHANGE * float(mean(spread).std())
    found: list[tuple[Front, Array]] = []
    for part in sorted(structure.of(*FRONTS), key=lambda part: part.width):
        X = moved_to(part.level, moved_to(part.level, spread, 0.0), 0.0)
        X = X[(np.abs(part.level(X)) < THIN**2) & np.all((X >= 0) & (X <= 1), axis=1)]
        # One front may take two parts to fit: a sharp one and a wide one, or a jump and a kink.
        if len(X) and not any(_holds(known, X) for known, _ in found):
            if part in jumps(structure, runs):
                # Its edges are the nearest runs: all that is known is that it lies between them.
                gap = float(np.abs(part.level(runs)).min())
                across = gap * unit_rise(part.level, X)
                if np.abs(mean(X + across) - mean(X - across)).mean() > least:
                    found.append((Front("jump", _in_widths(part, 0, gap)), X))
            else:
                for front in _measured(part, X, mean, usual, least):
                    found = [
                        (known, at) for known, at in found if known.kind == "jump" or not _holds(front, at)
                    ]
                    found.append((front, X))
    fronts = [front for front, _ in found]
    features = [f"a {front.kind}" for front in fronts] or ["no front"]
    features += dict.fromkeys(_WORDS[part.kind] for part in structure.of(*_WORDS))
    features += ["a power transform of the output"] * bool(structure.box_cox)
    features += ["noise that varies with the inputs"] * ("noise_shape" in structure.noise)
    if outliers := structure.is_outlier.sum():
        features.append("an outlier" if outliers == 1 else f"{outliers} outliers")
    listed = " and ".join(filter(None, [", ".join(features[:-1]), features[-1]]))
    return Findings(f"Kriging with {listed}.", tuple(fronts))


def _holds(front: Front, X: Array) -> bool:
    """Whether points of another surface lie on this front."""
    return bool(np.median(np.abs(front.level(X))) <= STEEPNESS)


def _in_widths(part: Part, centre: float, half_width: float) -> Field:
    return lambda X: (part.level(X) - centre) / half_width


def _measured(part: Part, X: Array, mean: Field, usual: float, least: float) -> list[Front]:
    """The front that the response shows along the normals through X, if it shows one."""
    width, rise = max(part.width, THIN), unit_rise(part.level, X)
    lines = X[:, None, :] + width * _OFFSETS[:, None] * rise[:, None, :]
    values = mean(np.clip(lines, 0, 1).reshape(-1, X.shape[1])).reshape(len(X), -1)
    slope = np.diff(values) / (width * np.diff(_OFFSETS) * np.linalg.norm(rise, axis=1, keepdims=True))
    if part.kind == "kink":
        # It is sharp if the response is straight again long before the cube's edge.
        broken = _REACH * part.width < _LEAST_CHANGE and np.abs(slope[:, -1] - slope[:, 0]).mean() > usual / 2
        return [Front("kink", _in_widths(part, 0, part.width))] if broken else []
    # The median leaves out the few lines that cross another front there.
    steepness, change = np.median(np.abs(slope), axis=0), np.ptp(values, axis=1).mean()
    if steepness.max() < STEEPNESS * usual or change < least:
        return []
    steep = np.flatnonzero(steepness > _EDGE * steepness.max())
    first, last = width * _OFFSETS[[steep[0], steep[-1] + 1]]
    returns = np.abs(values[:, -1] - values[:, 0]).mean() < change / 2
    kind = "jump" if part.width < THIN / _REACH else "ridge" if returns else "front"
    return [Front(kind, _in_widths(part, (first + last) / 2, (last - first) / 2))]
