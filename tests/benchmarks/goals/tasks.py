"""Questions put to real simulators. Their limits were set before any method was tried on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.benchmarks.simulators import arrays, fidelity, plain

SUPERHEATS, SLOPES = np.geomspace(1, 20, 8), np.linspace(-10, 45, 8)
PASSBAND, STOPBAND = arrays.MEGAHERTZ <= 80, arrays.MEGAHERTZ == 130
PARTS = np.array([55.0, 98, 82, 98, 55])
"""The filter's nominal picofarads and nanohenries."""


@dataclass(frozen=True)
class Task:
    """Its functions take points (n, dim): in the unit cube, or for an event in standard normal scores."""

    name: str
    kind: str
    dim: int
    budget: int
    simulate: Callable
    """Gives (n, outputs). An optimum's are an objective and each limit's excess, an event's its margin."""
    quick: Callable | None = None
    """The same numbers by a quicker way, for the truth alone."""
    known: str | None = None
    """An optimum's objective as a formula of x0, x1 and so on, where it is one."""
    std: float = 0.0
    """Of a calibration's measurements."""

    @property
    def limits(self):
        return self.simulate(self.true_inputs[None]).shape[1] - 1

    @property
    def true_inputs(self):
        return np.random.default_rng(1).uniform(0.2, 0.8, self.dim)

    @property
    def measured(self):
        exact = self.simulate(self.true_inputs[None])[0]
        return exact + self.std * np.random.default_rng(2).standard_normal(len(exact))


def rows(simulate):
    return lambda X: np.array([simulate(*x) for x in X.tolist()], dtype=float).reshape(len(X), -1)


def gains(parts):
    return np.array([arrays.lowpass.__wrapped__(*row) for row in parts])


def ladder(parts):
    """`gains`, by the chain rule for voltage and current from the 50 Ω load backwards."""
    s, voltage, current = 2e6j * np.pi * arrays.MEGAHERTZ, 1.0, 1 / 50
    for place, size in reversed(list(enumerate(parts.T[:, :, None]))):
        if place % 2:
            voltage = voltage + s * 1e-9 * size * current
        else:
            current = current + s * 1e-12 * size * voltage
    return -20 * np.log10(abs(voltage + 50 * current) / 2)


def worst(simulate):
    """With only the largest excess, as from a solver that reduces its results itself."""

    def reduced(X):
        Y = simulate(X)
        return np.column_stack([Y[:, 0], Y[:, 1:].max(axis=1)])

    return reduced


def rejection(gain):
    """The least gain at 130 MHz, with a loss of at most 0.5 dB at each frequency up to 80 MHz."""

    def simulate(X):
        found = gain(PARTS * (0.8 + 0.4 * X))
        return np.column_stack([found[:, STOPBAND], -0.5 - found[:, PASSBAND]])

    return simulate


def ripple(gain):
    """A loss of over 0.8 dB up to 80 MHz, with parts that scatter by 3%."""
    return lambda Z: -0.8 - gain(PARTS * (1 + 0.03 * Z))[:, PASSBAND].min(axis=1, keepdims=True)


def response(gain):
    """At every third frequency. The last part is known, as the filter's mirror image has the same gain."""
    return lambda X: gain(PARTS * np.column_stack([0.8 + 0.4 * X, np.ones(len(X))]))[:, ::3]


STEEL = "8 * 8 ** (x0 / 2) + 8 * 8 ** (x1 / 2) + 28 * 10 ** (x2 / 2) + 2 * 100 ** (x3 / 2)"
"""A member's area goes as the root of its stiffness."""


def steel(X):
    return eval(STEEL, {f"x{at}": X[..., at] for at in range(4)})


@rows
def frame(*x):
    """The least steel with a sway of at most 12 mm."""
    stiffness = 1e4 * 8 ** x[0], 1e4 * 8 ** x[1], 2e4 * 10 ** x[2], 1e3 * 100 ** x[3]
    return steel(np.array(x)), np.log(plain.frame.__wrapped__(10, 4, *stiffness, 20, 0.005) / 0.012)


def tube(flux, quality, bore):
    return 50 * 20**flux, 0.02 + 0.78 * quality, 0.005 + 0.015 * bore


@rows
def evaporator(*x):
    """The most heat transfer and the least pressure gradient, both as logarithms."""
    from fluids.two_phase import Friedel

    flux, quality, bore = tube(*x)
    water = {name: fidelity.WATER[name] for name in ("rhol", "rhog", "mul")}
    gradient = Friedel(m=flux * np.pi * bore**2 / 4, x=quality, D=bore, mug=1.5e-5, sigma=0.042, **water)
    return -fidelity.boiling.__wrapped__(flux, quality, bore, 5), np.log10(gradient)


@rows
def blockage(flow, quality, bore, slope, bar):
    """A pressure gradient above 730 Pa/m."""
    state = 3 * 1.2**flow, 0.03 * 1.3**quality, 0.1 + 0.002 * bore, 5 + slope, 20 * 1.15**bar
    return np.log(plain.flowline.__wrapped__(*state) / 730)


@rows
def dryout(flux, quality, bore, superheat):
    """A heat transfer coefficient under 12,200 W/m²K."""
    state = 300 * 1.15**flux, 0.3 + 0.04 * quality, 0.01 + 0.0003 * bore, 6 * 1.15**superheat
    return np.log10(12_200) - fidelity.boiling.__wrapped__(*state)


@rows
def boiling_curve(*x):
    return [fidelity.boiling.__wrapped__(*tube(*x), superheat) for superheat in SUPERHEATS]


@rows
def hills(flow, quality, bar):
    state = 0.5 * 16**flow, 0.002 * 100**quality, 0.1
    return [plain.flowline.__wrapped__(*state, slope, 5 * 10**bar) for slope in SLOPES]


@rows
def bridge(depth, camber, chord, web):
    """The least steel, in tonnes, with no bar over 160 MPa under a lorry of 300 kN."""
    depth, camber, chord, web = 1.5 + 3 * depth, 1.5 * camber, 15 + 45 * chord, 8 + 22 * web
    stress = arrays.truss.__wrapped__(depth, camber, chord, web, 300, 0.5)
    tops = depth + camber * np.sin(np.pi * (np.arange(arrays.PANELS) + 0.5) / arrays.PANELS)
    chords, webs = 4 * arrays.PANELS + np.hypot(4, np.diff(tops)).sum(), 2 * np.hypot(2, tops).sum()
    return 7.85e-4 * (chord * chords + web * webs), *(np.abs(stress) / 160 - 1)


@rows
def mirror(*x):
    """Four layers that reflect the least green light, and at least 15% at 900 nm, by tmm."""
    import tmm

    layers = [1, 1.38, 2.1, 1.38, 2.1, 1.52], [np.inf, *(20 + 130 * np.array(x)), np.inf]
    *green, infrared = (tmm.coh_tmm("s", *layers, 0, nm)["R"] for nm in (500, 550, 600, 900))
    return np.mean(green), 0.15 - infrared


@rows
def heater(flow, bore, length):
    """The most heat and the least pumping power of a tube, both as logarithms."""
    from fluids.friction import one_phase_dP

    flow, bore, length = 0.01 * 30**flow, 0.008 + 0.017 * bore, 1 + 5 * length
    heat = flow * plain.tube.__wrapped__(flow, bore, length, 2e-3)
    return -np.log10(heat), np.log10(flow * one_phase_dP(flow, 1050, 2e-3, bore, 1e-4 * bore, length))


def selectivity(gain):
    """Of a symmetric filter, the least gain at 130 MHz and the least loss up to 80 MHz."""

    def simulate(X):
        found = gain(PARTS * (0.8 + 0.4 * X[:, [0, 1, 2, 1, 0]]))
        return np.column_stack([found[:, STOPBAND], -found[:, PASSBAND].min(axis=1)])

    return simulate


# `bridge`, `mirror`, `heater` and `selectivity` are sealed: they only judge a finished method.
TASKS = {
    task.name: task
    for task in (
        Task("frame", "optimum", 4, 24, frame, known=STEEL),
        Task("rejection", "optimum", 5, 30, worst(rejection(gains)), rejection(ladder)),
        Task("rejection_curve", "optimum", 5, 30, rejection(gains), rejection(ladder)),
        Task("bridge", "optimum", 4, 26, worst(bridge)),
        Task("bridge_bars", "optimum", 4, 26, bridge),
        Task("mirror", "optimum", 4, 40, mirror, mirror),
        Task("evaporator", "front", 3, 24, evaporator),
        Task("heater", "front", 3, 30, heater),
        Task("selectivity", "front", 3, 30, selectivity(gains), selectivity(ladder)),
        Task("blockage", "probability", 5, 30, blockage),
        Task("dryout", "probability", 4, 24, dryout),
        Task("ripple", "probability", 5, 40, ripple(gains), ripple(ladder)),
        Task("response", "match", 4, 26, response(gains), response(ladder), std=0.05),
        Task("boiling", "match", 3, 22, boiling_curve, std=0.003),
        Task("hills", "match", 3, 26, hills, std=20.0),
    )
}
