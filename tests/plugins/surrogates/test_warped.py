import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.integrate import quad

from doe_engine import Campaign, DoeError
from doe_engine.gp.kernels import Radial
from doe_engine.gp.process import Process
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.threads import one_thread
from doe_engine.plugin import Runs
from doe_plugins.surrogates.stationary import Stationary
from doe_plugins.surrogates.warped import DENSITIES, PlaneWarp, Warped

quick = settings(max_examples=40, derandomize=True, deadline=None)


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    with one_thread():
        yield


@st.composite
def warps(draw):
    """A warp, its θ, some points, and the plane's normal and the direction as unit vectors."""
    rng, dim = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(1, 4))
    density, kind = (
        draw(st.sampled_from(list(DENSITIES))),
        draw(st.sampled_from(["normal", "fixed", "estimated"])),
    )
    normal, along = rng.standard_normal((2, dim))
    along = normal if kind == "normal" else along
    warp = PlaneWarp(DENSITIES[density], tuple(along) if kind == "fixed" else kind, normal)
    shape = [rng.uniform(-0.3, 0.3), rng.uniform(-3, -1), rng.uniform(-2, 1)]
    theta = np.concatenate([rng.uniform(-1, 1, dim), normal, shape, along if kind == "estimated" else []])
    normal, along = normal / np.linalg.norm(normal), along / np.linalg.norm(along)
    assume(abs(normal @ along) > 0.01)
    return warp, theta, rng.random((12, dim)), density, normal, along


def differences(function, theta, step=1e-6):
    return np.stack([function(theta + h) - function(theta - h) for h in step * np.eye(len(theta))], -1) / (
        2 * step
    )


@quick
@given(warps())
def test_the_warp_is_the_projection_plus_the_integral_of_the_density(case):
    warp, theta, X, density, normal, along = case
    dim = len(normal)
    offset, (width, stretch) = theta[2 * dim], np.exp(theta[2 * dim + 1 : 2 * dim + 3])
    reach = width / abs(normal @ along)

    def g(t):
        return 1 + stretch / reach * (
            np.cosh(min(abs(t) / reach, 300)) ** -2 if density == "exponential" else abs(t) < reach
        )

    for x, u in zip(X[:3], warp(theta, X), strict=False):
        h = (normal @ (x - 0.5) - offset) / (normal @ along)
        length = quad(g, 0, h, points=[np.clip(h, -reach, reach)])[0]
        np.testing.assert_allclose(u / np.exp(theta[:dim]) + 0.5, x - h * along + length * along, atol=1e-7)


@quick
@given(warps())
def test_the_warp_only_stretches_along_its_direction(case):
    warp, theta, X, _, _, along = case
    steps = np.linspace(-2, 2, 401)
    moves = np.diff(warp(theta, X[0] + steps[:, None] * along) / np.exp(theta[: len(along)]), axis=0)
    np.testing.assert_allclose(moves, np.outer(moves @ along, along), atol=1e-12)
    assert (moves @ along >= np.diff(steps) - 1e-12).all()


@quick
@given(warps())
def test_warp_derivatives_agree_with_finite_differences(case):
    warp, theta, X, *_ = case
    U, entries = warp.derivatives(theta, X)
    jacobian = np.zeros((*U.shape, len(theta)))
    jacobian[:, warp.moved, warp.movers] = entries
    np.testing.assert_allclose(U, warp(theta, X))
    np.testing.assert_allclose(jacobian, differences(lambda t: warp(t, X), theta), rtol=1e-5, atol=1e-6)


@quick
@given(warps(), st.sampled_from(list(PROFILES)))
def test_likelihood_gradients_agree_with_finite_differences(case, profile):
    warp, theta, X, *_ = case
    objective = Process(Radial(PROFILES[profile], warp)).objective(X, np.tanh(9 * X[:, 0] - 4) + X[:, -1])
    theta = np.append(theta, -5)
    expected = differences(lambda t: objective(t)[0], theta)
    np.testing.assert_allclose(objective(theta)[1]()[0], expected, rtol=1e-4, atol=1e-5)


def front(X):
    return (1 + X[:, 1]) * np.tanh(20 * (0.8 * X[:, 0] + 0.6 * X[:, 1] - 0.65)) + np.sin(2 * X[:, -1])


def fitted(surrogate, X, start=None):
    data = [Runs(X, front(X))]
    return surrogate.fit(data, surrogate.learn(data, start, np.random.default_rng(0)))


def error(posterior, dim):
    X = np.random.default_rng(99).random((1000, dim))
    return np.std(posterior.at(X).mean - front(X))


@pytest.mark.parametrize("density", list(DENSITIES))
@pytest.mark.parametrize("direction", ["normal", "estimated", (1, 0)])
def test_every_variant_beats_the_stationary_model_on_a_front(density, direction):
    X = np.random.default_rng(1).random((70, 2))
    warped = fitted(Warped(density=density, direction=direction), X)
    assert error(warped, 2) < error(fitted(Stationary(), X), 2) / 2


@pytest.mark.parametrize(("dim", "count"), [(2, 60), (5, 100), (30, 140)])
def test_the_front_is_found_on_every_design(dim, count):
    for seed in range(2 if dim == 30 else 5):
        X = np.random.default_rng(seed).random((count, dim))
        assert error(fitted(Warped(), X), dim) < error(fitted(Stationary(), X), dim) / 3


def test_a_start_from_a_few_runs_does_not_hide_the_front_among_many():
    X = np.random.default_rng(2).random((300, 2))
    start = Warped().learn([Runs(X[:4], front(X[:4]))], None, np.random.default_rng(0))
    assert error(fitted(Warped(), X, start), 2) < 2 * error(fitted(Warped(), X), 2)


def test_the_front_is_told_in_the_users_units():
    campaign = Campaign(inputs={"load": (2e11, 3e11), "gap": (1e-7, 2e-7)}, surrogate="warped")
    X = np.random.default_rng(3).random((70, 2))
    campaign.add([2e11, 1e-7] + X * [1e11, 1e-7], 1e6 + front(X))
    (place,) = campaign.explain().fronts
    u, v = (place.centre["load"] - 2e11) / 1e11, (place.centre["gap"] - 1e-7) / 1e-7
    assert 0.8 * u + 0.6 * v == pytest.approx(0.65, abs=0.02)
    assert 0.03e11 < place.widths["load"] < 0.25e11


@pytest.mark.parametrize("direction", [[0, 0], [1, float("nan")], "sideways", [1, 0, 0]])
def test_a_wrong_direction_is_refused(direction):
    with pytest.raises(DoeError, match="direction"):
        campaign = Campaign(
            inputs={"a": (0, 1), "b": (0, 1)}, surrogate={"name": "warped", "direction": direction}
        )
        campaign.add([[0.1, 0.2], [0.7, 0.5]], [1, 2])
        campaign.predict([[0.5, 0.5]])


def test_predictions_beside_a_true_jump_stay_near_the_results():
    for seed in range(6):
        X, new = np.split(np.random.default_rng(seed).random((1060, 2)), [60])
        y = np.where(X @ [0.6, 0.8] > 0.75, 1.5 - X[:, 0] ** 2, 0.3 * np.cos(2 * X[:, 1]))
        parameters = Warped().learn([Runs(X, y)], None, np.random.default_rng(0))
        assert np.abs(Warped().fit([Runs(X, y)], parameters).at(new).mean - y.mean()).max() < 3 * np.ptp(y)
