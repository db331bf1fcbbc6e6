"""A process on a space that is stretched around a hyperplane (Marmin et al. 2015, equation 1)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, FiniteFloat

from doe_engine.errors import DoeError
from doe_engine.gp.kernels import Radial
from doe_engine.gp.maps import rate_prior
from doe_engine.gp.optimise import GLANCE, ROUGHLY, Optimum
from doe_engine.gp.posterior import condition
from doe_engine.gp.prior import Prior
from doe_engine.gp.process import Process
from doe_engine.gp.profiles import PROFILES, ProfileName
from doe_engine.gp.stationary import MOST_LEARNT, NOISY, ZOOM, refine, thinned
from doe_engine.plugin import TARGET, Array, Data, Findings, Front, Parameters, Posterior, SurrogatePlugin
from doe_engine.plugin.compose import Described
from doe_plugins.surrogates.first_look import SEARCHED, first_look

Density = Callable[[Array], tuple[Array, Array]]
"""From t to the integral S(t) of a bump, which goes from −1 to 1, and the bump S′(t) itself."""
Direction = Literal["normal", "estimated"] | tuple[float, ...]

_WIDTHS = (0.04, 0.1)  # Half-widths that the search starts from, in turn.
_GUESSES, _FINALISTS = 6, 2  # The planes that get a few steps, and those that are followed to the end.
_SHAPE = (
    Prior.of(0.0, 0.4, name="offset"),  # The plane crosses the cube.
    Prior.of(-3.0, 1.2, high=0.0, name="log_width"),  # About a twentieth of the cube, and no more than all.
    # Beyond this bound, a jump would draw out a band so long that predictions within it run wild.
    Prior.of(0.0, 2.0, high=1.0, name="log_stretch"),
)


def exponential(t: Array) -> tuple[Array, Array]:
    """sech² t. It has exponential tails without the kink of exp(−|t|), which a smooth profile fits badly."""
    step = np.tanh(t)
    return step, 1 - step * step


def piecewise(t: Array) -> tuple[Array, Array]:
    return np.clip(t, -1, 1), (np.abs(t) < 1).astype(float)


DENSITIES: dict[str, Density] = {"exponential": exponential, "piecewise": piecewise}


class PlaneWarp:
    """U = (x − ½ + B S(t) a)/ℓ, where t = (n·(x − ½) − c)/w is the level across the plane.

    This is equation 1 for the density g(h) = 1 + A S′(h n·a/w), with A = B n·a/w. The unit vector a is turned
    so that n·a > 0, which makes the warp increase along it. Unlike h, t stays finite as a nears the plane.

    θ = (log(1/ℓ), n, c, log w, log B), then a if it is estimated. The vectors in θ may have any length.
    The prior centres them on `normal`, a first guess.
    """

    def __init__(self, density: Density, direction: Direction, normal: Array) -> None:
        self._density, self._direction = density, direction
        self.width = dim = len(normal)
        vectors = [
            Prior.of(normal, 1 / np.sqrt(dim), size=dim, name=name) for name in ("normal", "direction")
        ]
        self.prior = Prior.join(
            [rate_prior(dim), vectors[0], *_SHAPE, *vectors[1:] * (direction == "estimated")]
        )
        # A rate moves its own coordinate, and every other parameter moves them all.
        shared = np.arange(dim, len(self.prior))
        self.moved = np.concatenate([np.arange(dim), np.repeat(np.arange(dim), len(shared))])
        self.movers = np.concatenate([np.arange(dim), np.tile(shared, dim)])

    def start(self, rates: Array, anchor: Array, half_width: float) -> Array:
        """θ for the guessed normal and a plane through `anchor`."""
        offset = self._normal(self.prior.mean) @ (anchor - 0.5)
        return self.prior.theta(log_rate=rates, offset=offset, log_width=np.log(half_width))

    def _normal(self, theta: Array) -> Array:
        return _unit(self.prior.get(theta, "normal"))[0]

    def level(self, theta: Array, X: Array) -> Array:
        offset, log_width = (self.prior.get(theta, name) for name in ("offset", "log_width"))
        level: Array = ((X - 0.5) @ self._normal(theta) - offset) * np.exp(-log_width)
        return level

    def _stretch(self, theta: Array) -> tuple[Array, Array]:
        """Ba, and its Jacobian with respect to the vector that a is made from."""
        if isinstance(self._direction, tuple):
            along, turning = _unit(np.array(self._direction))
        else:
            along, turning = _unit(
                self.prior.get(theta, "normal" if self._direction == "normal" else "direction")
            )
        size = np.copysign(np.exp(self.prior.get(theta, "log_stretch")), along @ self._normal(theta))
        return size * along, size * turning

    def __call__(self, theta: Array, X: Array) -> Array:
        step, rates = self._density(self.level(theta, X))[0], np.exp(self.prior.get(theta, "log_rate"))
        U: Array = (X - 0.5 + np.outer(step, self._stretch(theta)[0])) * rates
        return U

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        dim, level, (stretch, turning) = self.width, self.level(theta, X), self._stretch(theta)
        step, bump = self._density(level)
        get = partial(self.prior.get, theta)
        slope, rates = bump * np.exp(-get("log_width")), np.exp(get("log_rate"))
        tilt = slope[:, None] * ((X - 0.5) @ _unit(get("normal"))[1])
        shared = np.zeros((len(X), dim, len(theta) - dim))
        shared[..., : dim + len(_SHAPE)] = (
            stretch[:, None] * np.column_stack([tilt, -slope, -bump * level, step])[:, None]
        )
        if self._direction == "normal":
            shared[..., :dim] += step[:, None, None] * turning
        elif self._direction == "estimated":
            shared[..., -dim:] = step[:, None, None] * turning
        shared *= rates[:, None]
        U = (X - 0.5 + np.outer(step, stretch)) * rates
        return U, np.concatenate([U, shared.reshape(len(X), -1)], axis=1)


def _unit(vector: Array) -> tuple[Array, Array]:
    """v/‖v‖ and its Jacobian."""
    length = np.sqrt(vector @ vector) or 1.0
    unit = vector / length
    return unit, (np.eye(len(unit)) - unit[:, None] * unit) / length


def _not_zero(vector: tuple[float, ...]) -> tuple[float, ...]:
    if not any(vector):
        raise ValueError("a direction needs a component that is not zero")
    return vector


class Warped(SurrogatePlugin):
    """A Gaussian process that varies quickly around one estimated plane, and slowly elsewhere."""

    name: ClassVar[str] = "warped"
    kernel: ProfileName = "matern52"
    """The correlation's profile, from rough to smooth."""
    density: Literal["exponential", "piecewise"] = "exponential"
    """How the stretch fades away from the plane: gradually, or at once at the edges of a band."""
    direction: (
        Literal["normal", "estimated"] | Annotated[tuple[FiniteFloat, ...], AfterValidator(_not_zero)]
    ) = "normal"
    """Of the stretch: the plane's normal, an estimated vector, or a vector given in the unit cube."""

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        X, y = thinned(*data[TARGET], MOST_LEARNT, rng)
        earlier = [np.array(start["theta"])] if start else []
        theta = self._search(*thinned(X, y, SEARCHED, rng), earlier, rng).theta
        if len(y) > SEARCHED:
            process = self._process(self._warp_at(theta, X.shape[1]))
            tried = [process.learn(X, y, guess, steps=0) for guess in (theta, *earlier)]
            theta = refine(process, X, y, min(tried, key=lambda optimum: optimum.value).theta).theta
        return {"theta": theta.tolist()}

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        (X, y), theta = data[TARGET], np.array(parameters["theta"])
        warp = self._warp_at(theta, X.shape[1])
        summary = f"A process with the {self.kernel} profile, on a space stretched around a plane."
        front = Front("plane front", lambda X: warp.level(theta, X))
        return Described(condition(self._process(warp), theta, X, y), lambda: Findings(summary, (front,)))

    def _search(self, X: Array, y: Array, earlier: list[Array], rng: np.random.Generator) -> Optimum:
        """Take a few steps from each guess of the plane, and follow the best to the end."""
        rates, planes = first_look(self.kernel, X, y, rng)
        # The warp takes over the front, which had made every length short.
        rates = np.minimum(rates - ZOOM, rate_prior(len(rates)).mean)
        trials = []
        for number, (anchor, normal) in enumerate(planes[:_GUESSES]):
            warp = self._warp(normal)
            theta = np.append(warp.start(rates, anchor, _WIDTHS[number % len(_WIDTHS)]), NOISY)
            trials.append(self._process(warp).learn(X, y, theta, steps=GLANCE, tolerance=ROUGHLY))
        trials.sort(key=lambda trial: trial.value)
        finalists = [*earlier, *(trial.theta for trial in trials)][:_FINALISTS]
        optima = [self._process(self._warp_at(theta, len(rates))).learn(X, y, theta) for theta in finalists]
        return min(optima, key=lambda optimum: optimum.value)

    def _warp(self, normal: Array) -> PlaneWarp:
        if isinstance(self.direction, tuple) and len(self.direction) != len(normal):
            raise DoeError(
                f"The surrogate 'warped' has direction={list(self.direction)}, but needs {len(normal)} "
                "numbers: one for each input that varies, and for each option of a choice."
            )
        return PlaneWarp(DENSITIES[self.density], self.direction, normal)

    def _warp_at(self, theta: Array, dim: int) -> PlaneWarp:
        return self._warp(_unit(self._warp(np.zeros(dim)).prior.get(theta, "normal"))[0])

    def _process(self, warp: PlaneWarp) -> Process:
        return Process(Radial(PROFILES[self.kernel], warp))
