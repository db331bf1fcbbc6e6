"""Simulators with cheaper, rougher versions."""

import numpy as np
from scipy.sparse.linalg import eigsh

from tests.benchmarks.simulators import Log, over


@over(aspect=(1, 1.6), mass=Log(0.02, 0.5), across=(0.15, 0.5), along=(0.15, 0.5))
def membrane(aspect, mass, across, along, cells=20):
    """Second natural frequency of a membrane with a patch of mass, by scikit-fem. Its modes veer."""
    import skfem
    from skfem.models import laplace

    @skfem.BilinearForm
    def inertia(u, v, w):
        distance = np.hypot(w.x[0] - along * aspect, w.x[1] - across)
        return (1 + mass * np.exp(-((distance / 0.12) ** 2)) / (np.pi * 0.12**2)) * u * v

    ticks = np.linspace(0, 1, cells + 1)
    basis = skfem.Basis(skfem.MeshTri.init_tensor(aspect * ticks, ticks), skfem.ElementTriP1(), intorder=4)
    K, M = skfem.condense(laplace.assemble(basis), inertia.assemble(basis), D=basis.get_dofs(), expand=False)
    return np.sqrt(eigsh(K, 2, M, sigma=0, v0=np.arange(1.0, K.shape[0] + 1))[0].max())


@over(west=(0.5, 1.6), south=(0.5, 1.6), east=(0.5, 1.6), power_factor=(0.85, 1), export=(60, 250))
def grid(west, south, east, power_factor, export, direct=False):
    """Largest flow in MVA on the ring of the nine-bus grid, by PYPOWER. Its DC flow is the cheap source."""
    from pypower import idx_brch, idx_bus, idx_gen
    from pypower.api import case9, ppoption, runpf

    network = case9()
    bus = network["bus"] = network["bus"].astype(float)
    network["gen"] = network["gen"].astype(float)
    bus[bus[:, idx_bus.PD] > 0, idx_bus.PD] *= [west, south, east]
    bus[:, idx_bus.QD] = bus[:, idx_bus.PD] * np.tan(np.arccos(power_factor))
    network["gen"][1, idx_gen.PG] = export
    solved, converged = runpf(network, ppoption(VERBOSE=0, OUT_ALL=0, PF_DC=direct))
    assert converged
    ring = solved["branch"][solved["branch"][:, idx_brch.BR_R] > 0]
    return np.hypot(ring[:, idx_brch.PF], ring[:, idx_brch.QF]).max()


BOILING = over(flux=Log(50, 1000), quality=(0.02, 0.8), bore=(0.005, 0.02), superheat=Log(1, 20))
WATER = {"rhol": 887, "rhog": 5.15, "mul": 1.5e-4, "kl": 0.671, "Cpl": 4405}
"""Saturated at 10 bar."""
STEAM = {"P": 1e6, "Pc": 22.064e6, "MW": 18.015}


@BOILING
def boiling(flux, quality, bore, superheat):
    """log₁₀ of the heat transfer coefficient of water boiling in a tube, by ht: Liu and Winterton."""
    import ht

    flow = flux * np.pi * bore**2 / 4
    return np.log10(ht.Liu_Winterton(m=flow, x=quality, D=bore, Te=superheat, **WATER, **STEAM))


@BOILING
def pool_boiling(flux, quality, bore, superheat):
    """Gorenflo's nucleate boiling, which holds where the wall is hot and the flow is slow."""
    import ht

    return np.log10(ht.Gorenflo(STEAM["P"], STEAM["Pc"], Te=superheat, CASRN="7732-18-5"))


@BOILING
def convection(flux, quality, bore, superheat):
    """Shah's convection through a liquid film, which holds where no bubbles form."""
    import ht

    liquid = {name: WATER[name] for name in ("rhol", "mul", "kl", "Cpl")}
    flow = flux * np.pi * bore**2 / 4
    return np.log10(ht.Shah(m=flow, x=quality, D=bore, P=STEAM["P"], Pc=STEAM["Pc"], **liquid))
