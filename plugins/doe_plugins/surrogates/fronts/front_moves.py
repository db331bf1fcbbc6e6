"""The moves that add, bend and prune fronts. Each yields starts, of which the search fits the best."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from doe_engine.gp.planes import plane_guesses, slopes
from doe_engine.gp.stationary import NOISY, QUIET, ZOOM
from doe_engine.gp.warps import Surface
from doe_engine.plugin import Array, Field
from doe_plugins.surrogates.fronts.candidate import HIGHEST_DEGREE, Candidate
from doe_plugins.surrogates.fronts.parts import FRONTS, Part
from doe_plugins.surrogates.fronts.relocation import parting
from doe_plugins.surrogates.fronts.sides import plane, separate
from doe_plugins.surrogates.fronts.structure import Structure

MOST_OF_A_KIND = 3
"""Of fronts, and of bumps. Runs that could place more would be too many to search on."""
WIDTHS = (0.03, 0.1)
"""That a new part starts with: about the least that few runs resolve, and one that a descent can move."""
_FEW_INPUTS = 3  # The fewest that a new plane tilts along.
_ANCHORS = 6  # The worst explained runs, through which a new kink is tried.
_SIGNIFICANT = 2.0  # Standard deviations from zero, short of which a surface's term is dropped.


def _front(kind: str, surface: Surface, coefficients: Array, width: float) -> Part:
    return Part(kind, {"log_sharpness": -np.log(width), "surface": coefficients}, surface)


def smooth_bases(parent: Candidate) -> list[Structure]:
    """Where a new part starts from: the parent smoothed a little, and with no length under the cube's."""
    structure = parent.structure.loosened(ZOOM)
    flat = Part(structure.base.kind, {"log_rate": np.minimum(structure.base["log_rate"], 0)})
    return [structure, structure.edited([structure.base], flat)]


def _has_room(parent: Candidate) -> bool:
    return len(parent.structure.of(*FRONTS)) < MOST_OF_A_KIND


def add_step(parent: Candidate) -> Iterator[Structure]:
    """A plane front, across the fitted gradients."""
    if not _has_room(parent):
        return
    structure, rng, bases = parent.structure, parent.rng, smooth_bases(parent)
    # A new front refines a known one, or it lies elsewhere and other parts have stood in for it.
    known = structure.of(*FRONTS) if rng.integers(2) else []
    if known:
        bases[1] = bases[1].edited(structure.of("bump", "additive"))
    # A plane that is free in many inputs can part any runs, so it starts from those that stand out.
    kept = _FEW_INPUTS + int(rng.integers(max(_FEW_INPUTS, structure.dim // 2) + 1))
    for anchor, normal in plane_guesses(parent.mean, parent.X, parent.y, rng, list(map(_in_widths, known))):
        for base, width in zip(bases, rng.permutation(WIDTHS), strict=True):
            yield base.edited([], _front("step", *plane(anchor, normal, kept), width))


def _in_widths(part: Part) -> Field:
    """A fitted mean blurs a thinner front to the spacing of the runs."""
    return lambda X: part.level(X) / max(part.width, WIDTHS[0])


def add_contour(parent: Candidate) -> Iterator[Structure]:
    """A front, perhaps curved or closed, between the high results and the low ones."""
    if not _has_room(parent):
        return
    X, y, rng = parent.X, parent.y, parent.rng
    base, ordered = smooth_bases(parent)[1], np.sort(y)
    widest_gap = 1 + np.argmax(np.diff(ordered)[1:-1])
    for threshold in (ordered[widest_gap], rng.triangular(y.min(), (y.min() + y.max()) / 2, y.max())):
        for degree in (1, 2):
            if found := separate(X, np.where(y > threshold, 1.0, -1.0), parent.terms(degree)):
                yield from (base.edited([], _front("step", *found, width)) for width in WIDTHS)


def add_kink(parent: Candidate) -> Iterator[Structure]:
    """Across a kink the gradient changes along its normal, and the runs near it are the worst explained."""
    if not _has_room(parent):
        return
    base, gradients = parent.structure.loosened(ZOOM), parent.gradients - parent.gradients.mean(axis=0)
    leading = np.linalg.eigh(gradients.T @ gradients)[1][:, -1]
    anchors, offset = parent.X[parent.suspects[:_ANCHORS]], WIDTHS[1] * leading
    changes = slopes(parent.mean, anchors + offset) - slopes(parent.mean, anchors - offset)
    for anchor, change in zip(anchors, changes, strict=True):
        for normal in (
            leading,
            change if change.any() else leading,
            parent.rng.standard_normal(len(leading)),
        ):
            yield base.edited([], _front("kink", *plane(anchor, normal), WIDTHS[0]))
    if found := separate(parent.X, np.where(gradients @ leading > 0, 1.0, -1.0), parent.terms(2)):
        yield base.edited([], _front("kink", *found, WIDTHS[0]))


def bend(parent: Candidate) -> Iterator[Structure]:
    """Give a front more terms: up to one or two degrees more, and perhaps only as a graph over its pivot."""
    for part in parent.pick(*FRONTS):
        assert part.surface
        pivot, rng = part.surface.pivot, parent.rng
        have, highest = {*part.surface.terms, (pivot,)}, min(part.surface.degree + 2, HIGHEST_DEGREE)
        forms = [(degree, straight) for degree in range(2, highest + 1) for straight in (pivot, None)]
        grown = [terms for form in forms if (terms := have.union(parent.terms(*form))) != have]
        if grown:  # The fewer its terms, the more often a form is tried.
            terms = grown[min(rng.geometric(1 / 2), len(grown)) - 1]
            yield parent.structure.edited([part], part.with_terms(sorted(terms)))


def refold(parent: Candidate) -> Iterator[Structure]:
    """Try a step as a kink, or a kink as a step."""
    for part in parent.pick(*FRONTS):
        assert part.surface
        other = _front("kink" if part.kind == "step" else "step", part.surface, part["surface"], WIDTHS[0])
        yield parent.structure.loosened().edited([part], other)


def prune(parent: Candidate) -> Iterator[Structure]:
    """Drop the terms of the fronts that the data do not tell from zero, the least certain first."""
    structure, prior = parent.structure, parent.structure.process.prior
    theta, covariance = structure.theta / prior.spread, np.linalg.inv(parent.optimum.precision)
    terms = {
        row: (number, term)
        for number, part in enumerate(structure.parts)
        if part.surface
        for row, term in zip(range(structure.span(part).stop)[::-1], part.surface.terms[::-1], strict=False)
    }
    count = len(terms)
    while terms:
        row = min(terms, key=lambda row: theta[row] ** 2 / covariance[row, row])
        if not theta[row] ** 2 < _SIGNIFICANT**2 * covariance[row, row]:
            break
        # The others take the values that they would have, were this one known to be zero.
        gain = covariance[:, row] / covariance[row, row]
        theta, covariance = theta - gain * theta[row], covariance - np.outer(gain, covariance[row])
        del terms[row]
    if len(terms) < count:
        parts = (
            part.with_terms(sorted(term for owner, term in terms.values() if owner == number))
            if part.surface
            else part
            for number, part in enumerate(structure.at(theta * prior.spread).parts)
        )
        yield replace(structure.at(theta * prior.spread), parts=tuple(parts))


def cut(parent: Candidate) -> Iterator[Structure]:
    """Make a step a true jump, perhaps with a badly explained run on its other side.

    The likelihood of a jump is flat in its place until a run changes side, so no descent finds these.
    """
    for part in parent.pick("step"):
        assert part.surface
        level = part.level(parent.X)
        near, nearest = np.abs(level) <= np.median(np.abs(level)), int(np.abs(level).argmin())
        suspects = [row for row in parent.suspects if near[row] and row != nearest][:2]
        for flipped in ([], [nearest], suspects[:1], suspects[1:], suspects):
            sides = np.where(level > 0, 1.0, -1.0)
            sides[flipped] *= -1
            forms = map(parent.terms, range(1, min(part.surface.degree + 2, HIGHEST_DEGREE)))
            if jump := parting(part, parent.X, sides, forms):
                yield parent.structure.edited([part], jump)


def soften(parent: Candidate) -> Iterator[Structure]:
    """Widen a front and allow noise, so that a fit can leave the optimum that it is caught in."""
    rng = parent.rng
    structure = parent.structure.zoomed(rng.uniform(-ZOOM, ZOOM)).with_nugget(rng.uniform(QUIET, NOISY))
    for part in structure.of(*FRONTS):
        assert part.surface
        if rng.integers(2):
            width = max(part.width * np.exp(rng.uniform(0, ZOOM)), WIDTHS[0] / 2)
            structure = structure.edited([part], _front(part.kind, part.surface, part["surface"], width))
    yield structure
