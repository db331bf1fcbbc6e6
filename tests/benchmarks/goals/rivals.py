"""The peers. Each takes a task and a seed, and gives what `truths.miss` takes and the times of its asks."""

from functools import partial
from time import process_time

import numpy as np
from scipy import stats

from tests.benchmarks.cases import hypercube
from tests.benchmarks.goals import truths
from tests.benchmarks.goals.tasks import steel

REACH = 5.0
"""In standard deviations, of the designs for an event that cover its tails."""


def first_design(task, seed, few):
    """Of either size that a campaign starts with."""
    return hypercube((task.dim + 3) * (1 if few else 2), task.dim, np.random.default_rng(seed))


def sequential(task, ask, X):
    Y, times = task.simulate(X), []
    while len(X) < task.budget:
        start = process_time()
        x = np.reshape(ask(X, Y), (1, -1))
        times.append(process_time() - start)
        X, Y = np.vstack([X, x]), np.vstack([Y, task.simulate(x)])
    return X, Y, times


def botorch(task, seed, few):
    """Log expected improvement with the limit, or of the hypervolume with the scorer's own reference point.

    It is told that there is no noise, and a known objective is given as a composite one.
    """
    import torch
    from botorch.acquisition import qLogExpectedImprovement
    from botorch.acquisition.analytic import LogConstrainedExpectedImprovement
    from botorch.acquisition.multi_objective.logei import qLogExpectedHypervolumeImprovement
    from botorch.acquisition.objective import GenericMCObjective
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)

    def ask(X, Y):
        X, Y = torch.tensor(X), -torch.tensor(Y)
        learnt = Y[:, 1:] if task.known else Y
        model = SingleTaskGP(X, learnt, 1e-6 * learnt.var(dim=0).expand_as(learnt))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        best = torch.where((Y[:, 1:] >= 0).all(dim=1), Y[:, 0], Y[:, 0].min()).max()
        if task.kind == "front":
            corner = -torch.tensor(truths.reference(truths.truth(task)))
            gain = qLogExpectedHypervolumeImprovement(model, corner, FastNondominatedPartitioning(corner, Y))
        elif task.known:
            known = GenericMCObjective(lambda samples, X: 0 * samples[..., 0] - steel(X))
            gain = qLogExpectedImprovement(
                model, best, objective=known, constraints=[lambda Z: -Z[..., 0]], eta=1e-4
            )
        else:
            limits = dict.fromkeys(range(1, Y.shape[1]), (0, None))
            gain = LogConstrainedExpectedImprovement(model, best, 0, limits)
        bounds = torch.tensor([[0.0], [1.0]], dtype=X.dtype).expand(2, task.dim)
        return optimize_acqf(gain, bounds, q=1, num_restarts=8, raw_samples=256)[0].numpy()

    return sequential(task, ask, first_design(task, seed, few))[1:]


def egobox(task, seed, cautious, few):
    """Log expected improvement: within the limit's upper trust bound, or times its probability."""
    from egobox import ConstraintStrategy, Egor

    options = {"cstr_strategy": ConstraintStrategy.UTB} if cautious else {"cstr_infill": True}
    egor = Egor([[0.0, 1.0]] * task.dim, n_cstr=task.limits, seed=seed, **options)
    # It takes an excess of 1e-4 for none, so the limit is moved by as much.
    moved = np.append(0, np.full(task.limits, 1e-4))
    return sequential(task, lambda X, Y: egor.suggest(X, Y + moved), first_design(task, seed, few))[1:]


def kriging(X, y, smoothness, start=None):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern

    spread = X.std(axis=0).mean()
    kernel = start or ConstantKernel() * Matern(
        np.full(X.shape[1], 4 * spread), (spread / 10, 1e3), smoothness
    )
    restarts = 0 if start else 2
    options = {"alpha": 1e-9, "normalize_y": True, "n_restarts_optimizer": restarts, "random_state": 0}
    return GaussianProcessRegressor(kernel, **options).fit(X, y)


def ak_mcs(task, seed, smoothness):
    """Echard's U criterion. Its population is widened so that it reaches a rare event at all.

    Its estimate is the kriging mean's exact probability, which spares it the population's sampling error.
    """
    rng, model = np.random.default_rng(seed), None
    population = 1.6 * stats.norm.ppf(stats.qmc.Sobol(task.dim, rng=rng).random(2**15))
    population = population[np.linalg.norm(population, axis=1) < 6]

    def ask(X, Y):
        nonlocal model
        model = kriging(X, Y[:, 0], smoothness, model and model.kernel_)
        mean, std = model.predict(population, return_std=True)
        return population[np.argmin(abs(mean) / np.maximum(std, 1e-12))]

    X, Y, times = sequential(task, ask, 1.6 * stats.norm.ppf(hypercube(12, task.dim, rng)))
    return truths.probability(task, kriging(X, Y[:, 0], smoothness, model.kernel_).predict), times


def chaos(task, seed, wide):
    """OpenTURNS' sparse polynomial chaos by least-angle regression, on a design that may cover the tails."""
    import openturns as ot

    shares = hypercube(task.budget, task.dim, np.random.default_rng(seed))
    X = REACH * (2 * shares - 1) if wide else stats.norm.ppf(shares)
    marginal = ot.Uniform(-REACH, REACH) if wide else ot.Normal()
    basis = ot.OrthogonalProductPolynomialFactory([marginal] * task.dim)
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    algorithm = ot.FunctionalChaosAlgorithm(
        ot.Sample(X),
        ot.Sample(task.simulate(X)),
        ot.JointDistribution([marginal] * task.dim),
        ot.FixedStrategy(basis, basis.getEnumerateFunction().getBasisSizeFromTotalDegree(3)),
        ot.LeastSquaresStrategy(selection),
    )
    algorithm.run()
    model = algorithm.getResult().getMetaModel()
    return truths.probability(task, lambda Z: np.array(model(ot.Sample(Z)))), []


def emulator(task, seed, smoothness):
    """A Latin hypercube and a process for each principal component, whose variance joins the data's."""
    X = hypercube(task.budget, task.dim, np.random.default_rng(seed))
    Y = (task.simulate(X) - task.measured) / task.std
    basis = np.linalg.svd(Y - Y.mean(axis=0), full_matrices=False)[2][:8]
    models = [kriging(X, score, smoothness) for score in (Y @ basis.T).T]

    def log_likelihood(X):
        mean, std = np.stack([model.predict(X, return_std=True) for model in models], axis=-1)
        return -(mean**2 / (1 + std**2) + np.log1p(std**2)).sum(axis=1) / 2

    return truths.annealed(log_likelihood, task.dim), []


def from_both_designs(**peers):
    return {
        name + "_few" * few: partial(peer, few=few) for name, peer in peers.items() for few in (False, True)
    }


RIVALS = {
    "optimum": from_both_designs(
        botorch=botorch,
        egobox_bound=partial(egobox, cautious=True),
        egobox_product=partial(egobox, cautious=False),
    ),
    "front": from_both_designs(botorch=botorch),
    "probability": {
        "ak_mcs_gaussian": partial(ak_mcs, smoothness=np.inf),
        "ak_mcs_matern": partial(ak_mcs, smoothness=2.5),
        "chaos": partial(chaos, wide=False),
        "chaos_wide": partial(chaos, wide=True),
    },
    "match": {
        "emulator_gaussian": partial(emulator, smoothness=np.inf),
        "emulator_matern": partial(emulator, smoothness=2.5),
    },
}
