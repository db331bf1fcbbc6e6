"""The accuracy cases, their fixed designs and their test points."""

import hashlib
import inspect
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.stats import qmc

from tests.benchmarks import physics, shapes

CHEAP_COST = 0.02
"""The cost of a cheap source's run, where the target's costs 1."""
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
    """The outside program or Python package that the target calls."""

    @property
    def budget(self):
        return self.runs + len(self.cheap) * self.cheap_runs * CHEAP_COST

    @property
    def available(self):
        return self.needs is None or bool(shutil.which(self.needs) or find_spec(self.needs))

    def design(self, seed):
        """(X, y) for each source, the target first. Cheap sources share the target's points, as MFK needs."""
        rng = np.random.default_rng(seed)
        X = hypercube(self.runs, self.dim, rng)
        runs = [(X, self.target(X))]
        for source in self.cheap:
            points = np.vstack([X, qmc.Halton(self.dim, rng=rng).random(self.cheap_runs - self.runs)])
            runs.append((points, source(points)))
        return runs

    def holdout(self):
        """Test points and the target's values there. An outside solver gives fewer, kept on disk."""
        X = qmc.Sobol(self.dim, rng=2718).random(1024 if self.needs else 4096)
        if not self.needs:
            return X, self.target(X)
        digest = hashlib.sha256(inspect.getsource(self.target).encode() + X.tobytes()).hexdigest()
        path = CACHE / f"{self.name}-{digest[:12]}.npy"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            np.save(path, self.target(X))
        return X, np.load(path)


def hypercube(n, dim, rng):
    """A Latin hypercube of low discrepancy."""
    return qmc.LatinHypercube(dim, optimization="random-cd", rng=rng).random(n)


def relative_error(mean, truth):
    """The root mean squared error, in standard deviations of the truth."""
    return float(np.linalg.norm(mean - truth) / np.linalg.norm(truth - truth.mean()))


SECTORS = tuple(partial(shapes.swell_sector, heading=heading) for heading in (0.4, 2.5, 4.6))
CASES = {
    case.name: case
    for case in (
        Case("island2", "sharp", 2, 80, shapes.island),
        Case("meander2", "sharp", 2, 70, shapes.meander),
        Case("crossing2", "sharp", 2, 70, shapes.crossing),
        Case("hotspot3", "sharp", 3, 80, shapes.hotspot),
        Case("sparse16", "sharp", 16, 100, shapes.sparse),
        Case("strut3", "sharp", 3, 70, physics.strut),
        Case("snap2", "sharp", 2, 60, physics.snap),
        Case("resonance2", "sharp", 2, 60, physics.resonance),
        Case("epidemic3", "sharp", 3, 70, physics.epidemic),
        Case("amplifier3", "sharp", 3, 80, physics.amplifier, needs="ngspice"),
        Case("ignition3", "sharp", 3, 70, physics.ignition, needs="cantera"),
        Case("projectile5", "smooth", 5, 50, physics.projectile),
        Case("pendulum3", "smooth", 3, 60, physics.pendulum),
        Case("pond2", "regional", 2, 20, shapes.pond, (shapes.pond_middle, shapes.pond_rim), 120),
        Case("sectors3", "regional", 3, 24, shapes.swell, SECTORS, 150),
        Case(
            "slab3",
            "regional",
            3,
            16,
            physics.slab,
            (partial(physics.slab, terms=1), physics.half_space),
            120,
        ),
        Case(
            "predators4",
            "global",
            4,
            16,
            physics.predators,
            (partial(physics.predators, crowding=0, steps=8),),
            150,
        ),
    )
}
