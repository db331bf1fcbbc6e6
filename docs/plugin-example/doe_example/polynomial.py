from itertools import combinations_with_replacement
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from doe_engine.plugin import TARGET, Findings, SurrogatePlugin


class Polynomial(SurrogatePlugin):
    """Bayesian regression on a polynomial of the inputs."""

    name: ClassVar[str] = "polynomial"
    degree: PositiveInt = 3
    """The highest power."""

    def learn(self, data, start, rng):
        def loss(ridge):
            residuals, _ = self.fit(data, {"ridge": ridge}).leave_one_out()
            return residuals @ residuals

        return {"ridge": min((10.0**power for power in range(-6, 1)), key=loss)}

    def fit(self, data, parameters):
        return Regression(*data[TARGET], self.degree, parameters["ridge"])


class Regression:
    """The posterior. With F the terms at the runs, the weights have covariance noise · (F′F + ridge)⁻¹."""

    def __init__(self, X, y, degree, ridge):
        self.degree, self.centre = degree, y.mean()
        F = self.terms(X)
        self.root = np.linalg.inv(np.linalg.cholesky(F.T @ F + ridge * np.eye(F.shape[1]))).T
        self.weights = self.root @ self.root.T @ F.T @ (y - self.centre)
        self.residuals = y - self.centre - F @ self.weights
        self.leverage = np.sum((F @ self.root) ** 2, axis=1)
        self.noise = max(np.mean(self.residuals * (y - self.centre)), 1e-30)

    def terms(self, X):
        factors = np.column_stack([np.ones(len(X)), 2 * X - 1])
        products = list(combinations_with_replacement(range(factors.shape[1]), self.degree))
        return factors[:, products].prod(axis=2)

    def at(self, X, source=TARGET):
        F = self.terms(X)
        return Belief(self.centre + F @ self.weights, F @ self.root * np.sqrt(self.noise), self.noise)

    def leave_one_out(self):
        return self.residuals / (1 - self.leverage), self.noise / (1 - self.leverage)

    def findings(self):
        return Findings(f"A polynomial of degree {self.degree}.")


class Belief:
    """The output at m points: mean + factor · ξ, for a standard normal ξ that all beliefs share."""

    def __init__(self, mean, factor, noise):
        self.mean, self.factor = mean, factor
        self.variance = np.sum(factor**2, axis=1)
        self.noise = np.full(len(mean), noise)

    def covariance(self, other):
        return self.factor @ other.factor.T
