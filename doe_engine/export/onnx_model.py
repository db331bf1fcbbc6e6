"""A graph as an ONNX model in double precision."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from doe_engine.errors import missing_extra
from doe_engine.export.graph import Graph, Node
from doe_engine.export.interface import Interface

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError:
    raise missing_extra("onnx", "onnx") from None

INPUT = "inputs"
_OPSET, _IR_VERSION = 17, 8  # Of 2022, so that older runtimes read it too.
_LEAST_SINGLE = float(np.finfo(np.float32).tiny)
_RENAMED = {"subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "maximum": "Max"}


def onnx_file(graph: Graph, interface: Interface) -> bytes:
    builder, values = _Builder(graph), dict[Node, str]()
    for node in graph.nodes:
        values[node] = builder.translate(node, [values[operand] for operand in node.operands])
    results = []
    for name, node in graph.results.items():
        shape = interface.shape(name)
        sizes = builder.constant(np.array([0, *shape], dtype=np.int64))  # Zero keeps the number of points.
        builder.nodes.append(helper.make_node("Reshape", [builder.whole(node, values[node]), sizes], [name]))
        results.append(helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["points", *shape]))
    given = helper.make_tensor_value_info(INPUT, TensorProto.DOUBLE, ["points", len(interface.inputs)])
    model = helper.make_model(
        helper.make_graph(builder.nodes, "doe_predict", [given], results, builder.constants),
        producer_name="doe-engine",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    helper.set_model_props(
        model, {"inputs": json.dumps(interface.inputs), "outputs": json.dumps(interface.outputs)}
    )
    return bytes(model.SerializeToString())


class _Builder:
    """A value that does not depend on the inputs has one row, and the others have one for each point."""

    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._varying: set[Node] = set()
        # Longer than any output's name, so that no name of ours can be one of the user's.
        self._prefix = "_" * max(map(len, graph.results))

    def translate(self, node: Node, operands: list[str]) -> str:
        if node.operation == "input" or self._varying.intersection(node.operands):
            self._varying.add(node)
        match node.operation:
            case "input":
                return INPUT
            case "constant" if node.width == 1 and 0 < abs(node.data[0]) < _LEAST_SINGLE:
                # ONNX Runtime reads a lone number in single precision, and would drop this one as zero.
                value = self.whole(node, self.constant(node.data[None]))
                self._varying.add(node)
                return value
            case "constant":
                return self.constant(node.data[None])
            case "take":
                return self.add("Gather", *operands, self.constant(node.data.astype(np.int64)), axis=1)
            case "join":
                self._varying.add(node)
                return self.add("Concat", *map(self.whole, node.operands, operands), axis=1)
            case "product":
                return self.add("MatMul", *operands, self.constant(node.data))
            case "sum" | "max":
                sizes = np.array([0, node.width, node.operands[0].width // node.width], dtype=np.int64)
                groups = self.add("Reshape", *operands, self.constant(sizes))
                total = self.add(
                    "ReduceSum", groups, self.constant(np.array([2], dtype=np.int64)), keepdims=0
                )
                if node.operation == "sum":
                    return total
                # ReduceMax may pass over a NaN, which the sum keeps.
                largest = self.add("ReduceMax", groups, axes=[2], keepdims=0)
                return self.add("Where", self.add("Equal", total, total), largest, total)
            case "less" | "equal":
                return self.add("Cast", self.add(node.operation.title(), *operands), to=TensorProto.DOUBLE)
            case "where":
                return self.add("Where", self.add("Cast", operands[0], to=TensorProto.BOOL), *operands[1:])
        return self.add(_RENAMED.get(node.operation, node.operation.title()), *operands)

    def whole(self, node: Node, value: str) -> str:
        """With a row for each point."""
        if node in self._varying:
            return value
        sizes = self.add(
            "Concat", self.add("Shape", INPUT, end=1), self.constant(np.ones(1, dtype=np.int64)), axis=0
        )
        return self.add("Expand", value, sizes)

    def add(self, operator: str, *operands: str, **attributes: Any) -> str:
        name = f"{self._prefix}v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, operands, [name], **attributes))
        return name

    def constant(self, data: Any) -> str:
        name = f"{self._prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(data, name))
        return name
