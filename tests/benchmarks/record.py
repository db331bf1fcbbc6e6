"""The peers' errors on the accuracy cases. They do not depend on the machine, so they are kept in a file.

python -m tests.benchmarks.record [CASE ...] [--peers NAME ...] adds what the file lacks.
"""

import argparse
import inspect
import json
import tempfile
import time
import warnings
from dataclasses import replace
from functools import partial
from importlib.metadata import distributions
from itertools import product
from pathlib import Path

import numpy as np
from filelock import FileLock
from threadpoolctl import threadpool_limits

from tests.benchmarks import peers
from tests.benchmarks.cases import CASES, relative_error

RECORD = Path(__file__).with_name("peer_errors.json")
PACKAGES = ("botorch", "dgpsi", "egobox", "gpytorch", "hetgpy", "pylibkriging", "scikit-learn", "smt")
SEEDS = range(3)
SEQUENTIAL, COMPONENTS = "+sequential", "pca_"
KRIGING = {
    "libkriging": peers.libkriging,
    "egobox": peers.egobox,
    "egobox_matern": partial(peers.egobox, kernel="MATERN52"),
    "sklearn": peers.sklearn,
}
NOISY_KRIGING = {
    "libkriging_nugget": partial(peers.libkriging, noise="nugget"),
    "sklearn_noise": partial(peers.sklearn, noise=True),
    "hetgpy": peers.hetgpy,
}
PCA = {COMPONENTS + name: partial(peers.principal_components, fit=fit) for name, fit in KRIGING.items()}


def fixed_peers(case):
    """The fits that get the case's fixed design, by name."""
    if case.family in ("curves", "fields"):
        return PCA
    if case.family == "noisy":
        return NOISY_KRIGING | {"smt_noise": partial(peers.smt, eval_noise=True), "botorch": peers.botorch}
    fits = KRIGING | {"libkriging_mlp": peers.libkriging_mlp, "smt": peers.smt, "botorch": peers.botorch}
    if case.family == "derived":
        return fits | PCA
    if case.family == "gradients":
        enhanced = {"smt_gekpls": peers.smt_gekpls, "gpytorch_gradients": peers.gpytorch_gradients}
        return fits | {name: partial(fit, gradient=case.gradient) for name, fit in enhanced.items()}
    if not case.cheap:
        return fits | {"dgpsi": peers.dgpsi} if case.family == "formulas" else fits
    # MFK needs ranked sources. It gets each alone and all in a chain, and the best counts in hindsight.
    sources = tuple(range(1, len(case.cheap) + 1))
    for chain in sorted({sources, *zip(sources)}):
        fits["smt_mfk_" + "".join(map(str, chain))] = partial(peers.smt_mfk, chain=chain)
    return fits | {"botorch_multitask": peers.botorch_multitask}


def sequential_peers(case):
    """The peers that choose their own runs, by name: those that are quick enough to refit for each run."""
    quick = {*KRIGING, *NOISY_KRIGING, "pca_libkriging", "pca_egobox"}
    designs = {n: partial(peers.by_variance, fit=fit) for n, fit in fixed_peers(case).items() if n in quick}
    if case.family == "noisy":
        designs["hetgpy_imspe"] = peers.hetgpy_sequential
    if case.family == "formulas" and case.dim <= 3 and not case.cheap:
        designs["dgpsi"] = peers.dgpsi_sequential
    return {name + SEQUENTIAL: design for name, design in designs.items()}


def describe(peer):
    """What a peer was given, from its docstring and options."""
    if not isinstance(peer, partial):
        return " ".join(inspect.getdoc(peer).split())
    options = (describe(v) if callable(v) else f"With {key} {v}." for key, v in peer.keywords.items())
    return " ".join([describe(peer.func), *options])


def load():
    """{"versions": {package: version}, "given": {peer: text}, "errors": {case: {peer: {seed: error}}}}."""
    return json.loads(RECORD.read_text()) if RECORD.exists() else {"versions": {}, "given": {}, "errors": {}}


def save(case, name, peer, seed, error):
    """Add one result. Several processes may record at once."""
    with FileLock(Path(tempfile.gettempdir()) / "doe-engine-peer-errors.lock"):
        record = load()
        record["versions"] |= {
            d.name.lower(): d.version for d in distributions() if d.name.lower() in PACKAGES
        }
        record["given"][name] = describe(peer)
        record["errors"].setdefault(case.name, {}).setdefault(name, {})[str(seed)] = error
        draft = RECORD.with_suffix(".tmp")
        draft.write_text(json.dumps(record, indent=1, sort_keys=True) + "\n")
        draft.replace(RECORD)


def peers_of(case, mode):
    """Every peer that competes in a mode. A fixed design is one way to spend an active budget."""
    return fixed_peers(case) | (sequential_peers(case) if mode == "active" else {})


def run_peer(case, name, seed):
    """Record a peer's error, unless it is there already. A failure is recorded as null."""
    if str(seed) in load()["errors"].get(case.name, {}).get(name, {}):
        return
    peer, (X, truth) = peers_of(case, "active")[name], case.holdout()
    seen = case
    if case.family == "derived" and not name.startswith(COMPONENTS):
        seen = replace(case, family="physics", target=lambda Z: case.scored(case.target(Z)), axes={})
    given = seen if name.endswith(SEQUENTIAL) else seen.design(seed)
    start = time.process_time()
    try:
        with warnings.catch_warnings(action="ignore"):
            mean, _ = peer(given, seed)(X)
        error = float(f"{relative_error(seen.scored(np.asarray_chkfinite(mean)), truth):.3g}")
    except ImportError:
        raise
    except Exception as failure:  # Each library fails in its own way on a singular matrix.
        print(f"{case.name} {name} failed: {failure!r}")
        error = None
    save(case, name, peer, seed, error)
    print(f"{case.name} {name} seed {seed}: {error} in {time.process_time() - start:.1f} s", flush=True)


def best_peer(case, mode):
    """The name and median error of the best recorded peer."""
    recorded = load()["errors"][case.name]
    medians = {
        name: float(np.median([np.inf if error is None else error for error in recorded[name].values()]))
        for name in peers_of(case, mode)
        if name in recorded
    }
    return min(medians.items(), key=lambda item: item[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CASES), help="cases; none means all")
    parser.add_argument("--peers", nargs="+", help="only these")
    parser.add_argument("--mode", choices=["active", "fixed"], default="active")
    args = parser.parse_args()
    with threadpool_limits(1):
        for seed, case in product(SEEDS, [CASES[name] for name in args.names]):
            for name in peers_of(case, args.mode):
                if name in (args.peers or [name]):
                    run_peer(case, name, seed)


if __name__ == "__main__":
    main()
