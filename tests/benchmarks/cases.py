"""The accuracy cases, their fixed designs and their test points."""

import hashlib
import inspect
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.stats import qmc

from tests.benchmarks import shapes
from tests.benchmarks.simulators import arrays, fidelity, noisy, plain

CHEAP_COST = 0.02
"""The cost of a cheap source's run, where the target's costs 1."""
STEP = 1e-5
"""Of central differences: about the cube root of the machine's precision."""
CACHE = Path.home() / ".cache" / "doe-engine-benchmarks"


@dataclass(frozen=True)
class Case:
    """A simulator on the unit cube, with the runs that a fixed design spends on each source."""

    name: str
    family: str
    dim: int
    runs: int
    target: Callable
    cheap: tuple[Callable, ...] = ()
    cheap_runs: int = 0
    needs: str | None = None
    """The Python package that the target calls."""
    mean: Callable | None = None
    """The expectation of a noisy target."""
    axes: dict = field(default_factory=dict)
    """Those of a result that is an array, as a campaign declares them."""

    @property
    def budget(self):
        return self.runs + len(self.cheap) * self.cheap_runs * CHEAP_COST

    @property
    def available(self):
        return self.needs is None or find_spec(self.needs) is not None

    def run(self, X, rng, source=0):
        """A source's results (n, *axes). The target is source 0."""
        return self.target(X, rng=rng) if self.mean else (self.target, *self.cheap)[source](X)

    def gradient(self, X):
        """The target's derivatives (n, d), in place of an adjoint solver's."""
        steps = STEP * np.eye(self.dim)
        return np.transpose([self.target(X + step) - self.target(X - step) for step in steps]) / (2 * STEP)

    def scored(self, Y):
        """What is scored of the target's results: the largest magnitude where the family is `derived`."""
        return np.abs(Y).max(axis=1) if self.family == "derived" else Y

    def design(self, seed):
        """(X, y) for each source, the target first. Cheap sources share the target's points, as MFK needs."""
        rng = np.random.default_rng(seed)
        X = hypercube(self.runs, self.dim, rng)
        runs = [(X, self.run(X, rng))]
        for source in self.cheap:
            points = np.vstack([X, qmc.Halton(self.dim, rng=rng).random(self.cheap_runs - self.runs)])
            runs.append((points, source(points)))
        return runs

    def holdout(self):
        """Test points, and the noise-free truth there. A real simulator gives fewer than a formula."""
        X = qmc.Sobol(self.dim, rng=2718).random(256 if self.axes else 1024 if self.needs else 4096)
        return X, self.scored(self._cached("truth", self.mean or self.target, X))

    def fresh_runs(self):
        """What a new run gives at each test point, noise included."""
        X, truth = self.holdout()
        return (
            self._cached("fresh", partial(self.run, rng=np.random.default_rng(2718)), X)
            if self.mean
            else truth
        )

    def _cached(self, kind, simulate, X):
        if not self.needs:
            return simulate(X)
        code = inspect.getsource(inspect.getmodule(self.target))
        path = (
            CACHE / f"{self.name}-{kind}-{hashlib.sha256(code.encode() + X.tobytes()).hexdigest()[:12]}.npy"
        )
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            np.save(path, simulate(X))
        return np.load(path)


def hypercube(n, dim, rng):
    """A Latin hypercube of low discrepancy."""
    return qmc.LatinHypercube(dim, optimization="random-cd", rng=rng).random(n)


def relative_error(mean, truth):
    """The root mean squared error over the truth's spread, which for a curve is about the mean curve."""
    return float(np.linalg.norm(mean - truth) / np.linalg.norm(truth - truth.mean(axis=0)))


def draw_half(groups, seed):
    """The names of every other case, once each group is shuffled, so that both halves have every kind."""
    lots = random.Random(seed)
    shuffled = [case for group in groups for case in sorted(group, key=lambda _: lots.random())]
    return frozenset(case.name for case in shuffled[::2])


_COARSE_MEMBRANE, _DIRECT_GRID = partial(fidelity.membrane, cells=5), partial(fidelity.grid, direct=True)
_BOILING_LIMITS = fidelity.pool_boiling, fidelity.convection
_ANGLE, _FREQUENCY = {"angle": arrays.ANGLES.tolist()}, {"frequency": arrays.MEGAHERTZ.tolist()}
_GROUND = {"east": arrays.TICKS.tolist(), "north": arrays.TICKS.tolist()}
REAL = (
    (
        Case("gas2", "physics", 2, 40, plain.compressibility, needs="CoolProp"),
        Case("flyby3", "physics", 3, 60, plain.flyby, needs="rebound"),
        Case("tube4", "physics", 4, 80, plain.tube, needs="ht"),
        Case("coating4", "physics", 4, 50, plain.coating, needs="tmm"),
        Case("flowline5", "physics", 5, 80, plain.flowline, needs="fluids"),
        Case("frame8", "physics", 8, 60, plain.frame, needs="anastruct"),
    ),
    (
        Case("calls3", "noisy", 3, 80, noisy.calls, needs="simpy", mean=noisy.mean_calls),
        Case("settling3", "noisy", 3, 60, noisy.settling, needs="fluids", mean=noisy.mean_settling),
        Case("outbreak4", "noisy", 4, 80, noisy.outbreak, needs="gillespy2", mean=noisy.mean_outbreak),
    ),
    (
        Case("membrane4", "fidelity", 4, 27, fidelity.membrane, (_COARSE_MEMBRANE,), 150, "skfem"),
        Case("boiling4", "fidelity", 4, 26, fidelity.boiling, _BOILING_LIMITS, 100, "ht"),
        Case("grid5", "fidelity", 5, 27, fidelity.grid, (_DIRECT_GRID,), 150, "pypower"),
    ),
    (
        Case("plasmon4", "curves", 4, 40, arrays.plasmon, needs="tmm", axes=_ANGLE),
        Case("lowpass5", "curves", 5, 40, arrays.lowpass, needs="skrf", axes=_FREQUENCY),
    ),
    (
        Case("plume4", "fields", 4, 40, arrays.plume, needs="skfem", axes=_GROUND),
        Case("bracket4", "fields", 4, 40, arrays.bracket, needs="skfem", axes={"cell": arrays.BRACKET_CELLS}),
    ),
    (
        Case("truss6", "derived", 6, 50, arrays.truss, needs="anastruct", axes={"bar": arrays.BARS}),
        Case("tuner4", "gradients", 4, 30, arrays.tuner, needs="skrf"),
    ),
)
SEALED = draw_half(REAL, seed=0)
"""Cases that are run only for the published table, so that no method can be shaped by them."""
FORMULAS = (
    Case("island2", "formulas", 2, 80, shapes.island),
    Case("crossing2", "formulas", 2, 70, shapes.crossing),
    Case("snap2", "formulas", 2, 60, shapes.snap),
    Case("sparse16", "formulas", 16, 100, shapes.sparse),
    Case("pond2", "formulas", 2, 20, shapes.pond, (shapes.pond_middle, shapes.pond_rim), 120),
)
CASES = {case.name: case for group in (*REAL, FORMULAS) for case in group}
