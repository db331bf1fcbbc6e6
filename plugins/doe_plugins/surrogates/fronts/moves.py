"""The changes that the search tries on a fitted structure. Each move yields starts, of which one is kept."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from doe_engine.gp.planes import plane_guesses, slopes
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.warps import SHAPE, Surface
from doe_engine.plugin import Array
from doe_plugins.surrogates.fronts.candidate import Candidate
from doe_plugins.surrogates.fronts.mending import parting
from doe_plugins.surrogates.fronts.sides import plane, separate
from doe_plugins.surrogates.fronts.structure import FRONTS, Part, Structure

MOST_FRONTS = 3
MOST_BUMPS = 3
_ADDITIVE_INPUTS = 12
_FEW_INPUTS = 6
_SOME_NOISE = -28.0


Move = Callable[[Candidate], Iterator[Structure]]


def _front(
    kind: str, surface: Surface, coefficients: Array, size: float, width: float, tail: float = 1
) -> Part:
    return Part(kind, np.concatenate([np.log([size, 1 / width, tail]), coefficients]), surface)


def _smooth_bases(parent: Candidate) -> list[Structure]:
    """Where a new front starts from: the parent smoothed a little, and smoothed wholly."""
    structure, base = parent.loosened(0.7, -7.0), parent.structure.base
    theta = np.where(np.arange(len(base.theta)) < structure.dim, np.minimum(base.theta - 0.5, 0.0), 0.0)
    return [structure, structure.edited([structure.base], replace(base, theta=theta))]


def add_step(parent: Candidate) -> Iterator[Structure]:
    structure, rng = parent.structure, parent.rng
    if len(fronts := structure.of(*FRONTS)) >= MOST_FRONTS:
        return
    # A plane that is free in many inputs can part any runs, so it starts from those that stand out.
    bases, least = _smooth_bases(parent), rng.uniform(0.1, 0.3) * (structure.dim > _FEW_INPUTS)
    # Most often the new front lies elsewhere, and other parts have stood in for it. Else it refines one.
    elsewhere = bool(fronts) and rng.random() < 0.7
    if elsewhere:
        bases[1] = bases[1].edited(structure.of("bump", "additive"))
    known = [partial(_blurred_level, part) for part in fronts if elsewhere]
    for at, (anchor, normal) in enumerate(plane_guesses(parent.mean, parent.X, parent.y, rng, known)):
        for base, width in zip(bases, (0.04, 0.12) if at % 4 < 2 else (0.12, 0.04), strict=True):
            yield base.edited([], _front("step", *plane(anchor, normal, least), 0.8, width))


def _blurred_level(part: Part, X: Array) -> Array:
    return part.level(X) / max(float(np.exp(-part.theta[1])), 0.02)


def add_contour(parent: Candidate) -> Iterator[Structure]:
    """A front, perhaps curved or closed, between the high results and the low ones."""
    X, y, rng = parent.X, parent.y, parent.rng
    if len(parent.structure.of(*FRONTS)) >= MOST_FRONTS:
        return
    base, ordered = _smooth_bases(parent)[1], np.sort(y)
    gap = 1 + np.argmax(np.diff(ordered)[1:-1] * rng.uniform(0.5, 1, len(y) - 3))
    for threshold in (ordered[gap], ordered[0] + np.ptp(y) * rng.uniform(0.25, 0.75)):
        for degree in (1, 2, 3) if len(y) > 15 * X.shape[1] else (1, 2):
            if found := separate(X, np.where(y > threshold, 1.0, -1.0), parent.terms(degree), 1e-2):
                for width in (0.02, 0.08):
                    yield base.edited([], _front("step", *found, 0.8, width))


def add_kink(parent: Candidate) -> Iterator[Structure]:
    """Across a kink the gradient changes along its normal, and the runs near it are the worst explained."""
    if len(parent.structure.of(*FRONTS)) >= MOST_FRONTS:
        return
    X, base = parent.X[-96:], parent.loosened(0.7, -8.0)
    gradients = slopes(parent.mean, X)
    gradients -= gradients.mean(axis=0)
    leading = np.linalg.eigh(gradients.T @ gradients)[1][:, -1]
    anchors = parent.X[parent.suspects[:6]]
    across = slopes(parent.mean, anchors + 0.1 * leading) - slopes(parent.mean, anchors - 0.1 * leading)
    for anchor, change in zip(anchors, across, strict=True):
        for normal in (leading, change + 1e-12 * leading, parent.rng.standard_normal(len(leading))):
            yield base.edited([], _front("kink", *plane(anchor, normal), 1.0, 0.03))
    if found := separate(X, np.where(gradients @ leading > 0, 1.0, -1.0), parent.terms(2), 1e-1):
        yield base.edited([], _front("kink", *found, 1.0, 0.03))


def _grown(parent: Candidate, forms: list[tuple[int, bool]]) -> Iterator[Structure]:
    """Give a front the terms of one of these forms: a degree, and whether it is a graph over its pivot."""
    for part in parent.pick(*FRONTS):
        assert part.surface
        pivot = part.surface.pivot
        have = {*part.surface.terms, (pivot,)}
        for form in parent.rng.permutation(len(forms)):
            degree, graph = forms[form]
            terms = parent.terms(degree, pivot if graph else None)
            new = [term for term in terms if term not in have]
            if new:
                yield parent.structure.edited([part], part.with_terms(sorted(have.union(new))))
                return


def bend(parent: Candidate) -> Iterator[Structure]:
    return _grown(parent, [(2, True), (2, False)])


def ripple(parent: Candidate) -> Iterator[Structure]:
    return _grown(parent, [(3, True), (3, True), (3, False), (4, True), (5, True)])


def refold(parent: Candidate) -> Iterator[Structure]:
    """Try a step as a kink, or a kink as a step."""
    for part in parent.pick(*FRONTS):
        assert part.surface
        kind = "kink" if part.kind == "step" else "step"
        yield parent.loosened(0.3, -9.0).edited(
            [part], _front(kind, part.surface, part.theta[SHAPE:], 0.8, 0.03)
        )


def prune(parent: Candidate) -> Iterator[Structure]:
    """Drop the terms of the fronts that the data do not tell from zero, the least certain first."""
    structure = parent.structure
    theta, spread = structure.theta / structure.process.prior.spread, structure.process.prior.spread
    covariance = np.linalg.inv(parent.optimum.precision)
    rows = [
        row
        for part, at in zip(structure.parts, structure.spans, strict=True)
        if part.surface
        for row in range(at.start + SHAPE + 1, at.stop)
    ]
    dropped: list[int] = []
    while (
        rows
        and theta[row := min(rows, key=lambda r: theta[r] ** 2 / covariance[r, r])] ** 2
        < 4 * covariance[row, row]
    ):
        # The others take the values that they would have, were this one known to be zero.
        gain = covariance[:, row] / covariance[row, row]
        theta, covariance = theta - gain * theta[row], covariance - np.outer(gain, covariance[row])
        rows.remove(row)
        dropped.append(row)
    if dropped:
        moved, parts = structure.at(theta * spread), []
        for part, at in zip(moved.parts, moved.spans, strict=True):
            terms = enumerate(part.surface.terms if part.surface else (), at.start + SHAPE + 1)
            parts.append(
                part.with_terms([t for row, t in terms if row not in dropped]) if part.surface else part
            )
        yield replace(moved, parts=tuple(parts))


def cut(parent: Candidate) -> Iterator[Structure]:
    """Make a step a true jump, perhaps with a badly explained run on its other side.

    The likelihood of a jump is flat in its place until a run changes side, so no descent finds these.
    """
    for part in parent.pick("step"):
        assert part.surface
        level = part.level(parent.X)
        near = np.abs(level) <= np.quantile(np.abs(level), 0.5)
        nearest = int(np.abs(level).argmin())
        suspects = [row for row in parent.suspects if near[row] and row != nearest][:2]
        for flipped in ([], [nearest], suspects[:1], suspects[1:], suspects):
            sides = np.where(level > 0, 1.0, -1.0)
            sides[flipped] *= -1
            forms = map(parent.terms, range(1, min(part.surface.degree + 1, 4) + 1))
            if jump := parting(part, parent.X, sides, forms):
                yield parent.structure.edited([part], jump)


def soften(parent: Candidate) -> Iterator[Structure]:
    """Widen a front and allow noise, so that a fit can leave the optimum that it is caught in."""
    structure = replace(parent.loosened(parent.rng.uniform(-0.5, 1)), noise=parent.rng.uniform(-14, -5))
    for part in parent.pick(*FRONTS):
        theta = part.theta.copy()
        theta[:SHAPE] = 0, min(theta[1] - parent.rng.uniform(0, 1.5), 4.5), 0
        structure = structure.edited([part], replace(part, theta=theta))
    yield structure


def add_bump(parent: Candidate) -> Iterator[Structure]:
    """A local process around a badly explained run. A single wild result is the narrowest such bump."""
    structure, X, y = parent.structure, parent.X, parent.y
    if len(structure.of("bump")) >= MOST_BUMPS:
        return
    departures = np.abs(y - np.median(y))
    contrast = np.log(
        (departures.max() + 1e-300) / (np.median(departures) + 1e-9 * departures.max() + 1e-300)
    )
    for row in {int(parent.suspects[0]), int(departures.argmax())}:
        for base in _smooth_bases(parent):
            for radius, size in ((0.2, 0.5), (0.1, 0.0), (0.1, contrast), (0.01, contrast)):
                rates = np.full(structure.dim, -np.log(radius * np.sqrt(structure.dim / 2)))
                yield base.edited(
                    [], Part("bump", np.concatenate([[size, 2.0 + size / 4], X[row], rates, rates - 0.3]))
                )


def add_additive(parent: Candidate) -> Iterator[Structure]:
    dim = parent.structure.dim
    if not parent.structure.of("additive") and 1 < dim <= _ADDITIVE_INPUTS:
        rates = np.clip(parent.structure.base.theta[:dim], 0.5, 3)
        for by, size in ((0.3, -2.0), (1.0, -1.0)):
            yield parent.loosened(by).edited([], Part("additive", np.append(rates, np.full(dim, size))))


def add_layer(parent: Candidate) -> Iterator[Structure]:
    """A second stationary process, for a response with two scales or a trend that ignores the fronts."""
    if not parent.structure.of("layer"):
        rates = parent.structure.base.theta[: parent.structure.dim]
        for by, size, finer in ((0.7, -1.0, 0.0), (0.5, -3.0, 1.0)):
            yield parent.loosened(by).edited([], Part("layer", np.append(size, rates + finer)))


def add_stretch(parent: Candidate) -> Iterator[Structure]:
    structure, base = parent.structure, parent.structure.base
    if base.kind == "scale":
        yield structure.edited([base], Part("stretch", np.append(base.theta, np.zeros(structure.dim))))


def add_ramp(parent: Candidate) -> Iterator[Structure]:
    if not parent.structure.of("ramp"):
        yield parent.structure.edited([], Part("ramp", np.zeros(parent.structure.dim)))


def drop(parent: Candidate) -> Iterator[Structure]:
    structure = parent.structure.with_noise(-14.0)
    for part in structure.parts:
        if part.kind == "stretch":
            yield structure.edited([part], Part("scale", part.theta[: structure.dim]))
        elif part.kind != "scale":
            yield structure.edited([part])


def _other_profile(parent: Candidate, towards: int) -> Iterator[Structure]:
    """A smoother profile explains the same runs with shorter lengths, so several are tried."""
    profiles = list(PROFILES)
    if 0 <= (at := profiles.index(parent.structure.profile) + towards) < len(profiles):
        # A rough profile fits a smooth response with very long lengths, which must come back to the cube's.
        far = max(0.0, -parent.structure.base.theta[: parent.structure.dim].max()) if towards > 0 else 0.0
        for by in (0.0, 0.7, 1.4) if far < 1 else (far / 2, far - 0.5, far + 0.5):
            for noise in (-20.0, -11.0):
                yield replace(parent.structure.zoomed(by * towards), profile=profiles[at]).with_noise(noise)


def smoother(parent: Candidate) -> Iterator[Structure]:
    if parent.structure.profile != "gaussian":
        yield from _other_profile(parent, 1)
    elif (noise := parent.structure.noise) > _SOME_NOISE:
        # There is none smoother. But it takes for noise what shorter lengths would explain, and stays so.
        for by, quieter in ((0.25, 4), (0.5, 4), (0.5, 9), (0.9, 9)):
            yield replace(parent.structure.zoomed(by), noise=noise - quieter)


def rougher(parent: Candidate) -> Iterator[Structure]:
    return _other_profile(parent, -1)


MOVES: dict[Move, float] = {
    add_step: 3,
    add_contour: 1.5,
    add_kink: 1,
    add_bump: 1.5,
    bend: 2,
    ripple: 1,
    refold: 0.7,
    prune: 2,
    cut: 1,
    soften: 1,
    add_additive: 1,
    add_layer: 1,
    add_stretch: 1,
    add_ramp: 1,
    drop: 2,
    rougher: 0.7,
    smoother: 2,
}
"""With how often each is tried."""

GROWING = (add_step, add_contour, add_kink, bend, ripple)
"""The moves that add terms to a surface."""

OPENINGS = (
    (smoother, add_stretch, add_ramp, add_additive, add_bump, add_layer),
    (add_step, bend, add_layer, cut, add_bump, ripple),
    (add_contour, add_kink, bend, ripple, refold, cut),
)
"""Ways to begin from a plain structure. Each is followed on its own, as the first part decides much."""
