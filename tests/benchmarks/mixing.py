"""Try De Lozzo and Le Gratiet's method on a thermal case: python -m tests.benchmarks.mixing

Every model is fitted to the same nested designs of the quenched plate in campaigns/thermal. Errors are root
mean squared, over the standard deviation of the truth.
"""

import runpy
from pathlib import Path

import numpy as np
from scipy.stats import qmc

from doe_engine.gp.threads import one_thread
from doe_engine.plugin import Runs
from doe_engine.plugin.derived import predict
from doe_engine.plugin.registry import Registry
from tests.benchmarks.cases import Case, relative_error

QUENCH = runpy.run_path(str(Path(__file__).parents[2] / "campaigns" / "thermal" / "quench.py"))
DESIGNS = 5
KRIGED = {"name": "cokriging", "model": "stationary"}
MODELS = {
    "kriging of the target alone": ({"name": "stationary"}, [0]),
    "co-kriging, lumped": (KRIGED, [0, 1]),
    "co-kriging, semi-infinite": (KRIGED, [0, 2]),
    "averaged co-kriging, semi-infinite": (KRIGED | {"form": "averaged"}, [0, 2]),
    "mixture, literal": ({"name": "mixture", "literal": True}, [0, 1, 2]),
    "mixture": ({"name": "mixture", "model": "stationary"}, [0, 1, 2]),
    "gated": ({"name": "gated", "model": "stationary"}, [0, 1, 2]),
}
"""Each with the sources that it sees."""


def surface(model):
    return lambda X: np.array([QUENCH[model](*x)["surface"] for x in [20, 1] * np.array([1000, 3000]) ** X])


def main():
    cheap = surface("lumped"), surface("semi_infinite")
    plate = Case("plate", "fidelity", 2, 15, surface("finite_differences"), cheap, 60)
    designs, X = [plate.design(seed) for seed in range(DESIGNS)], qmc.Sobol(2, rng=0).random(128)
    truth = plate.target(X)
    print("| model | error | cover |\n| --- | --- | --- |")
    for name, (choice, sources) in MODELS.items():
        surrogate, scores = Registry().surrogate(choice), []
        for design in designs:
            data = [Runs(*design[source]) for source in sources]
            learnt = surrogate.learn(data, None, np.random.default_rng(0))
            mean, variance = predict(surrogate.fit(data, learnt), X)
            scores.append(
                (relative_error(mean, truth), np.mean(abs(mean - truth) <= 1.96 * np.sqrt(variance)))
            )
        print("| {} | {:.2g} | {:.2f} |".format(name, *np.median(scores, axis=0)), flush=True)


if __name__ == "__main__":
    with one_thread():
        main()
