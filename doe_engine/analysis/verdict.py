"""How far a model can be relied on, in plain words."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from doe_engine.analysis.validation import Validation
from doe_engine.design.sampling import draw
from doe_engine.design.stopping import CHECKS
from doe_engine.grades import GRADES, RELIABLE, basis, grade, percent, rounded
from doe_engine.loop.model import Model
from doe_engine.plugin.derived import moments
from doe_engine.plugin.protocols import TARGET, Array

Z95 = 1.96
RUNS_PER_INPUT = 3
"""Fewer runs than this can agree with each other and still miss most of the output's shape."""
LEAST_COVERAGE = 0.8
_POINTS = 1024


@dataclass(frozen=True)
class Verdict:
    grade: str
    reliable: bool
    sentences: list[str]


def target_results(model: Model, output: str) -> Array:
    """Of the runs that gave it, in the user's units: shape (n, entries)."""
    results = model.results(output)[model.history.sources == TARGET]
    results = results.reshape(len(results), math.prod(results.shape[1:]))
    return np.asarray(results[np.isfinite(results).any(axis=1)])


def varies(results: Array) -> bool:
    """Whether any entry differs between runs."""
    return bool(np.any(np.fmax.reduce(results) > np.fmin.reduce(results)))


def judge(model: Model, output: str, validation: Validation | None = None) -> Verdict:
    """By the model's own estimate or by a validation, whichever is worse."""
    own = _estimated(model, output)
    if validation is None or output not in validation.error:
        return own
    error, cover = validation.error[output], validation.cover[output]
    sentence = (
        f"On {len(validation.comparisons[output].actual):,} runs that it has not seen, it is off by "
        f"{percent(error)} of their spread, and {cover:.0%} of the results lie in their 95% interval."
    )
    worse = own.grade in GRADES.values() and error > model.accuracy(output).high
    reliable = own.reliable and error <= RELIABLE and cover >= LEAST_COVERAGE
    return Verdict(grade(error) if worse else own.grade, reliable, [*own.sentences, sentence])


def _estimated(model: Model, output: str) -> Verdict:
    """The estimated error, and whatever speaks against taking it at its word."""
    results = target_results(model, output)
    if not len(results):
        return Verdict("not modelled yet", False, ["The target has given no result for it."])
    if len(results) > 1 and not varies(results):
        remark = f"All {len(results):,} results are equal. It is constant, or varies where no run has been."
        return Verdict("flat so far", False, [remark])
    if len(results) <= RUNS_PER_INPUT * min(len(model.space.varying), 10):
        remark = f"Too few runs of the target have given it ({len(results)}) to estimate the error."
        return Verdict("too early to judge", False, [remark])

    error, check = model.accuracy(output), model.leave_one_out(output)
    covered, tested = (
        int(np.sum(abs(check.actual - check.mean) <= Z95 * check.std)),
        np.isfinite(results).sum(),
    )
    X = draw(model.space, _POINTS, np.random.default_rng(0))
    spread, scatter = model.spread(output), np.sqrt(moments(model.posterior(output), X)[2].mean())
    miss = _size(model, output, error.estimate * spread)
    sentences = [
        f"Over the domain, a prediction is typically off by about {miss}, which is {percent(error.estimate)} "
        f"of the output's spread. It may be as much as {percent(error.high)}.",
        f"This rests on {basis(error.forecasts, error.checks)}.",
    ]
    if error.gap:
        sentences.insert(0, f"{error.gap} No accuracy is claimed there, so the whole spread counts as error.")
    if scatter > error.estimate * spread:
        sentences.append(f"Single runs scatter by about {_size(model, output, scatter)} more.")
        if scatter < error.high * spread:
            sentences.append(
                "That may be fine detail, and counts as error until a repeated run shows it to be noise."
            )
    sentences.append(
        f"Predicted from the other runs, {covered:,} of {tested:,}{' values' * (results.shape[1] > 1)} "
        "fall within their 95% interval."
    )
    honest = covered >= LEAST_COVERAGE * tested
    if not honest:
        sentences.append("That is too few, so the true error may be larger than this estimate.")
    if np.any(model.history.failed & (model.history.sources == TARGET)):
        sentences.append("The estimate leaves out the regions where runs fail.")
    if (stop := model.settings.stop) and model.settings.goal.kind == "learn":
        met = "not met" if error.high > stop.error else "met" if error.checks >= CHECKS else "not yet proven"
        sentences.append(f"The goal of {percent(stop.error)} is {met}.")
    return Verdict(grade(error.high), honest and error.high <= RELIABLE, sentences)


def _size(model: Model, output: str, miss: float) -> str:
    if model.settings.outputs[output].scale == "linear":
        return f"{rounded(miss)} {model.settings.outputs[output].unit or ''}".rstrip()
    return f"{percent(np.expm1(miss))} of its value" if miss < 0.5 else f"a factor of {rounded(np.exp(miss))}"
