"""Small campaigns whose answers are known."""

import numpy as np

from doe_engine import Campaign

SQUARE = dict.fromkeys("ab", (0, 1))
NORMAL = {"distribution": "normal", "mean": 0, "std": 1}
SOURCES = {"fine": {"cost": 10}, "coarse": {"cost": 1}}


def finish(campaign, simulate, batch=1):
    while trials := campaign.ask(batch):
        for trial in trials:
            result = (simulate[trial.source] if isinstance(simulate, dict) else simulate)(**trial.inputs)
            campaign.fail(trial, "It diverged.") if result is None else campaign.tell(trial, result)
    return campaign


def run(inputs, outputs, simulate, goal, budget, batch=1, surrogate="stationary", **options):
    return finish(
        Campaign(inputs, outputs, goal=goal, budget=budget, surrogate=surrogate, **options), simulate, batch
    )


def given(inputs, outputs, simulate, count=16, **options):
    """A campaign with a space-filling design, and nothing chosen for a goal."""
    campaign = Campaign(inputs, outputs, surrogate="stationary", **options)
    for trial in campaign.ask(count):
        campaign.tell(trial, simulate(**trial.inputs))
    return campaign


def disc(a, b):
    """The least f with g ≤ 0.15² is 1.3 − 0.15 √2, on a disc that is 7% of the square."""
    return {"f": a + b, "g": (a - 0.7) ** 2 + (b - 0.6) ** 2}


DISC = {"minimize": "f", "subject_to": "g <= 0.0225"}
DISC_LEAST = 1.3 - 0.15 * np.sqrt(2)
