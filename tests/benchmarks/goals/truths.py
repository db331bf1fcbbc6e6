"""Each task's true answer, from very many runs of its simulator, and how far another answer misses it."""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np
from scipy import optimize, stats

from tests.benchmarks.cases import CACHE

RADII = np.arange(0.0, 7.0)
WALKERS, STAGES, STEPS = 192, 30, 12


def truth(task):
    """An optimum's value, a front, a probability, or draws of a posterior."""
    code = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("tasks.py", "truths.py"))
    path = CACHE / f"goal-{task.name}-{hashlib.sha256(code).hexdigest()[:12]}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, FINDERS[task.kind](task, task.quick or task.simulate))
    return np.load(path)


def optimum(task, simulate):
    """The best of an evolution and of local searches, many where the simulator is quick."""
    run, bounds = cache(lambda *x: simulate(np.array([x]))[0]), [(0, 1)] * task.dim
    problem = {
        "bounds": bounds,
        "constraints": optimize.NonlinearConstraint(lambda x: run(*x)[1:], -np.inf, 0),
    }
    ends = [
        optimize.minimize(lambda x: run(*x)[0], start, method="SLSQP", tol=1e-9, **problem).x
        for start in np.random.default_rng(0).random((200 if task.quick else 2, task.dim))
    ]
    options = {"popsize": 10, "maxiter": 250, "tol": 1e-7, "polish": False, "rng": 0}
    ends.append(optimize.differential_evolution(lambda x: run(*x)[0], **problem, **options).x)
    found = simulate(np.array(ends))
    return found[found[:, 1:].max(axis=1) < 1e-7, 0].min()


def front(task, simulate):
    return staircase(
        simulate(np.stack(np.meshgrid(*[np.linspace(0, 1, 41)] * task.dim), -1).reshape(-1, task.dim))
    )


def staircase(Y):
    """The undominated rows of two objectives."""
    Y = Y[np.lexsort(Y.T[::-1])]
    return Y[Y[:, 1] < np.minimum.accumulate(np.append(np.inf, Y[:-1, 1]))]


def reference(true_front):
    return true_front.max(axis=0) + 0.1 * np.ptp(true_front, axis=0)


def hypervolume(Y, corner):
    steps = staircase(np.minimum(Y, corner))
    return np.diff(np.append(steps[:, 0], corner[0])) @ (corner[1] - steps[:, 1])


def probability(task, margin, count=2**14):
    """Directional sampling: along each direction, the χ mass beyond the first radius where it happens."""
    rays = stats.norm.ppf(stats.qmc.Sobol(task.dim, rng=0).random(count))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    outer = np.full(count, np.inf)
    for radius in RADII[1:]:
        left = np.flatnonzero(np.isinf(outer))
        outer[left[margin(radius * rays[left]).ravel() > 0] if len(left) else left] = radius
    rays, outer = rays[np.isfinite(outer)], outer[np.isfinite(outer)]
    inner = outer - 1
    for _ in range(10 if len(rays) else 0):
        middle = (inner + outer) / 2
        happens = margin(middle[:, None] * rays).ravel() > 0
        inner, outer = np.where(happens, inner, middle), np.where(happens, middle, outer)
    return stats.chi.sf((inner + outer) / 2, task.dim).sum() / count


def posterior(task, simulate):
    measured = task.measured
    return annealed(lambda X: -np.square((simulate(X) - measured) / task.std).sum(axis=1) / 2, task.dim)


def annealed(log_likelihood, dim):
    """Draws in the cube: differential evolution, with the walkers resampled as the likelihood sharpens."""
    rng, kept, before = np.random.default_rng(0), [], 0
    logs = log_likelihood(X := rng.random((WALKERS, dim)))
    for power in [*np.geomspace(min(1, 1 / logs.std()), 1, STAGES), *[1] * STAGES]:
        if power > before:
            weights = np.exp((power - before) * (logs - logs.max()))
            rows = rng.choice(WALKERS, WALKERS, p=weights / weights.sum())
            X, logs = X[rows], logs[rows]
        for _ in range(STEPS):
            sizes = 10 ** rng.uniform(-2, 0, (WALKERS, 1))
            new = X + sizes * (rng.permutation(X) - rng.permutation(X))
            rows = np.flatnonzero(((new > 0) & (new < 1)).all(axis=1))
            found = log_likelihood(new[rows])
            taken = power * (found - logs[rows]) > -rng.exponential(size=len(rows))
            X[rows[taken]], logs[rows[taken]] = new[rows[taken]], found[taken]
        kept.append(X.copy())
        before = power
    return np.concatenate(kept[-STAGES * 2 // 3 :])


FINDERS = {"optimum": optimum, "front": front, "probability": probability, "match": posterior}


def miss(task, found):
    """Of an optimum's or a front's results (n, outputs), a probability, or a posterior's draws."""
    true = truth(task)
    if task.kind == "optimum":
        return float((found[(found[:, 1:] <= 0).all(axis=1), 0].min(initial=np.inf) - true) / abs(true))
    if task.kind == "front":
        return float(1 - hypervolume(found, reference(true)) / hypervolume(true, reference(true)))
    if task.kind == "probability":
        return float(abs(found / true - 1))
    return float(
        np.mean([stats.wasserstein_distance(a, b) / b.std() for a, b in zip(found.T, true.T, strict=True)])
    )
