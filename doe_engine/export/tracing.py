"""An array that records what numpy does to it, so that no formula is written a second time for export.

It stands for the values at one point, so its first dimension, that of the points, has length one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from doe_engine.export.graph import ELEMENTWISE, Node
from doe_engine.gp.arrays import Indices


class Traced(NDArrayOperatorsMixin):
    """Entries of a node, arranged as `index` is. Indexing and moving axes only rearrange `index`."""

    def __init__(self, node: Node, index: Indices) -> None:
        self.node, self.index, self.shape, self.ndim = (
            node,
            np.asarray(index),
            np.shape(index),
            np.ndim(index),
        )

    @classmethod
    def of(cls, operation: str, shape: tuple[int, ...], operands: Sequence[Node], data: Any = None) -> Any:
        width = int(np.prod(shape))
        return cls(Node(operation, width, tuple(operands), data), np.arange(width).reshape(shape))

    def flat(self) -> Node:
        """A node of exactly its entries, with the last axis fastest."""
        entries = self.index.ravel()
        if np.array_equal(entries, np.arange(self.node.width)):
            return self.node
        if self.node.operation == "constant":
            return Node("constant", len(entries), (), self.node.data[entries])
        return Node("take", len(entries), (self.node,), entries)

    def __len__(self) -> int:
        return len(self.index)

    def __bool__(self) -> bool:
        raise TypeError("A traced array has no values to branch on. Use np.where.")

    def __getitem__(self, key: Any) -> Traced:
        return Traced(self.node, self.index[key])

    def reshape(self, *shape: Any) -> Traced:
        return Traced(self.node, self.index.reshape(*shape))

    def squeeze(self, axis: int) -> Traced:
        return Traced(self.node, self.index.squeeze(axis))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc.__name__ in ELEMENTWISE:
            return _elementwise(ufunc.__name__, *operands)
        return _COMPOSED[ufunc](*operands) if ufunc in _COMPOSED else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in (np.moveaxis, np.expand_dims, np.take, np.broadcast_to):
            return Traced(self.node, function(self.index, *arguments[1:], **options))
        return _COMPOSED[function](*arguments, **options) if function in _COMPOSED else NotImplemented


def traced(value: Any) -> Traced:
    """Numbers become a constant."""
    if isinstance(value, Traced):
        return value
    numbers = np.asarray(value, dtype=np.float64)
    constant: Traced = Traced.of("constant", numbers.shape, (), numbers.ravel())
    return constant


def _elementwise(operation: str, *operands: Any) -> Any:
    parts = list(map(traced, operands))
    shape = np.broadcast_shapes(*(part.shape for part in parts))
    spread = [
        part if part.index.size == 1 else Traced(part.node, np.broadcast_to(part.index, shape))
        for part in parts
    ]
    return Traced.of(operation, shape, [part.flat() for part in spread])


def _product(left: Traced, right: Any) -> Any:
    """With a constant matrix or vector on the right."""
    if np.ndim(right) == 1:
        return np.sum(left * right, axis=-1)
    return Traced.of(
        "product", (*left.shape[:-1], right.shape[1]), [left.flat()], np.ascontiguousarray(right)
    )


def _reduced(operation: str, values: Traced, axis: int) -> Any:
    index = np.moveaxis(values.index, axis, -1)
    return Traced.of(operation, index.shape[:-1], [Traced(values.node, index).flat()])


def _joined(function: Callable[..., Any]) -> Callable[[Sequence[Any]], Traced]:
    def join(arrays: Sequence[Any]) -> Traced:
        parts = list(map(traced, arrays))
        starts = np.cumsum([0, *(part.index.size for part in parts)])
        places = [
            start + np.arange(part.index.size).reshape(part.shape)
            for start, part in zip(starts, parts, strict=False)
        ]
        operands = tuple(part.flat() for part in parts if part.index.size)
        return Traced(Node("join", int(starts[-1]), operands), function(places))

    return join


_COMPOSED: dict[Any, Callable[..., Any]] = {
    np.positive: lambda a: a,
    np.copy: lambda a, order="C": a,
    np.astype: lambda a, _: Traced(a.node, a.index),
    np.negative: lambda a: -1.0 * a,
    np.absolute: lambda a: _elementwise("abs", a),
    np.square: lambda a: a * a,
    np.cos: lambda a: np.sin(a + np.pi / 2),
    np.tan: lambda a: np.sin(a) / np.cos(a),
    np.log10: lambda a: np.log(a) / np.log(10),
    np.arcsinh: lambda a: np.where(a < 0, -1, 1) * np.log(abs(a) + np.sqrt(a * a + 1)),
    np.floor_divide: lambda a, b: np.floor(a / b),
    np.mod: lambda a, b: a - b * (a // b),
    np.minimum: lambda a, b: -np.maximum(-a, -b),
    np.greater: lambda a, b: np.less(b, a),
    np.less_equal: lambda a, b: np.less(a, b) + np.equal(a, b),
    np.greater_equal: lambda a, b: np.less_equal(b, a),
    np.not_equal: lambda a, b: 1 - np.equal(a, b),
    np.logical_not: lambda a: 1 - a,
    np.logical_and: np.multiply,
    np.logical_or: np.maximum,
    np.where: lambda *operands: _elementwise("where", *operands),
    np.matmul: _product,
    np.sum: lambda a, axis: _reduced("sum", a, axis),
    np.mean: lambda a, axis: np.sum(a, axis=axis) / a.shape[axis],
    np.max: lambda a, axis: _reduced("max", a, axis),
    np.min: lambda a, axis: -np.max(-a, axis=axis),
    np.hstack: _joined(np.hstack),
    np.column_stack: _joined(np.column_stack),
}
