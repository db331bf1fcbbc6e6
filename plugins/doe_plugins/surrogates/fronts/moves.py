"""The changes that a search tries on a fitted structure. Each yields starts, of which it fits the best."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from doe_engine.gp.noise import NOISE_START
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.stationary import NOISY, QUIET, ZOOM
from doe_plugins.surrogates.fronts.candidate import Candidate
from doe_plugins.surrogates.fronts.front_moves import (
    MOST_OF_A_KIND,
    WIDTHS,
    add_contour,
    add_kink,
    add_step,
    bend,
    cut,
    prune,
    refold,
    smooth_bases,
    soften,
)
from doe_plugins.surrogates.fronts.outliers import RUNS_PER_OUTLIER
from doe_plugins.surrogates.fronts.parts import Part
from doe_plugins.surrogates.fronts.structure import Structure
from doe_plugins.surrogates.fronts.transform import BoxCox

Move = Callable[[Candidate], Iterator[Structure]]

_ADDITIVE_INPUTS = 12  # An additive part costs a kernel for each input.
_LARGE_SHARE = 0.3  # Of the misfit. Each of up to three wild results holds so much.
_POWERS = (1 / 2, 1 / 4)  # A logarithm's inverse would grow without bound where runs are few.
_MARGINS = (0.003, 0.03, 0.3)  # From a response that lies on its limit to one that only bends towards it.


def add_bump(parent: Candidate) -> Iterator[Structure]:
    """A local process around a badly explained run, or around the most extreme one."""
    structure, X, y = parent.structure, parent.X, parent.y
    if len(structure.of("bump")) >= MOST_OF_A_KIND:
        return
    departures = np.abs(y - np.median(y))
    contrast = np.log(departures.max() / (np.median(departures) or departures.mean()))
    for row in {int(parent.suspects[0]), int(departures.argmax())}:
        for radius in (WIDTHS[1], 2 * WIDTHS[1]):
            rate = -np.log(radius * np.sqrt(structure.dim / 2))
            bump = Part("bump", {"centre": X[row], "log_tightness": rate, "log_rate": rate})
            for base in smooth_bases(parent):
                yield from (base.edited([], bump.but(log_amplitude=size)) for size in (0.0, contrast))


def add_additive(parent: Candidate) -> Iterator[Structure]:
    structure = parent.structure
    if not structure.of("additive") and 1 < structure.dim <= _ADDITIVE_INPUTS:
        effects = Part("additive", {"log_rate": np.maximum(structure.base["log_rate"], ZOOM / 2)})
        yield from (structure.loosened(by).edited([], effects) for by in (0, ZOOM))


def add_layer(parent: Candidate) -> Iterator[Structure]:
    """A second stationary process, for a response with two scales or a trend that ignores the fronts."""
    structure = parent.structure
    if not structure.of("layer"):
        for finer in (0, ZOOM):
            layer = Part(
                "layer", {"log_rate": structure.base["log_rate"] + finer, "log_amplitude": -1 - 2 * finer}
            )
            yield structure.loosened(ZOOM / 2).edited([], layer)


def add_stretch(parent: Candidate) -> Iterator[Structure]:
    structure, base = parent.structure, parent.structure.base
    if base.kind == "scale":
        yield structure.edited([base], replace(base, kind="stretch"))


def add_ramp(parent: Candidate) -> Iterator[Structure]:
    if not parent.structure.of("ramp"):
        yield parent.structure.edited([], Part("ramp"))


def vary_noise(parent: Candidate) -> Iterator[Structure]:
    """Let noise vary with the inputs, where there is enough of it to matter."""
    structure = parent.structure
    if "noise_shape" not in structure.noise and is_noisy(parent):
        yield _or_without_outliers(replace(structure, noise={**structure.noise, "noise_shape": 0.0}))[-1]


def is_noisy(parent: Candidate) -> bool:
    """Whether noise is most of what the other runs leave unknown of a usual run."""
    return bool(np.median(parent.kriging.at(parent.X).noise / parent.left_out[1]) > 1 / 2)


def flag_wild(parent: Candidate) -> Iterator[Structure]:
    """Exact results have heavy tails wherever there is a small feature. A glitch holds much of the misfit."""
    return _flagged(parent, least=_LARGE_SHARE * len(parent.y))


def flag_outliers(parent: Candidate) -> Iterator[Structure]:
    """Among n runs, normal noise seldom gives a squared residual of over 2 log n variances."""
    return _flagged(parent, least=2 * np.log(len(parent.y)) if is_noisy(parent) else np.inf)


def _flagged(parent: Candidate, least: float) -> Iterator[Structure]:
    """If a run is so surprising, take the worst explained for outliers: one, two, four and so on."""
    structure = parent.structure
    results = structure.sound.y[parent.suspects].tolist()
    room = 2 * len(structure.runs.y) // RUNS_PER_OUTLIER - len(structure.outliers)
    for doublings in range(max(room, 0).bit_length() if parent.surprises.max() > least else 0):
        flagged = replace(structure, outliers=(*structure.outliers, *results[: 2**doublings]))
        # A model that had to hold them has short lengths or much noise, which the rest do not need.
        yield from (flagged, Structure(structure.runs, outliers=flagged.outliers))


def _or_without_outliers(structure: Structure) -> list[Structure]:
    """What were taken for outliers may be the tail of skewed noise, or lie where the noise is largest."""
    return [structure, replace(structure, outliers=())][: 1 + bool(structure.outliers)]


def transform(parent: Candidate) -> Iterator[Structure]:
    structure = parent.structure.loosened()
    forms = (BoxCox(power, sign * margin) for power in _POWERS for margin in _MARGINS for sign in (1, -1))
    starts = (replace(structure, box_cox=form) for form in forms if form != structure.box_cox)
    return (each for start in starts for each in _or_without_outliers(start))


def drop(parent: Candidate) -> Iterator[Structure]:
    """Take back one addition."""
    structure = parent.structure.loosened(0, QUIET)
    for part in structure.parts:
        if part.kind == "stretch":
            yield structure.edited([part], Part("scale", {"log_rate": part["log_rate"]}))
        elif part.kind != "scale":
            yield structure.edited([part])
    if structure.box_cox:
        yield replace(structure, box_cox=None)
    if "noise_shape" in structure.noise:
        yield replace(
            structure, noise={name: value for name, value in structure.noise.items() if name != "noise_shape"}
        )
    for result in structure.outliers:
        yield replace(structure, outliers=tuple(other for other in structure.outliers if other != result))


def _other_profile(structure: Structure, towards: int) -> Iterator[Structure]:
    """A smoother profile explains the same runs with shorter lengths, so several are tried."""
    profiles = list(PROFILES)
    at = profiles.index(structure.profile) + towards
    if 0 <= at < len(profiles):
        # A rough profile fits a smooth response with very long lengths, which must come back to the cube's.
        far = max(0.0, -structure.base["log_rate"].max() - ZOOM) if towards > 0 else 0.0
        for by in (0, ZOOM / 2, ZOOM, 2 * ZOOM):
            zoomed = replace(structure.zoomed(far + by * towards), profile=profiles[at])
            yield from (zoomed.loosened(0, least) for least in (NOISE_START, QUIET))


def smoother(parent: Candidate) -> Iterator[Structure]:
    structure = parent.structure
    if structure.profile != "gaussian":
        return _other_profile(structure, 1)
    # There is none smoother. But it takes for noise what shorter lengths would explain, and stays so.
    quieter = (structure.with_nugget(structure.log_nugget + by) for by in (NOISY, NOISE_START))
    return (quiet.zoomed(by) for quiet in quieter for by in (ZOOM / 2, ZOOM))


def rougher(parent: Candidate) -> Iterator[Structure]:
    return _other_profile(parent.structure, -1)


GROWING = (add_step, add_contour, add_kink, bend)
"""The moves that add terms to a surface."""
MOVES: tuple[Move, ...] = (
    *GROWING,
    *(add_step, bend, refold, prune, cut, soften, add_bump, add_additive, add_layer, add_stretch, add_ramp),
    *(vary_noise, flag_outliers, transform, drop, rougher, smoother),
)
"""The two whose starts differ most from one try to the next stand twice."""
