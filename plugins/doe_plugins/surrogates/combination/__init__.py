"""Independent processes on either side of a hyperplane (Marmin et al. 2015, models 6 and 7)."""

from __future__ import annotations

from typing import ClassVar, Literal, NamedTuple

import numpy as np

from doe_engine.gp.optimise import GLANCE, MOST_STEPS, ROUGHLY, TOLERANCE
from doe_engine.gp.process import NOISE_START, is_flat
from doe_engine.gp.profiles import ProfileName
from doe_engine.gp.stationary import stationary_process, thinned
from doe_engine.plugin import TARGET, Array, Data, Parameters, Posterior, SurrogatePlugin
from doe_plugins.surrogates.combination.posterior import Combined
from doe_plugins.surrogates.combination.search import LEAST_ON_A_SIDE, PlaneSearch, centred
from doe_plugins.surrogates.combination.sides import Plane, two_sided
from doe_plugins.surrogates.first_look import SEARCHED, first_look

_STARTS, _ROUNDS = 3, 6  # The planes that are followed, and the most turns that each gets. Two usually do.
_ZOOM = 4  # How many times more runs each stage places the plane among.


class _Fit(NamedTuple):
    plane: Plane
    theta: Array
    cost: float = np.inf


class Combination(SurrogatePlugin):
    """Two independent Gaussian processes, on either side of one estimated plane."""

    name: ClassVar[str] = "combination"
    # It takes its plane's place for certain, and would win `auto`'s contest by that false confidence.
    contends: ClassVar[bool] = False
    kernel: ProfileName = "matern52"
    """The correlation's profile, from rough to smooth."""
    mean: Literal["shared", "separate"] = "separate"
    """Whether the two sides have one constant mean, or one each."""

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        X, y = data[TARGET]
        # Models with one mean and with two compare only on a fixed scale.
        y = np.zeros(len(y)) if is_flat(y) else (y - y.mean()) / y.std()
        fit = self._search(*thinned(X, y, SEARCHED, rng), [_stored(start)] if start else [], rng)
        # One run on the wrong side spoils its side's fit, so the nearest of all have a say, in stages.
        count, shuffled = SEARCHED, rng.permutation(len(y))
        while count < len(y):
            count *= _ZOOM
            near = shuffled[fit.plane.nearest(X[shuffled[:count]], SEARCHED)]
            rows = np.union1d(near, shuffled[: SEARCHED if count < len(y) else 2 * SEARCHED])
            fit = self._settle(X[rows], y[rows], fit, rng)
        return {"normal": fit.plane.normal.tolist(), "offset": fit.plane.offset, "theta": fit.theta.tolist()}

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        plane, theta, _ = _stored(parameters)
        return Combined(self.kernel, self.mean == "separate", plane, theta, data[TARGET])

    def _search(self, X: Array, y: Array, earlier: list[_Fit], rng: np.random.Generator) -> _Fit:
        """The best fit from the earlier plane and a few guesses, or with no plane if that is likelier."""
        rates, guesses = first_look(self.kernel, X, y, rng)
        prior = two_sided(self.kernel, Plane.beyond(len(rates)), separate_means=False).prior
        theta = prior.theta(log_rate=np.tile(rates, 2), log_nugget=NOISE_START)
        best = self._learn(X, y, Plane.beyond(len(rates)), theta)
        if len(y) >= 2 * LEAST_ON_A_SIDE and y.any():
            search = self._plane_search(theta, X, y)
            planes = dict(search.along(normal) for _, normal in guesses)
            starts = [fit for fit in earlier if fit.plane.divides(X)]
            starts += [_Fit(planes[cost], theta) for cost in sorted(planes) if np.isfinite(cost)]
            fits = [best, *(self._settle(X, y, fit, rng) for fit in starts[:_STARTS])]
            best = min(fits, key=lambda fit: fit.cost)
        return self._learn(X, y, best.plane, best.theta, steps=MOST_STEPS, tolerance=TOLERANCE)

    def _settle(self, X: Array, y: Array, start: _Fit, rng: np.random.Generator) -> _Fit:
        """Improve θ and the plane in turn, while the runs change sides and the likelihood grows."""
        fit = self._learn(X, y, start.plane, start.theta)
        for _ in range(_ROUNDS if fit.plane.divides(X) and y.any() else 0):
            plane = self._plane_search(fit.theta, X, y).improve(fit.plane, rng)
            if np.array_equal(plane.above(X), fit.plane.above(X)):
                break
            moved = self._learn(X, y, plane, fit.theta)
            if moved.cost >= fit.cost:
                break
            fit = moved
        return fit._replace(plane=centred(fit.plane, X))

    def _learn(
        self, X: Array, y: Array, plane: Plane, theta: Array, steps: int = GLANCE, tolerance: float = ROUGHLY
    ) -> _Fit:
        process = two_sided(self.kernel, plane, self.mean == "separate" and plane.divides(X))
        # A run on the wrong side should pass for noise, and a noise that has fallen far never rises again.
        start = process.prior.set(theta, log_nugget=process.prior.get(theta, "log_nugget").clip(NOISE_START))
        optimum = process.learn(X, y, start, steps=steps, tolerance=tolerance)
        # The price of the plane's d parameters, as in the Bayesian information criterion.
        price = plane.divides(X) * X.shape[1] * np.log(len(y)) / 2
        return _Fit(plane, optimum.theta, optimum.value + price)

    def _plane_search(self, theta: Array, X: Array, y: Array) -> PlaneSearch:
        return PlaneSearch(stationary_process(self.kernel, X.shape[1]), theta, X, y, self.mean == "separate")


def _stored(parameters: Parameters) -> _Fit:
    return _Fit(Plane(np.array(parameters["normal"]), parameters["offset"]), np.array(parameters["theta"]))
