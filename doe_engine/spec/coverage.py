"""Which parts of a space no run has reached. A model may be sure there, with nothing to go by."""

from __future__ import annotations

import keyword
from typing import TYPE_CHECKING

import numpy as np

from doe_engine.grades import percent
from doe_engine.spec.clauses import conjuncts, parse_clause
from doe_engine.spec.columns import Array, Column
from doe_engine.spec.expressions import Scope
from doe_engine.spec.inputs import Choices
from doe_engine.spec.region import regions

if TYPE_CHECKING:
    from doe_engine.spec.space import Space

_PROBES = 256
_MARGIN = (
    1 / 4
)  # Of their range, by which runs reach beyond it: three levels at cell centres reach the bounds.
_LEAST_REACH = 0.02  # Of the cube's edge, so that rounded runs still reach the plane of their mixture.
_LEAST_GAP = 0.02  # Of the domain. Less is a corner or a tail, which the model's own variance accounts for.
_BY_CHANCE = 0.01  # A gap counts if runs that were drawn at random would leave it less often than this.
_RUNS_PER_AXIS = 10  # Fewer runs for each column are thin along some direction by chance.
_MOST_NAMED = 3


def examples(space: Space) -> Array:
    """Allowed points among which every allowed option of every choice occurs."""
    options = _options(space)
    if not options:
        return np.empty((0, space.dim))
    rng = np.random.default_rng(0)
    X = space.sample(rng.random((_PROBES, len(space.varying))), rng) if space.finite is None else space.finite
    found = []
    for column, (name, option) in options.items():
        if (chosen := X[:, column] == 1).any():
            found.append(X[chosen.argmax()])
        elif space.finite is None:
            found += list(_with_option(space, X[:1], name, option))
    return np.reshape(found, (-1, space.dim))


def unrun_choices(space: Space, X: Array, runs: Array) -> Column:
    """Where these points have an option that no run has. Shape (m, dim)."""
    return np.asarray(
        (X == 1) & np.isin(np.arange(space.dim), list(_options(space))) & ~(runs == 1).any(axis=0)
    )


def gap(space: Space, examples: Array, runs: Array, X: Array, weights: Array) -> tuple[float, str]:
    """The share of the sample X that has an unrun choice or lies well beyond the runs, and that in words.

    The runs' range is taken along each column and, where they are many, along their principal axes.
    """
    options = _options(space)
    numeric = [column for column in range(space.dim) if column not in options]
    axes = np.eye(space.dim)[numeric]
    if len(runs) >= _RUNS_PER_AXIS * len(numeric) and len(numeric) > 1:
        axes = np.vstack([axes, np.linalg.eigh(np.cov(runs[:, numeric].T))[1].T @ axes])
    along, count = runs @ axes.T, len(runs)
    reach = np.ptp(along, axis=0) * (1 / 2 + _MARGIN) + _LEAST_REACH
    beyond = abs(X @ axes.T - (along.min(axis=0) + along.max(axis=0)) / 2) > reach
    # n random runs all lie within some stretch of probability c with a chance of at most n c^(n - 1).
    shares = (weights @ beyond).clip(max=1)
    real = (shares > _LEAST_GAP) & (len(axes) * count * (1 - shares) ** (count - 1) < _BY_CHANCE)
    outside = beyond[:, real].any(axis=1)
    share = float(weights @ (outside | unrun_choices(space, X, runs).any(axis=1)))

    sentences = []
    missed = unrun_choices(space, examples, runs).sum(axis=0)
    if unrun := [option for column, option in options.items() if missed[column]]:
        sentences.append(f"No run has {_some([f'{name} = {option!r}' for name, option in unrun], 'or')}.")
        # However little room the constraints leave to an option, it counts as much as any other.
        share = max(share, *(1 / space.inputs[name].count for name, _ in unrun))
    if real.any():
        narrow = {column for column, gapped in zip(numeric, real, strict=False) if gapped}
        names = [
            name for name, own in space.slices.items() if narrow.intersection(range(own.start, own.stop))
        ]
        where = f"in a part of the range of {_some(names, 'and')}" if names else "near a line or a plane"
        sentences.append(f"The runs lie {where}, and leave out {percent(weights @ outside)} of the space.")
    return share, " ".join(sentences)


def _options(space: Space) -> dict[int, tuple[str, object]]:
    """By column of the cube, the input and the option that it stands for."""
    return {
        space.slices[name].start + position: (name, option)
        for name, kind in space.inputs.items()
        if isinstance(kind, Choices)
        for position, option in enumerate(kind.choices)
    }


def _with_option(space: Space, point: Array, name: str, option: object) -> Array:
    """An allowed point (1, dim), changed to have this option; none if the constraints rule that out."""
    values, kind = space.unmasked(point), space.inputs[name]
    values[:, space.names.index(name)] = kind.values(name, np.array([option], dtype=object))
    wanted, needed = [], {name}
    if name.isidentifier() and not keyword.iskeyword(name):
        wanted.append(parse_clause(f"{name} == {option!r}", Scope(space.inputs), ()))
    for child in reversed(space.conditions):
        if child in needed:
            needed |= set(space.conditions[child].names)
            wanted += conjuncts(space.conditions[child])
    for region in regions(space, space.clauses + wanted):
        if set(region.clauses).intersection(wanted):
            if not len(found := region.found[0]):
                return point[:0]
            values[:, list(map(space.names.index, region.coordinates.names))] = found[0]
    X = space.encode(space.masked(values))
    return X[space.allows(X)]


def _some(words: list[str], joint: str) -> str:
    shown = words[:_MOST_NAMED] + [f"{len(words) - _MOST_NAMED} more"] * (len(words) > _MOST_NAMED)
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
