"""The peers' errors on the accuracy cases. They do not depend on the machine, so they are kept in a file."""

import inspect
import json
import tempfile
import time
import warnings
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from filelock import FileLock

from tests.benchmarks import peers
from tests.benchmarks.cases import relative_error

RECORD = Path(__file__).with_name("peer_errors.json")
PACKAGES = ("botorch", "cantera", "dgpsi", "egobox", "pylibkriging", "smt")
SEQUENTIAL = "+sequential"
KRIGING = {
    "libkriging": peers.libkriging,
    "egobox": peers.egobox,
    "egobox_matern": partial(peers.egobox, kernel="MATERN52"),
}


def fixed_peers(case):
    """The fits that get the case's fixed design, by name."""
    fits = KRIGING | {"libkriging_mlp": peers.libkriging_mlp, "smt": peers.smt, "botorch": peers.botorch}
    if not case.cheap:
        return fits | {"dgpsi": peers.dgpsi}
    # MFK needs ranked sources. It gets each alone and all in a chain, and the best counts in hindsight.
    sources = tuple(range(1, len(case.cheap) + 1))
    for chain in sorted({sources, *zip(sources)}):
        fits["smt_mfk_" + "".join(map(str, chain))] = partial(peers.smt_mfk, chain=chain)
    return fits | {"botorch_multitask": peers.botorch_multitask}


def sequential_peers(case):
    """The peers that choose their own runs, by name. dgpsi is slow, so it gets the small sharp cases only."""
    designs = {name: partial(peers.by_variance, fit=fit) for name, fit in KRIGING.items()}
    if case.family == "sharp" and case.dim <= 3:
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
        record["versions"] = {package: version(package) for package in PACKAGES}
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
    given = case if name.endswith(SEQUENTIAL) else case.design(seed)
    start = time.process_time()
    try:
        with warnings.catch_warnings(action="ignore"):
            mean, _ = peer(given, seed)(X)
        error = float(f"{relative_error(np.asarray_chkfinite(mean), truth):.3g}")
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


def gaps(case, mode, seeds):
    """The peers that the record lacks for some of the first `seeds` seeds."""
    recorded, wanted = load()["errors"][case.name], set(map(str, range(seeds)))
    return [name for name in peers_of(case, mode) if wanted - set(recorded.get(name, {}))]
