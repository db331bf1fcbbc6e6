"""A surrogate as a scikit-learn regressor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from doe_engine.errors import missing_extra
from doe_engine.gp.threads import one_thread
from doe_engine.plugin import derived
from doe_engine.plugin.hooks import Choice, SurrogatePlugin
from doe_engine.plugin.protocols import Array, Runs
from doe_engine.plugin.registry import Registry

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
except ImportError:
    raise missing_extra("scikit-learn", "sklearn") from None


class SurrogateRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Regression by any registered surrogate. The features need no scaling.

    Args:
        surrogate: A name, a dict with `name` and options, or a plugin.
        plugins: Plugin classes beside the installed ones.
        random_state: Seeds the search for the surrogate's parameters.

    Attributes:
        parameters_: What the surrogate learnt, as plain data.
        posterior_: The posterior over the unit cube that the training features span.
    """

    def __init__(
        self,
        surrogate: Choice | SurrogatePlugin = "auto",
        *,
        plugins: Iterable[object] = (),
        random_state: Any = 0,
    ) -> None:
        self.surrogate = surrogate
        self.plugins = plugins
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from X (n, features) and y (n,)."""
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        span = np.ptp(X, axis=0)
        self._low, self._span = X.min(axis=0), np.where(span > 0, span, 1.0)
        self._data = [Runs(self._in_cube(X), y.astype(np.float64))]
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        with one_thread():
            self.parameters_ = self._plugin().learn(self._data, None, rng)
        self._condition()
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The mean (m,), and with `return_std` also the standard deviation of a new result."""
        check_is_fitted(self, "posterior_")
        X = validate_data(self, X, dtype=np.float64, reset=False)
        with one_thread():
            if not return_std:
                return derived.means(self.posterior_, self._in_cube(X))
            mean, variance = derived.predict(self.posterior_, self._in_cube(X))
        return mean, np.sqrt(variance)

    def __getstate__(self) -> dict[str, Any]:
        # A posterior need not be picklable, and follows from the data and the parameters.
        return {key: value for key, value in super().__getstate__().items() if key != "posterior_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "parameters_" in state:
            self._condition()

    def _plugin(self) -> SurrogatePlugin:
        return Registry(self.plugins).surrogate(self.surrogate)

    def _condition(self) -> None:
        with one_thread():
            self.posterior_ = self._plugin().fit(self._data, self.parameters_)

    def _in_cube(self, X: Array) -> Array:
        cube: Array = (X - self._low) / self._span
        return cube
