"""A small network with two hidden tanh layers, fitted by the method of Levenberg and Marquardt."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, blas, cho_factor, cho_solve

from doe_engine.gp.arrays import Array

_FIRST_DAMPING = 1e-2  # Beside a loss that starts at one.
_MOST_DAMPING = 1e3  # No step that is damped more could gain anything.
_DAMPING_FACTOR = 3.0


@dataclass(frozen=True)
class Network:
    layers: list[Array]
    """Each of shape (inputs + 1, outputs), with the biases in the last row."""

    def __call__(self, U: Any) -> Any:
        """From (m, q) to (m, 1)."""
        return self.activations(U)[-1]

    def activations(self, U: Any) -> list[Any]:
        """What each layer is given, and last the result."""
        found = [U]
        for layer in self.layers:
            linear = found[-1] @ layer[:-1] + layer[-1]
            found.append(linear if layer is self.layers[-1] else np.tanh(linear))
        return found

    def jacobian(self, activations: list[Array], scales: Array) -> Array:
        """Each row times its scale, of shape (m, weights). Single precision halves the time of a step."""
        slope, blocks = scales[:, None], []
        for layer, given in zip(self.layers[::-1], activations[-2::-1], strict=True):
            extended = np.column_stack([given, np.ones(len(given))]).astype(np.float32)
            blocks.append((extended[:, :, None] * slope[:, None].astype(np.float32)).reshape(len(given), -1))
            slope = (slope @ layer[:-1].T) * (1 - given**2)
        return np.hstack(blocks[::-1])

    def moved(self, step: Array) -> Network:
        parts = np.split(step, np.cumsum([layer.size for layer in self.layers])[:-1])
        return Network(
            [layer + part.reshape(layer.shape) for layer, part in zip(self.layers, parts, strict=True)]
        )


def fit_network(
    U: Array, y: Array, weights: Array, units: int, steps: int, enough: float, rng: np.random.Generator
) -> Network:
    """For columns U (n, q) and results y (n,) of unit size. It stops once its weighted error is `enough`."""
    sizes = pairwise([U.shape[1], units, units, 1])
    network = Network([rng.normal(size=(a + 1, b)) / np.sqrt(a + 1) for a, b in sizes])
    network.layers[-1][:] /= units  # A start near zero is closer to any response than a random one.
    scales, damping = np.sqrt(weights), _FIRST_DAMPING
    activations = network.activations(U)
    misses = scales * (y - activations[-1][:, 0])
    for _ in range(steps):
        if np.linalg.norm(misses) < enough:
            break
        J = network.jacobian(activations, scales)
        curvature, descent = blas.ssyrk(1.0, J.T).astype(np.float64), misses.astype(np.float32) @ J
        while damping < _MOST_DAMPING:
            try:
                factor = cho_factor(curvature + damping * np.eye(len(descent)), check_finite=False)
            except LinAlgError:
                damping *= _DAMPING_FACTOR
                continue
            trial = network.moved(cho_solve(factor, descent))
            tried = trial.activations(U)
            left = scales * (y - tried[-1][:, 0])
            if left @ left < misses @ misses:
                network, activations, misses, damping = trial, tried, left, damping / _DAMPING_FACTOR
                break
            damping *= _DAMPING_FACTOR
        else:
            break
    return network
