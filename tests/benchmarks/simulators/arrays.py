"""Simulators of curves, fields and members, and one whose gradient is given."""

from itertools import pairwise

import numpy as np

from tests.benchmarks.simulators import Log, over

ANGLES = np.linspace(62, 82, 61)
MEGAHERTZ = np.linspace(20, 200, 91)
TICKS = np.linspace(0, 1, 25)
BRACKET_CELLS = 384
PANELS = 6
BARS = 4 * PANELS - 1


@over(gold=(35, 65), film=(0, 15), sample=(1.33, 1.37), wavelength=(650, 850))
def plasmon(gold, film, sample, wavelength):
    """Reflectance against angle of a gold film on a prism, by tmm: a narrow dip that moves."""
    import tmm

    # Drude's model of gold, with energies in eV.
    energy = 1239.84 / wavelength
    metal = np.sqrt(9.5 - 8.95**2 / (energy * (energy + 0.069j)))
    layers = [1.515, metal, 1.45, sample], [np.inf, gold, film, np.inf]
    return [tmm.coh_tmm("p", *layers, angle, wavelength)["R"] for angle in np.radians(ANGLES)]


def medium(megahertz):
    import skrf

    frequency = skrf.Frequency.from_f(megahertz, unit="MHz")
    return skrf.media.DefinedGammaZ0(frequency, gamma=1j * frequency.w / 2e8)


@over(first=(44, 66), coil=(78, 118), middle=(66, 98), second_coil=(78, 118), last=(44, 66))
def lowpass(first, coil, middle, second_coil, last):
    """Gain in dB against frequency of a Chebyshev filter with parts (pF, nH) off by 20%, by scikit-rf."""
    line = medium(MEGAHERTZ)
    ladder = line.shunt_capacitor(1e-12 * first)
    for nanohenry, picofarad in ((coil, middle), (second_coil, last)):
        ladder = ladder ** line.inductor(1e-9 * nanohenry) ** line.shunt_capacitor(1e-12 * picofarad)
    return ladder.s_db[:, 1, 0]


@over(peclet=Log(5, 50), heading=(-0.7, 0.7), stack=(0.3, 0.7), decay=Log(0.1, 3))
def plume(peclet, heading, stack, decay):
    """Concentration downwind of a stack on a grid of 25 by 25, by scikit-fem."""
    import skfem
    from skfem.helpers import dot, grad

    @skfem.BilinearForm
    def transport(u, v, _):
        drift = np.cos(heading) * grad(u)[0] + np.sin(heading) * grad(u)[1]
        return dot(grad(u), grad(v)) / peclet + (drift + decay * u) * v

    @skfem.LinearForm
    def emission(v, w):
        return np.exp(-((w.x[0] - 0.2) ** 2 + (w.x[1] - stack) ** 2) / 0.06**2) / 0.06**2 * v

    mesh = skfem.MeshQuad.init_tensor(TICKS, TICKS)
    basis = skfem.Basis(mesh, skfem.ElementQuad1())
    upwind = basis.get_dofs(lambda x: x[0] == 0)
    values = skfem.solve(*skfem.condense(transport.assemble(basis), emission.assemble(basis), D=upwind))
    return values[np.lexsort(mesh.p[::-1])].reshape(len(TICKS), len(TICKS))


@over(direction=(0, np.pi), place=(-0.8, 0.8), stretch=(0.6, 1.6), poisson=(0.2, 0.4))
def bracket(direction, place, stretch, poisson):
    """Von Mises stress in each triangle of a loaded L-shaped bracket, in no order, by scikit-fem."""
    import skfem
    from skfem.helpers import sym_grad
    from skfem.models.elasticity import linear_elasticity, linear_stress

    @skfem.LinearForm
    def load(v, w):
        pressure = np.exp(-(((w.x[0] / stretch - place) / 0.25) ** 2))
        return pressure * (np.cos(direction) * v[0] + np.sin(direction) * v[1])

    mesh = skfem.MeshTri.init_lshaped().refined(3).scaled([stretch, 1.0])
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP1()))
    plane_stress = poisson / (1 - poisson**2), 0.5 / (1 + poisson)
    forces = load.assemble(basis.boundary(lambda x: x[1] == -1))
    stiffness = linear_elasticity(*plane_stress).assemble(basis)
    moved = skfem.solve(*skfem.condense(stiffness, forces, D=basis.get_dofs(lambda x: x[1] == 1)))
    (xx, xy), (_, yy) = linear_stress(*plane_stress)(sym_grad(basis.interpolate(moved))).mean(axis=-1)
    stress = np.sqrt(xx**2 - xx * yy + yy**2 + 3 * xy**2)
    return stress[np.argsort(np.random.RandomState(0).random(BRACKET_CELLS))]


@over(depth=(2, 4), camber=(0, 1.5), chord=(30, 60), web=(10, 30), lorry=(100, 400), place=(0.1, 0.9))
def truss(depth, camber, chord, web, lorry, place):
    """Stress in MPa in each bar of a Warren bridge under a lorry, by anaStruct. Areas are in cm²."""
    from anastruct import SystemElements

    deck = [[4.0 * i, 0.0] for i in range(PANELS + 1)]
    top = [[4.0 * i + 2, depth + camber * np.sin(np.pi * (i + 0.5) / PANELS)] for i in range(PANELS)]
    bars = [(a, b, chord) for row in (deck, top) for a, b in pairwise(row)]
    bars += [(deck[i + side], top[i], web) for i in range(PANELS) for side in (0, 1)]
    system = SystemElements()
    numbers = [system.add_truss_element([a, b], EA=21e3 * area) for a, b, area in bars]
    system.add_support_hinged(system.find_node_id(deck[0]))
    system.add_support_roll(system.find_node_id(deck[-1]))
    for i in range(1, PANELS):
        share = max(0, 1 - abs(place * PANELS - i))
        system.point_load(system.find_node_id(deck[i]), Fy=-30 - lorry * share)
    system.solve()
    forces = np.array([system.get_element_results(number)["Nmax"] for number in numbers])
    return 10 * forces / [area for *_, area in bars]


@over(resistance=Log(20, 150), reactance=(-50, 50), distance=(10, 80), stub=(10, 60))
def tuner(resistance, reactance, distance, stub):
    """Share of the power that an open stub passes to an antenna, with lengths in degrees, by scikit-rf."""
    line, antenna = medium([100]), resistance + 1j * reactance
    circuit = line.shunt_delay_open(stub, "deg") ** line.line(distance, "deg")
    return 1 - (circuit ** line.load((antenna - 50) / (antenna + 50))).s_mag[0, 0, 0] ** 2
