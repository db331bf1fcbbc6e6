"""Other libraries behind one interface.

A fit takes runs by source, [(X, y), ...] with the target first, and a seed. It returns a function from
points (m, d) to the mean and the standard deviation, each (m,). A fit that knows one source uses the target.
"""

import numpy as np
from scipy.stats import qmc

from tests.benchmarks.cases import hypercube

CANDIDATES = 512


def mean_and_std(mean, variance):
    return np.ravel(mean), np.sqrt(np.maximum(np.ravel(variance), 0))


def libkriging(runs, seed, **options):
    """libKriging's Kriging: inputs and output normalised, otherwise the defaults."""
    import pylibkriging

    X, y = runs[0]
    model = pylibkriging.Kriging(y, np.asfortranarray(X), "matern5_2", normalize=True, **options)
    return lambda Z: tuple(map(np.ravel, model.predict(np.asfortranarray(Z))[:2]))


def libkriging_mlp(runs, seed):
    """libKriging's MLPKriging: 8 tanh units, one feature more than inputs (at most 4), 300 Adam steps."""
    import pylibkriging

    X, y = runs[0]
    features = min(X.shape[1] + 1, 4)
    model = pylibkriging.MLPKriging(
        y,
        np.asfortranarray(X),
        [8],
        features,
        "tanh",
        "matern5_2",
        normalize=True,
        parameters={"max_iter_adam": "300"},
    )
    return lambda Z: tuple(map(np.ravel, model.predict(np.asfortranarray(Z))[:2]))


def egobox(runs, seed, kernel="SQUARED_EXPONENTIAL"):
    """egobox's Gpx with its defaults."""
    from egobox import CorrelationSpec, Gpx

    model = Gpx.builder(corr_spec=getattr(CorrelationSpec, kernel), seed=seed).fit(*runs[0])
    return lambda Z: mean_and_std(model.predict(Z), model.predict_var(Z))


def sklearn(runs, seed, learn_from=None, noise=False):
    """scikit-learn's regressor: a scaled Matérn 5/2 kernel with a length for each input, one start.

    Where only predictions are timed, `learn_from` says how many of the runs the kernel is learnt from.
    """
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    X, y = runs[0]
    # With the default bounds, the first step can land on lengths of 1e-5, where the likelihood is flat.
    kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(X.shape[1]), (0.05, 1e3), nu=2.5)
    if noise:
        kernel += kernels.WhiteKernel(0.1)
    model = GaussianProcessRegressor(kernel, alpha=1e-8, normalize_y=True, random_state=seed)
    model.fit(X[:learn_from], y[:learn_from])
    if learn_from:
        model.set_params(kernel=model.kernel_, optimizer=None).fit(X, y)
    return lambda Z, std=True: model.predict(Z, return_std=std)


def smt_trained(model, *levels):
    """Train an SMT model on (X, y) of each level, from the cheapest to the target."""
    for level, (X, y) in enumerate(levels[:-1]):
        model.set_training_values(X, y, name=level)
    model.set_training_values(*levels[-1])
    model.train()
    return lambda Z: mean_and_std(model.predict_values(Z), model.predict_variances(Z))


def smt(runs, seed, **options):
    """SMT's KRG with its defaults."""
    from smt.surrogate_models import KRG

    return smt_trained(KRG(print_global=False, seed=seed, **options), runs[0])


def smt_mfk(runs, seed, chain=(1,)):
    """SMT's MFK with its defaults, on the cheap sources numbered in `chain`, the least trusted first."""
    from smt.applications import MFK

    return smt_trained(MFK(print_global=False, seed=seed), *(runs[source] for source in (*chain, 0)))


def smt_gekpls(runs, seed, gradient):
    """SMT's GEKPLS with a component and an extra point for each input."""
    from smt.design_space import DesignSpace
    from smt.surrogate_models import GEKPLS

    X, y = runs[0]
    dim = X.shape[1]
    space = DesignSpace(np.tile([0.0, 1.0], (dim, 1)))
    model = GEKPLS(design_space=space, n_comp=dim, extra_points=dim, print_global=False, seed=seed)
    for index, slope in enumerate(gradient(X).T):
        model.set_training_derivatives(X, slope[:, None], index)
    return smt_trained(model, (X, y))


def hetgpy_model(X, y):
    from hetgpy import hetGP

    model = hetGP()
    model.mle(X, y, covtype="Matern5_2", settings={"trace": -1})
    return model


def hetgpy(runs, seed):
    """hetGPy's hetGP with a Matérn 5/2 kernel. It takes constant noise where that is more likely."""
    model = hetgpy_model(*runs[0])

    def predict(Z):
        prediction = model.predict(Z)
        return mean_and_std(prediction["mean"], prediction["sd2"])

    return predict


def principal_components(runs, seed, fit):
    """A process for each principal component, up to 99.99% of the variance or 20 of them."""
    X, Y = runs[0]
    centre = Y.mean(axis=0)
    scores, sizes, modes = np.linalg.svd((Y - centre).reshape(len(Y), -1), full_matrices=False)
    count = min(np.searchsorted(np.cumsum(sizes**2), 0.9999 * np.sum(sizes**2)) + 1, 20)
    fits = [fit([(X, np.ascontiguousarray(column))], seed) for column in (scores * sizes).T[:count]]
    modes = modes[:count].reshape(count, *centre.shape)

    def predict(Z):
        means, stds = np.transpose([component(Z) for component in fits], (1, 2, 0))
        return centre + np.tensordot(means, modes, 1), np.sqrt(np.tensordot(stds**2, modes**2, 1))

    return predict


def gpytorch_gradients(runs, seed, gradient):
    """GPyTorch's Matérn 5/2 process of values and derivatives, with a length for each input, by L-BFGS."""
    import gpytorch
    import torch
    from botorch.models.gpytorch import GPyTorchModel
    from botorch.optim.fit import fit_gpytorch_mll_scipy

    X, y = runs[0]
    dim = X.shape[1]

    class Model(gpytorch.models.ExactGP, GPyTorchModel):
        def forward(self, x):
            return gpytorch.distributions.MultitaskMultivariateNormal(self.mean(x), self.kernel(x))

    likelihood = gpytorch.likelihoods.MultitaskGaussianLikelihood(
        dim + 1, has_global_noise=False, noise_constraint=gpytorch.constraints.GreaterThan(1e-8)
    )
    model = Model(torch.tensor(X), torch.tensor(np.c_[y - y.mean(), gradient(X)] / y.std()), likelihood)
    model.mean = gpytorch.means.ConstantMeanGrad()
    model.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.Matern52KernelGrad(ard_num_dims=dim))
    fit_gpytorch_mll_scipy(gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model.double()))

    def predict(Z):
        with torch.no_grad():
            parts = [model.eval()(block) for block in torch.tensor(Z).split(128)]
            mean, variance = torch.cat([p.mean for p in parts]), torch.cat([p.variance for p in parts])
        return mean_and_std(y.mean() + y.std() * mean[:, 0].numpy(), y.var() * variance[:, 0].numpy())

    return predict


def botorch_model(runs, seed):
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import MultiTaskGP, SingleTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    y = torch.tensor(np.concatenate([y for _, y in runs])[:, None])
    if len(runs) == 1:
        model = SingleTaskGP(torch.tensor(runs[0][0]), y)
    else:
        X = np.vstack([np.c_[X, np.full(len(X), source)] for source, (X, _) in enumerate(runs)])
        model = MultiTaskGP(torch.tensor(X), y, task_feature=-1, output_tasks=[0])
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def botorch_predictor(model):
    import torch

    def predict(Z):
        with torch.no_grad():
            parts = [model.posterior(block) for block in torch.tensor(Z).split(512)]
            return mean_and_std(torch.cat([p.mean for p in parts]), torch.cat([p.variance for p in parts]))

    return predict


def botorch(runs, seed):
    """BoTorch's SingleTaskGP with its defaults."""
    return botorch_predictor(botorch_model(runs[:1], seed))


def botorch_multitask(runs, seed):
    """BoTorch's MultiTaskGP on all sources, with its defaults."""
    return botorch_predictor(botorch_model(runs, seed))


def botorch_ask(runs, seed):
    """Fit a SingleTaskGP and minimise its variance integrated over 256 points: 128 screened, 4 refined."""
    import torch
    from botorch.acquisition import qNegIntegratedPosteriorVariance
    from botorch.optim import optimize_acqf

    model, dim = botorch_model(runs, seed), runs[0][0].shape[1]
    criterion = qNegIntegratedPosteriorVariance(model, torch.tensor(qmc.Sobol(dim, rng=seed).random(256)))
    bounds = torch.tensor([[0.0] * dim, [1.0] * dim], dtype=torch.float64)
    optimize_acqf(criterion, bounds, q=1, num_restarts=4, raw_samples=128)
    return botorch_predictor(model)


class DeepGP:
    """A dgpsi model that keeps its state as runs arrive."""

    def __init__(self, X, y, seed, iterations):
        import dgpsi

        np.random.seed(seed)
        dgpsi.nb_seed(seed)
        self.shift, self.scale = y.mean(), y.std()
        self.model = dgpsi.dgp(X, self.standard(y))
        self.model.train(iterations, disable=True)

    def standard(self, y):
        return (y[:, None] - self.shift) / self.scale

    def update(self, X, y, iterations):
        self.model.update_xy(X, self.standard(y))
        if iterations:
            self.model.train(iterations, disable=True)

    def predict(self, Z, imputations=10):
        import dgpsi

        mean, std = mean_and_std(*dgpsi.emulator(self.model.estimate(), N=imputations).predict(Z))
        return self.shift + self.scale * mean, self.scale * std


def dgpsi(runs, seed):
    """dgpsi's default two-layer deep GP on a standardised output: 300 iterations, 10 imputations."""
    return DeepGP(*runs[0], seed, iterations=300).predict


def grow(case, seed, choose):
    """Spend the budget on the target: a third on a Latin hypercube, the rest where `choose(X, y)` says."""
    rng = np.random.default_rng(seed)
    X = hypercube(round(case.budget / 3), case.dim, rng)
    y = case.run(X, rng)
    while len(y) + 1 <= case.budget:
        point = choose(X, y)
        X, y = np.vstack([X, point]), np.concatenate([y, case.run(point, rng)])
    return X, y


def least_known(predict, dim, rng):
    candidates = qmc.Sobol(dim, rng=rng).random(CANDIDATES)
    variance = predict(candidates)[1].reshape(CANDIDATES, -1) ** 2
    return candidates[[variance.sum(axis=1).argmax()]]


def hetgpy_sequential(case, seed):
    """hetGPy's hetGP, refitted for each run, which goes to its least IMSPE from 4 starts or repeats a run."""
    from hetgpy.IMSE import IMSPE_optim

    np.random.seed(seed)
    control = {"tol_dist": 1e-4, "tol_diff": 1e-4, "multi_start": 4, "maxit": 50}

    def choose(X, y):
        return IMSPE_optim(hetgpy_model(X, y), h=0, control=control)["par"].reshape(1, -1)

    return hetgpy([grow(case, seed, choose)], seed)


def by_variance(case, seed, fit):
    """Each run goes to the largest variance among 512 new candidates, after a full refit."""
    rng = np.random.default_rng(seed)
    return fit([grow(case, seed, lambda X, y: least_known(fit([(X, y)], seed), case.dim, rng))], seed)


def dgpsi_sequential(case, seed):
    """Each run goes to the largest variance among 512 new candidates, from 2 imputations.

    The first design gets 120 iterations, every fifth run 20 more, and the end 100 more and 10 imputations.
    """
    rng, deep = np.random.default_rng(seed), None

    def choose(X, y):
        nonlocal deep
        if deep is None:
            deep = DeepGP(X, y, seed, iterations=120)
        else:
            deep.update(X, y, iterations=0 if len(y) % 5 else 20)
        return least_known(lambda Z: deep.predict(Z, imputations=2), case.dim, rng)

    X, y = grow(case, seed, choose)
    deep.update(X, y, iterations=100)
    return deep.predict
