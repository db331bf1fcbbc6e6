"""A small graph of array operations, from which ONNX, C and the report's JavaScript all compute the same.

Each node holds a row of `width` doubles for each point. A row of width one is broadcast. Truth is 1 or 0.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from doe_engine.gp.arrays import Array

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("abs", "exp", "floor", "log", "sin", "sqrt", "tanh")},
    **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide", "power", "maximum")},
    **{name: getattr(np, name) for name in ("less", "equal", "where")},
}
"""Only those that ONNX Runtime has in double precision. `tracing` makes the others from them."""
_BLOCK_VALUES = 2**18  # Of the widest node, at a time.


@dataclass(frozen=True, eq=False)
class Node:
    """`operation` is one of `ELEMENTWISE`, or:

    input       the user's inputs
    constant    `data`, of shape (width,)
    take        the entries `data` of its operand
    join        its operands side by side
    product     its operand times the matrix `data`
    sum, max    over each of `width` equal groups of consecutive entries
    """

    operation: str
    width: int
    operands: tuple[Node, ...] = ()
    data: Any = field(default=None, repr=False)


@dataclass(frozen=True)
class Graph:
    results: Mapping[str, Node]

    @cached_property
    def nodes(self) -> dict[Node, int]:
        """Those that the results need, numbered so that each follows its operands."""
        order: dict[Node, int] = {}
        waiting = list(self.results.values())[::-1]
        while waiting:
            if missing := [operand for operand in waiting[-1].operands if operand not in order]:
                waiting += missing[::-1]
            else:
                order.setdefault(waiting.pop(), len(order))
        return order

    @cached_property
    def released(self) -> dict[Node, list[Node]]:
        """By node, the operands that nothing needs after it."""
        last = {operand: node for node in self.nodes for operand in node.operands}
        kept = set(self.results.values())
        released: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for operand, node in last.items():
            released[node] += [operand] * (operand not in kept)
        return released

    def evaluate(self, inputs: Array) -> dict[str, Array]:
        """From (m, d) to each result, (m, width)."""
        found = {name: np.empty((len(inputs), node.width)) for name, node in self.results.items()}
        step = 1 + _BLOCK_VALUES // max(node.width for node in self.nodes)
        for start in range(0, len(inputs), step):
            block, values = inputs[start : start + step], dict[Node, Array]()
            for node in self.nodes:
                with np.errstate(all="ignore"):
                    row = _computed(node, [values[operand] for operand in node.operands], block)
                values[node] = np.broadcast_to(np.asarray(row, dtype=np.float64), (len(block), node.width))
                for operand in self.released[node]:
                    del values[operand]
            for name, node in self.results.items():
                found[name][start : start + step] = values[node]
        return found


def _computed(node: Node, operands: Sequence[Array], inputs: Array) -> Any:
    match node.operation:
        case "input":
            return inputs
        case "constant":
            return node.data
        case "take":
            return operands[0][:, node.data]
        case "join":
            return np.hstack(operands)
        case "product":
            return operands[0] @ node.data
        case "sum" | "max":
            return getattr(np, node.operation)(operands[0].reshape(len(inputs), node.width, -1), axis=2)
    return ELEMENTWISE[node.operation](*operands)
