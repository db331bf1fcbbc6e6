"""What a model says of some points."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from doe_engine.plugin.protocols import Array


class Prediction:
    """The pair (`mean`, `std`) in the user's units. `std` is most of the work, so each waits to be read."""

    def __init__(self, pair: Callable[[], tuple[Array, Array]], mean: Callable[[], Array] | None = None):
        self._find_pair, self._find_mean = pair, mean
        self._mean: Array | None = None
        self._std: Array | None = None

    @classmethod
    def of(cls, mean: Array, std: Array) -> Prediction:
        return cls(lambda: (mean, std))

    @property
    def mean(self) -> Array:
        if self._mean is None:
            self._mean = self._find_mean() if self._find_mean else self[0]
        return self._mean

    @property
    def std(self) -> Array:
        return self[1]

    def __iter__(self) -> Iterator[Array]:
        if self._mean is None or self._std is None:
            mean, self._std = self._find_pair()
            self._mean = mean if self._mean is None else self._mean
        return iter((self._mean, self._std))

    def __getitem__(self, index: Any) -> Array:
        found: Array = tuple(self)[index]
        return found

    def __len__(self) -> int:
        return 2

    def __reduce__(self) -> tuple[Callable[[Array, Array], Prediction], tuple[Array, ...]]:
        return self.of, tuple(self)

    def __repr__(self) -> str:
        return "Prediction(mean={!r}, std={!r})".format(*self)
