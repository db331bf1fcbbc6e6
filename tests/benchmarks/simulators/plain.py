"""Deterministic simulators of one number."""

import numpy as np

from tests.benchmarks.simulators import Log, over


@over(flow=Log(0.01, 0.3), bore=(0.008, 0.025), length=(1, 6), viscosity=Log(5e-4, 8e-3))
def tube(flow, bore, length, viscosity):
    """Effectiveness of a heated tube of glycol and water, by ht. It jumps where the flow turns turbulent."""
    import ht

    heat_capacity, conductivity = 3600, 0.45
    reynolds, prandtl = 4 * flow / (np.pi * bore * viscosity), heat_capacity * viscosity / conductivity
    nusselt = ht.Nu_conv_internal(reynolds, prandtl, eD=1e-4, Di=bore, x=length)
    return ht.effectiveness_from_NTU(nusselt * conductivity * np.pi * length / (flow * heat_capacity), 0)


@over(flow=Log(0.5, 8), quality=Log(0.002, 0.2), bore=(0.08, 0.15), slope=(-10, 45), bar=Log(5, 50))
def flowline(flow, quality, bore, slope, bar):
    """Pressure gradient in Pa/m of oil and gas, by fluids: Beggs and Brill's four flow regimes."""
    from fluids.two_phase import Beggs_Brill

    fluid = {"rhol": 820, "rhog": 0.8 * bar, "mul": 3e-3, "mug": 1.3e-5, "sigma": 0.025}
    return Beggs_Brill(m=flow, x=quality, P=1e5 * bar, D=bore, angle=slope, roughness=5e-5, **fluid)


@over(outer=(70, 130), inner=(40, 140), wavelength=(450, 700), angle=(0, 50))
def coating(outer, inner, wavelength, angle):
    """Reflectance of glass under MgF₂ and ZrO₂, with thicknesses in nm, by tmm: smooth fringes."""
    import tmm

    layers = [1, 1.38, 2.1, 1.52], [np.inf, outer, inner, np.inf]
    return tmm.unpolarized_RT(*layers, np.radians(angle), wavelength)["R"]


@over(approach=(2.5, 5), mass=Log(0.3, 1.5), inclination=(0, np.pi))
def flyby(approach, mass, inclination):
    """Eccentricity of a planet at 1 au after a star has passed on a parabola, by REBOUND."""
    import rebound

    system, lead = rebound.Simulation(), 60
    system.add(m=1)
    system.add(a=1, f=-lead)
    # Barker's equation gives the star's true anomaly at `lead` before its closest approach.
    mean_anomaly = -lead * np.sqrt((1 + mass) / (2 * approach**3))
    anomaly = 2 * np.arctan(2 * np.sinh(np.arcsinh(1.5 * mean_anomaly) / 3))
    # REBOUND takes no exact parabola.
    excess = 1e-6
    system.add(m=mass, a=-approach / excess, e=1 + excess, inc=inclination, f=anomaly)
    system.integrate(2 * lead)
    return system.particles[1].orbit(primary=system.particles[0]).e


@over(temperature=Log(300, 900), bar=Log(10, 300))
def compressibility(temperature, bar):
    """Compressibility factor of nitrous oxide from just below its critical temperature, by CoolProp."""
    from CoolProp.CoolProp import PropsSI

    return PropsSI("Z", "T", temperature, "P", 1e5 * bar, "NitrousOxide")


@over(
    span=(6, 14),
    storey=(3, 4.5),
    lower=Log(1e4, 8e4),
    upper=Log(1e4, 8e4),
    beam=Log(2e4, 2e5),
    footing=Log(1e3, 1e5),
    wind=(5, 30),
    lean=(0, 0.02),
)
def frame(span, storey, lower, upper, beam, footing, wind, lean):
    """Sway in m of a two-storey steel frame on flexible footings, by anaStruct, in kN and m: smooth."""
    from anastruct import SystemElements

    system = SystemElements(EA=2e6)
    left, right = ([[x + lean * level * storey, level * storey] for level in range(3)] for x in (0, span))
    for level, column in enumerate((lower, upper), start=1):
        system.add_element([left[level - 1], left[level]], EI=column)
        system.add_element([right[level - 1], right[level]], EI=column)
        system.q_load(-20, system.add_element([left[level], right[level]], EI=beam), direction="y")
        system.point_load(system.find_node_id(left[level]), Fx=wind)
    for foot in (left[0], right[0]):
        system.add_support_hinged(system.find_node_id(foot))
        system.add_support_spring(system.find_node_id(foot), translation=3, k=footing, roll=True)
    system.solve()
    return abs(system.get_node_displacements(system.find_node_id(left[2]))["ux"])
