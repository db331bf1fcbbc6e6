"""Outputs, and reading the results that users give for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from doe_engine.errors import DoeError, unknown
from doe_engine.spec.columns import Array, as_number
from doe_engine.spec.inputs import Scale
from doe_engine.spec.validation import Declared


class Output(Declared):
    """A result of a run. With `learn` false it is only recorded."""

    scale: Scale = "linear"
    learn: bool = True

    def encode(self, values: Array) -> Array:
        """To the scale on which it is learnt, with NaN for what a log scale cannot hold."""
        return np.log(np.where(values > 0, values, np.nan)) if self.scale == "log" else values

    def encode_one(self, value: float) -> float:
        """Like `encode`, for a threshold."""
        encoded = float(self.encode(np.array([value], dtype=np.float64))[0])
        if np.isnan(encoded):
            raise DoeError(
                f"The threshold {value} does not fit the output's {self.scale} scale. Give another."
            )
        return encoded

    def decode(self, values: Array) -> Array:
        """Back to the user's units."""
        return np.exp(values) if self.scale == "log" else values


def read_result(result: Any, names: Sequence[str], given: Sequence[str]) -> Array:
    """One run's outputs in the order of `names`. `given` are those that its source is declared to give."""
    if not hasattr(result, "keys"):
        if result is not None and len(given) > 1 and not _is_nan(result):
            raise DoeError(f"Give a dict with the outputs {', '.join(given)}, not {result!r:.80}.")
        result = {given[0]: result}
    row = np.full(len(names), np.nan)
    for name, value in dict(result).items():
        if name not in names:
            raise DoeError(unknown("output", name, names))
        number = as_number(value)
        if number is None:
            raise DoeError(f"The output {name!r} must be one real number, not {value!r:.80}.")
        row[names.index(name)] = number
    return row


def screen(results: Array, outputs: Mapping[str, Output]) -> tuple[Array, list[str]]:
    """Turn infinite results into missing ones, and give each run the reason for what is not learnt."""
    names = list(outputs)
    infinite = np.isinf(results)
    unfit = (results <= 0) & [output.scale == "log" and output.learn for output in outputs.values()]
    remarks: dict[int, list[str]] = {}
    for row, column in np.argwhere(infinite | unfit).tolist():
        why = "infinite, so it counts as missing" if infinite[row, column] else "too low for its log scale"
        remarks.setdefault(row, []).append(f"The output {names[column]} is {why}.")
    reasons: list[str] = np.where(np.isnan(results).all(axis=1), "The run gave no output.", "").tolist()
    for row, sentences in remarks.items():
        reasons[row] = " ".join(sentences)
    return np.where(infinite, np.nan, results), reasons


def has_ended(status: object) -> bool:
    """Whether a row with this `run_status` is a run that was made, and so can be imported."""
    return str(status).casefold() not in ("pending", "cancelled")


def _is_nan(value: Any) -> bool:
    number = as_number(value)
    return number is not None and bool(np.isnan(number))
