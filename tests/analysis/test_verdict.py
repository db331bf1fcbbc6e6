import re

import numpy as np
import pytest

from doe_engine import Campaign
from doe_engine.analysis.verdict import judge

SQUARE = dict.fromkeys("ab", (0, 1))


@pytest.mark.parametrize(
    ("function", "count", "grade"),
    [
        (lambda a, b: a + b * b, 30, "very accurate"),
        (lambda a, b: np.sin(90 * a * b), 30, "not reliable yet"),
        (lambda a, b: a + b, 4, "too early to judge"),
        (lambda a, b: 0 * a, 30, "flat so far"),
    ],
)
def test_only_a_well_learnt_output_is_called_reliable(sampled, function, count, grade):
    verdict = judge(sampled(SQUARE, function, count).model, "y")
    assert (verdict.grade, verdict.reliable) == (grade, grade == "very accurate")


def test_an_output_with_no_result_is_not_judged():
    assert judge(Campaign(SQUARE, surrogate="stationary").model, "y").grade == "not modelled yet"


def test_the_typical_miss_is_in_the_outputs_units(sampled):
    noise = np.random.default_rng(1).normal(scale=50, size=80)
    campaign = sampled(SQUARE, lambda a, b: 1e3 * (a + b) + noise, 80, stop={"error": 0.01})
    text = " ".join(judge(campaign.model, "y").sentences)
    X = np.random.default_rng(2).random((500, 2))
    miss = np.sqrt(np.mean((campaign.predict(X).mean - 1e3 * X.sum(axis=1)) ** 2))
    assert miss / 2 < float(re.search(r"off by about ([\d.]+)", text)[1]) < 2 * miss
    assert 35 < float(re.search(r"scatter by about (\d+)", text)[1]) < 70
    assert (
        "rests on the model alone, which no later run has tested" in text and "until a repeated run" in text
    )
    assert "The goal of 1% is not met." in text
