"""Campaigns on the unit cube, made and driven through the public API."""

import numpy as np

import doe_engine
from tests.benchmarks.cases import CHEAP_COST


def new_campaign(dim, cheap=0, **options):
    """A campaign with the inputs "x0", "x1", ... and the sources "0" (the target), "1", ..."""
    sources = {str(source): {"cost": CHEAP_COST if source else 1} for source in range(cheap + 1)}
    return doe_engine.Campaign(inputs={f"x{i}": (0, 1) for i in range(dim)}, sources=sources, **options)


def filled_campaign(runs, **options):
    """A campaign that holds these runs by source."""
    campaign = new_campaign(runs[0][0].shape[1], len(runs) - 1, **options)
    for source, (X, y) in enumerate(runs):
        campaign.add(X, y, source=str(source))
    return campaign


def declaration(case):
    """The arguments of a campaign that say what a run of the case gives."""
    if case.family == "derived":
        outputs = {"y": {"axes": case.axes}, "peak": {"formula": "max(abs(y))"}}
        return {"outputs": outputs, "goal": {"learn": ["peak"]}}
    if case.family == "gradients":
        return {"outputs": {"y": {"gradient": True}}}
    return {"outputs": {"y": {"axes": case.axes}}} if case.axes else {}


def scored_output(case):
    return "peak" if case.family == "derived" else "y"


def columns(case, X, y):
    """The results of the runs at X, by name."""
    slopes = case.gradient(X).T if case.family == "gradients" else ()
    return {"y": y} | {f"dy/dx{i}": slope for i, slope in enumerate(slopes)}


def on_design(case, seed, **options):
    """A campaign that holds the case's fixed design."""
    runs = [(X, columns(case, X, y)) for X, y in case.design(seed)]
    return filled_campaign(runs, seed=seed, **declaration(case), **options)


def spend(case, seed, batch=1, watch=lambda campaign: None, **options):
    """A campaign that has chosen its runs until it ended. `watch` sees it after each batch."""
    options = {"budget": case.budget, "seed": seed} | declaration(case) | options
    campaign, rng = new_campaign(case.dim, len(case.cheap), **options), np.random.default_rng(seed)
    while trials := campaign.ask(batch):
        for trial in trials:
            X = np.array([list(trial.inputs.values())])
            results = columns(case, X, case.run(X, rng, int(trial.source)))
            campaign.tell(trial, {name: column[0].tolist() for name, column in results.items()})
        watch(campaign)
    assert campaign.spent <= options["budget"] + 1e-9, f"{case.name} overdrew its budget"
    return campaign
