"""How far a model can be relied on, in plain words."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from doe_engine.design.sampling import draw
from doe_engine.loop.model import Model
from doe_engine.plugin.derived import predict
from doe_engine.plugin.protocols import TARGET, Array

Z95 = 1.96
GRADES = {0.01: "very accurate", 0.05: "accurate", 0.2: "rough", np.inf: "not reliable yet"}
"""By the highest estimated error, relative to the output's spread."""
RUNS_PER_INPUT = 3
"""Fewer runs than this can agree with each other and still miss most of the output's shape."""
LEAST_COVERAGE = 0.8


@dataclass(frozen=True)
class Verdict:
    grade: str
    reliable: bool
    sentences: list[str]


def target_results(model: Model, output: str) -> Array:
    """On the scale on which the output is learnt."""
    results: Array = model.history.Y[model.history.sources == TARGET, model.outputs.index(output)]
    return results[np.isfinite(results)]


def judge(model: Model, output: str) -> Verdict:
    """The estimated error, and whatever speaks against taking it at its word."""
    results = target_results(model, output)
    if not len(results):
        return Verdict("not modelled yet", False, ["The target has given no result for it."])
    if len(results) > 1 and not np.ptp(results):
        remark = f"All {len(results):,} results are equal. It is constant, or varies where no run has been."
        return Verdict("flat so far", False, [remark])
    if len(results) <= RUNS_PER_INPUT * min(len(model.space.varying), 10):
        remark = f"Too few runs of the target have given it ({len(results)}) to estimate the error."
        return Verdict("too early to judge", False, [remark])

    error, check = model.error(output), model.leave_one_out(output)
    grade = next(word for limit, word in GRADES.items() if error <= limit)
    covered = int(np.sum(abs(check.actual - check.mean) <= Z95 * check.std))
    sentences = [
        f"Over the domain, a prediction is typically off by about {_typical_miss(model, output, error)}, "
        f"which is {percent(error)} of the output's spread.",
        f"Predicted from the other runs, {covered:,} of {len(results):,} fall within their 95% interval.",
    ]
    honest = covered >= LEAST_COVERAGE * len(results)
    if not honest:
        sentences.append("That is too few, so the true error may be larger than this estimate.")
    if np.any(model.history.failed & (model.history.sources == TARGET)):
        sentences.append("The estimate leaves out the regions where runs fail.")
    if stop := model.settings.stop:
        sentences.append(f"The goal of {percent(stop.error)} is {'' if error <= stop.error else 'not '}met.")
    return Verdict(grade, honest and error <= 0.05, sentences)


def percent(share: float) -> str:
    return f"{_rounded(100 * share)}%"


def _typical_miss(model: Model, output: str, error: float) -> str:
    X = draw(model.space, 1024, np.random.default_rng(0))
    mean, variance = predict(model.posterior(output), X)
    miss = error * np.sqrt(mean.var() + variance.mean())
    if model.settings.outputs[output].scale == "linear":
        return _rounded(miss)
    return (
        f"{percent(np.expm1(miss))} of its value" if miss < 0.5 else f"a factor of {_rounded(np.exp(miss))}"
    )


def _rounded(value: float) -> str:
    """To two digits, with no exponent where a plain number is as short."""
    return f"{float(f'{value:.2g}'):g}"
