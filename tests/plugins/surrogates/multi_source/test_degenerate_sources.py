import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doe_engine.plugin.derived import findings

SHAPES = [lambda X: np.full(len(X), 2.0), lambda X: X[:, 0], lambda X: 1e6 + np.sin(9 * X.sum(axis=1))]
SOURCE = st.tuples(st.sampled_from([1, 2, 3, 5, 12]), st.sampled_from(SHAPES))


@pytest.mark.parametrize(
    "choice",
    [("gated", {}), ("mixture", {}), ("mixture", {"literal": True}), ("cokriging", {"form": "refitted"})],
    ids=str,
)
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(sources=st.lists(SOURCE, min_size=2, max_size=3), dim=st.integers(1, 3), seed=st.integers(0, 99))
def test_tiny_flat_exact_and_repeated_data_give_a_valid_posterior(fit, choice, sources, dim, seed):
    rng, (name, options) = np.random.default_rng(seed), choice
    grids = [rng.integers(0, 4, (count, dim)) / 3 for count, _ in sources]
    posterior = fit(name, [(X, shape(X)) for X, (_, shape) in zip(grids, sources, strict=True)], **options)
    X = rng.random((5, dim))
    target = posterior.at(X)
    for source in range(len(sources)):
        belief = posterior.at(X, source)
        assert np.isfinite([belief.mean, belief.variance, target.covariance(belief).diagonal()]).all()
        assert (belief.variance >= 0).all() and (belief.noise > 0).all()
    residuals, variances = posterior.leave_one_out()
    assert np.isfinite([residuals, variances]).all() and (variances > 0).all()
    assert sum(findings(posterior).contributions) == pytest.approx(1)
