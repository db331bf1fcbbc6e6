"""The principal components of the runs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from doe_engine.plugin import Array

MOST_COMPONENTS = 256
"""What further ones hold counts as noise. Time then grows with runs times values, and no faster."""
_NEGLIGIBLE = 1e-7  # Of the largest singular value. Its square is lost to rounding in a Gram matrix.


class Basis(NamedTuple):
    """Y ≈ centre + scores @ vectors, from the largest component to the smallest."""

    centre: Array
    """Shape (v,)."""
    scores: Array
    """Shape (n, r)."""
    vectors: Array
    """Orthonormal rows, (r, v)."""
    dropped: Array
    """The mean square that the components leave of each entry, (v,)."""


def principal_components(Y: Array) -> Basis:
    """Of Y (n, v). Each score's long tail points up, so that it keeps its sign as runs are added."""
    centre = Y.mean(axis=0)
    varying = Y - centre
    frame, reduced = None, varying
    if len(Y) > MOST_COMPONENTS:
        # A randomised range finder with one power iteration (Halko, Martinsson and Tropp 2011).
        probes = np.random.default_rng(0).standard_normal((MOST_COMPONENTS, len(Y)))
        frame = np.linalg.qr(varying @ (probes @ varying).T)[0]
        reduced = frame.T @ varying
    squares, left = (each[..., ::-1] for each in np.linalg.eigh(reduced @ reduced.T))
    rounding = np.finfo(float).eps ** 2 * len(Y) ** 3 * (centre @ centre)
    kept = squares > max(_NEGLIGIBLE**2 * squares[0], rounding)
    left, sizes = left[:, kept], np.sqrt(squares[kept])
    scores = (left if frame is None else frame @ left) * sizes
    signs = np.where((scores**3).sum(axis=0) < 0, -1, 1)
    vectors, dropped = (left * signs / sizes).T @ reduced, np.zeros(len(centre))
    if kept.sum() == MOST_COMPONENTS:
        left_over = np.einsum("nv,nv->v", varying, varying) - np.einsum("rv,rv->v", reduced, reduced)
        dropped = left_over.clip(min=0) / len(Y)
    return Basis(centre, scores * signs, vectors, dropped)
