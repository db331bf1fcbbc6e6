"""Small physical simulators. All map points (n, d) of the unit cube to (n,)."""

import re
import subprocess
from functools import cache

import numpy as np
from scipy.special import erfc, erfcx


def between(t, low, high):
    return low + t * (high - low)


def log_between(t, low, high):
    return low * (high / low) ** t


def runge_kutta(rate, state, duration, steps):
    """The state (variables, n) of an autonomous system after `duration`, by the classical scheme."""
    h = duration / steps
    for _ in range(steps):
        k1 = rate(*state)
        k2 = rate(*(state + h / 2 * k1))
        k3 = rate(*(state + h / 2 * k2))
        k4 = rate(*(state + h * k3))
        state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return state


def strut(X):
    """Failure load in kN of a steel tube, the lesser of yield and Euler buckling: a curved kink."""
    length, radius = between(X[:, 0], 0.6, 4), between(X[:, 1], 0.018, 0.03)
    strength, wall = between(X[:, 2], 235e6, 460e6), 0.002
    crushing = 2 * np.pi * radius * wall * strength
    buckling = np.pi**3 * 210e9 * radius**3 * wall / length**2
    return np.minimum(crushing, buckling) / 1e3


def snap(X):
    """Deflection of a shallow truss on a spring under a load raised from zero: a curved true jump.

    With the apex at height z, equilibrium is z³ - (rise² - spring) z + load - spring · rise = 0. The apex
    stays on the highest root until that root vanishes.
    """
    rise, load, spring = between(X[:, 0], 0.7, 1.5), between(X[:, 1], 0, 1.2), 0.1
    highest = []
    for linear, constant in zip(spring - rise**2, load - spring * rise, strict=True):
        roots = np.roots([1, 0, linear, constant])
        highest.append(roots[roots.imag == 0].real.max())
    return rise - np.array(highest)


def resonance(X):
    """Amplitude of a mass on a spring that an unbalanced rotor shakes: a curved ridge."""
    speed, stiffness = between(X[:, 0], 0.3, 2), between(X[:, 1], 0.4, 2.5)
    return speed**2 / np.hypot(stiffness - speed**2, 0.14 * speed)


def epidemic(X):
    """Share infected within 300 days in an SEIR model: flat below a threshold, then rising steeply."""
    contact, recovery = between(X[:, 0], 0.1, 0.6), 1 / between(X[:, 1], 3, 9)
    open_share = 1 - between(X[:, 2], 0, 0.5)

    def rate(susceptible, exposed, infectious):
        new = contact * susceptible * infectious
        return np.array([-new, new - exposed / 4, exposed / 4 - recovery * infectious])

    start = np.array([open_share, np.zeros(len(X)), np.full(len(X), 1e-5)])
    return open_share - runge_kutta(rate, start, 300, 200)[0]


def amplifier(X):
    """Collector voltage of a two-transistor differential pair, by ngspice: cut-off, gain and saturation."""
    netlist = """* differential pair with a resistive tail
vcc vcc 0 5
vp p 0 {drive:.17g}
vn n 0 {reference:.17g}
q1 out p tail npn
q2 other n tail npn
r1 vcc out {load:.17g}
r2 vcc other 2k
rt tail 0 1.2k
.model npn npn is=2e-15 bf=150 vaf=80 rb=120 re=8 rc=20
.options reltol=1e-9 vntol=1e-12 abstol=1e-15
.control
set numdgt=14
op
print v(out)
quit
.endc
.end
"""
    voltages = []
    for drive, reference, load in between(X, np.array([0.8, 1.2, 1e3]), np.array([2.6, 2.1, 4e3])):
        text = netlist.format(drive=drive, reference=reference, load=load)
        log = subprocess.run(["ngspice", "-b"], input=text, capture_output=True, text=True, check=True).stdout
        voltages.append(float(re.search(r"v\(out\) = (\S+)", log)[1]))
    return np.array(voltages)


@cache
def hydrogen():
    import cantera

    return cantera, cantera.Solution("h2o2.yaml", transport_model=None)


def ignition(X):
    """log₁₀ of the seconds until hydrogen in air heats by 400 K, by Cantera.

    The delay changes a hundredfold across the second explosion limit.
    """
    cantera, gas = hydrogen()
    delays = []
    for heat, squeeze, richness in X:
        start = between(heat, 850, 1300)
        gas.TP = start, log_between(squeeze, 0.3, 10) * cantera.one_atm
        gas.set_equivalence_ratio(log_between(richness, 0.4, 2.5), "H2", "O2:1, N2:3.76")
        reactor = cantera.IdealGasReactor(gas, clone=False)
        network = cantera.ReactorNet([reactor])
        now = (start, 0.0)
        while now[0] < start + 400:
            before, time = now, network.step()
            now = (reactor.T, time)
        delays.append(np.interp(start + 400, *zip(before, now, strict=True)))
    return np.log10(delays)


def projectile(X):
    """Distance flown in three seconds by a spinning ball with quadratic drag, into a head wind."""
    speed, angle = between(X[:, 0], 15, 60), between(X[:, 1], 0.2, 1.3)
    drag, lift = log_between(X[:, 2], 0.003, 0.05), between(X[:, 3], -0.01, 0.02)
    wind = between(X[:, 4], 0, 10)

    def rate(_, forward, upward):
        ahead = forward + wind
        air = np.hypot(ahead, upward)
        return np.array(
            [forward, -air * (drag * ahead + lift * upward), air * (lift * ahead - drag * upward) - 9.81]
        )

    start = np.array([np.zeros(len(X)), speed * np.cos(angle), speed * np.sin(angle)])
    return runge_kutta(rate, start, 3, 60)[0]


def pendulum(X):
    """Angle of a damped pendulum some time after its release."""
    release, damping, time = between(X[:, 0], 0.3, 2.6), between(X[:, 1], 0, 0.4), between(X[:, 2], 2, 10)

    def rate(angle, spin):
        return np.array([spin, -np.sin(angle) - damping * spin])

    return runge_kutta(rate, np.array([release, np.zeros(len(X))]), time, 100)[0]


def predators(X, crowding=0.08, steps=100):
    """Prey in a Lotka-Volterra system. Without crowding and with few steps it is a cheap stand-in."""
    growth, death = between(X[:, 0], 0.7, 1.4), between(X[:, 1], 0.6, 1.3)

    def rate(prey, hunters):
        return np.array([prey * (growth - crowding * prey - hunters), hunters * (prey - death)])

    return runge_kutta(rate, between(X[:, 2:].T, 0.5, 1.8), 5, steps)[0]


def slab_numbers(X):
    """The Biot number, the Fourier number, and the distance from the mid-plane in half thicknesses."""
    return log_between(X[:, 0], 0.1, 100), log_between(X[:, 1], 0.003, 10), X[:, 2]


def slab(X, terms=40):
    """Temperature in a quenched slab, by its Fourier series. One term holds at late times only."""
    biot, fourier, place = (number[:, None] for number in slab_numbers(X))
    start = np.pi * np.arange(terms)
    root = start + np.arctan(np.sqrt(biot) / (1 + start))
    for _ in range(12):  # Newton's method on λ tan λ = Bi
        root = root - (root - start - np.arctan(biot / root)) / (1 + biot / (root**2 + biot**2))
    weight = 4 * np.sin(root) / (2 * root + np.sin(2 * root))
    return (weight * np.exp(-(root**2) * fourier) * np.cos(root * place)).sum(axis=1)


def half_space(X):
    """The slab taken as infinitely deep, which holds at early times only."""
    biot, fourier, place = slab_numbers(X)
    depth = (1 - place) / (2 * np.sqrt(fourier))
    return 1 - erfc(depth) + np.exp(-(depth**2)) * erfcx(depth + biot * np.sqrt(fourier))
