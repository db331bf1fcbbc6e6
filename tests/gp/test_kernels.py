import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import RBF, Matern

from doe_engine.gp.kernels import Additive, Modulated, Radial, Sum
from doe_engine.gp.maps import Scale, Stack
from doe_engine.gp.noise import Noise
from doe_engine.gp.process import Process
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.separable import Separable
from doe_engine.gp.warps import Bowl, Kink, Level, Ramp, Spot, Step, Stretch, Surface

DIM = 3
SURFACE = Surface(np.full(DIM, 0.4), 1, [(0,), (2,), (0, 0), (0, 1), (0, 2, 2)])
KERNELS = {
    "scale": lambda p: Radial(p, Scale(DIM)),
    "stretch": lambda p: Radial(p, Stretch(DIM)),
    "fronts": lambda p: Radial(p, Stack(Scale(DIM), Step(SURFACE), Kink(SURFACE))),
    "additive": lambda p: Additive(p, DIM),
    "separable32": lambda p: Separable("matern32", DIM),
    "separable52": lambda p: Separable("matern52", DIM),
    "ramp": lambda p: Modulated(Ramp(DIM), Radial(p, Scale(DIM))),
    "sum": lambda p: Sum(
        Modulated(Level(), Radial(p, Scale(DIM))),
        Modulated(Spot(DIM), Radial(p, Scale(DIM))),
        Additive(p, DIM),
    ),
}
every_kernel = pytest.mark.parametrize("kernel", KERNELS)
cases = given(profile=st.sampled_from(list(PROFILES)), seed=st.integers(0, 2**16))


def setting(kernel, profile, seed):
    rng, kernel = np.random.default_rng(seed), KERNELS[kernel](PROFILES[profile])
    theta = kernel.prior.mean + 0.2 * kernel.prior.spread * rng.standard_normal(len(kernel.prior))
    return kernel, theta, rng.random((12, DIM)), rng


def differences(function, theta, step=1e-6):
    return np.array([function(theta + h) - function(theta - h) for h in step * np.eye(len(theta))]) / (
        2 * step
    )


@every_kernel
@settings(max_examples=6)
@cases
def test_products_with_the_derivatives_agree_with_differences(kernel, profile, seed):
    kernel, theta, X, rng = setting(kernel, profile, seed)
    W, alpha = rng.standard_normal((12, 12)), rng.standard_normal(12)
    W += W.T
    gram, slopes = kernel.gram(theta, X), differences(lambda t: kernel.gram(t, X).K, theta)
    assert_allclose(gram.vjp(W), np.einsum("pil,il->p", slopes, W), rtol=1e-5, atol=1e-5)
    assert_allclose(gram.jvp(alpha), (slopes @ alpha).T, rtol=1e-5, atol=1e-5)
    assert_allclose(kernel.gram(theta, X[:5], X).jvp(alpha), gram.jvp(alpha)[:5], atol=1e-9)


@every_kernel
@settings(max_examples=6)
@cases
def test_the_likelihoods_gradient_agrees_with_differences(kernel, profile, seed):
    kernel, theta, X, rng = setting(kernel, profile, seed)
    y, noise = rng.standard_normal(12), Noise(shape=Bowl(DIM) if seed % 2 else None)
    process = Process(kernel, noise=noise).given(y, rng.random(12) / 10 if seed % 4 > 1 else None)
    objective, theta = (
        process.objective(X, y),
        np.append(theta, process.noise.prior.theta(log_nugget=-4) + 0.3),
    )
    gradient, information = objective(theta)[1]()
    assert_allclose(gradient, differences(lambda t: objective(t)[0], theta), rtol=1e-4, atol=1e-4)
    assert np.linalg.eigvalsh(information).min() > -1e-9 * information.max()


@every_kernel
@settings(max_examples=6)
@cases
def test_predictions_use_the_covariance_that_was_fitted(kernel, profile, seed):
    kernel, theta, X, _ = setting(kernel, profile, seed)
    K, a, b = kernel.gram(theta, X).K, kernel.embed(theta, X[:5]), kernel.embed(theta, X)
    assert_allclose(kernel.cross(a, b), K[:5], atol=1e-10)
    assert_allclose(kernel.diagonal(b), K.diagonal())
    assert np.linalg.eigvalsh(K).min() > -1e-10


@pytest.mark.parametrize(
    ("profile", "smoothness"), [("matern32", 1.5), ("matern52", 2.5), ("gaussian", None)]
)
def test_profiles_agree_with_scikit_learn(profile, smoothness):
    kernel, theta, X, _ = setting("scale", profile, 0)
    other = Matern(np.exp(-theta), nu=smoothness) if smoothness else RBF(np.exp(-theta))
    assert_allclose(kernel.gram(theta, X).K, other(X), atol=1e-12)


@given(seed=st.integers(0, 2**16))
def test_steps_and_stretches_are_monotone(seed):
    rng, line = np.random.default_rng(seed), np.linspace(0, 1, 200)[:, None] * [0, 1, 0] + [0.3, 0, 0.6]
    for warp, column in ((Step(Surface(np.full(DIM, 0.5), 1, [(0,), (2, 2)])), 0), (Stretch(DIM), 1)):
        theta = warp.prior.clip(rng.normal(warp.prior.mean, warp.prior.spread))
        assert (np.diff(warp(theta, line)[:, column]) >= 0).all()
