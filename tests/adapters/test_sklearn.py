import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from doe_engine import DoeError
from doe_engine.adapters.sklearn import SurrogateRegressor


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_the_checks_of_scikit_learn():
    check_estimator(SurrogateRegressor("stationary"))


def test_features_of_any_scale_give_accurate_predictions_within_their_intervals():
    shares = np.random.default_rng(0).random((240, 3))
    X, y = shares * [1e10, 1e-7, 0] + [2e11, 0, 5], 1e6 + np.sin(5 * shares[:, 0]) * shares[:, 1]
    regressor = SurrogateRegressor({"name": "stationary", "kernel": "matern52"}).fit(X[:40], y[:40])
    mean, std = regressor.predict(X[40:], return_std=True)
    assert regressor.score(X[40:], y[40:]) > 0.99
    assert np.mean(abs(mean - y[40:]) < 1.96 * std) > 0.85


def test_an_unknown_surrogate_lists_the_known_ones():
    with pytest.raises(DoeError, match="stationary"):
        SurrogateRegressor("forest").fit([[0], [1]], [0, 1])
