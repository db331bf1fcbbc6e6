"""Stochastic simulators, which take a random generator, and their exact means."""

import numpy as np
from scipy.linalg import expm

from tests.benchmarks.simulators import Log, over

AGENTS, LINES, SHIFT = 4, 24, 30
POPULATION, FIRST_CASES = 100, 5
CALLS = over(arrivals=(1, 6), service=(0.7, 1.5), impatience=Log(0.1, 2))
OUTBREAK = over(contact=(0.1, 0.6), recovery=(0.1, 0.35), imported=Log(1e-4, 1e-2), days=(10, 40))
SETTLING = over(diameter=Log(1e-4, 5e-3), density=(1200, 8000), viscosity=Log(1e-3, 0.1))


def generator(births, deaths):
    """The generator matrix of a chain that goes up from each state at `births` and down at `deaths`."""
    moves = np.diag(births[:-1], 1) + np.diag(deaths[1:], -1)
    return moves - np.diag(moves.sum(axis=1))


@CALLS
def calls(arrivals, service, impatience, rng):
    """Mean number of callers at a call centre over a shift, by SimPy. The noise grows with the load."""
    import simpy

    clock, stays = simpy.Environment(), []
    agents = simpy.Resource(clock, AGENTS)

    def caller():
        stays.append(stay := [clock.now, SHIFT])
        with agents.request() as answered:
            if answered in (yield answered | clock.timeout(rng.exponential(1 / impatience))):
                yield clock.timeout(rng.exponential(1 / service))
        stay[1] = clock.now

    def exchange():
        while True:
            yield clock.timeout(rng.exponential(1 / arrivals))
            if agents.count + len(agents.queue) < LINES:
                clock.process(caller())

    clock.process(exchange())
    clock.run(SHIFT)
    return sum(end - start for start, end in stays) / SHIFT


@CALLS
def mean_calls(arrivals, service, impatience):
    """The last column of exp([[Q, n], [0, 0]] t) is the integral of the mean of n from each first state."""
    callers = np.arange(LINES + 1)
    served = np.minimum(callers, AGENTS)
    rates = generator(np.full(LINES + 1, arrivals), service * served + impatience * (callers - served))
    return expm(SHIFT * np.block([[rates, callers[:, None]], [np.zeros(LINES + 2)]]))[0, -1] / SHIFT


@OUTBREAK
def outbreak(contact, recovery, imported, days, rng):
    """People ill with a disease that gives no immunity, by GillesPy2. An outbreak can die out by chance."""
    import gillespy2

    model = gillespy2.Model()
    model.add_species(gillespy2.Species("ill", FIRST_CASES))
    infection = f"({contact!r} * ill / {POPULATION} + {imported!r}) * ({POPULATION} - ill)"
    model.add_reaction(gillespy2.Reaction("infection", {}, {"ill": 1}, propensity_function=infection))
    model.add_reaction(gillespy2.Reaction("cure", {"ill": 1}, {}, propensity_function=f"{recovery!r} * ill"))
    model.timespan([0, days])
    return gillespy2.NumPySSASolver(model).run(seed=int(rng.integers(1, 2**31)))["ill"][-1]


@OUTBREAK
def mean_outbreak(contact, recovery, imported, days):
    ill = np.arange(POPULATION + 1)
    rates = generator((contact * ill / POPULATION + imported) * (POPULATION - ill), recovery * ill)
    return expm(days * rates)[FIRST_CASES] @ ill


@SETTLING
def mean_settling(diameter, density, viscosity):
    from fluids.drag import v_terminal

    return v_terminal(diameter, density, 1000, viscosity)


def settling(X, rng):
    """Settling speed of a grain in m/s, by fluids, from a gauge with heavy tails: 1 cm/s of Student's t₃."""
    return mean_settling(X) + 0.01 * rng.standard_t(3, len(X))
