"""A graph as one C99 file that needs only libm."""

from __future__ import annotations

import json
import math
import string
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate

from doe_engine.export.graph import Graph, Node
from doe_engine.export.interface import Interface

_MOST_STACK = 16_384  # Doubles, which is 128 kB: a quarter of the smallest stack that threads commonly have.
_PLAIN = frozenset(string.ascii_letters + string.digits + " _-+.,:;()[]{}<>=%'")
"""What a string holds as it is. Any other byte is escaped, so that no text can end it or form a trigraph."""
_FORMULAS = {
    "abs": "fabs({0})",
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "power": "pow({0}, {1})",
    "maximum": "larger({0}, {1})",
    "less": "{0} < {1}",
    "equal": "{0} == {1}",
    "where": "{0} != 0 ? {1} : {2}",
}
OPENING = "/* A surrogate model, written by doe-engine."
_HEAD = f"""\
{OPENING} Compile it as C99 or later, and link it with -lm.
 *
 *     void doe_predict(const double *inputs, double *outputs);
 *
 * It predicts at one point and keeps no state. The tables below describe the inputs and outputs in their
 * order. Output i fills outputs[doe_output_offsets[i]] up to the next offset, with its last axis fastest.
 * It was checked against the model only within the inputs' bounds and constraints.
 */
#include <math.h>
"""
_LARGER = "static inline double larger(double a, double b) { return a > b || a != a ? a : b; }"


def c_file(graph: Graph, interface: Interface) -> bytes:
    offsets = list(accumulate((node.width for node in graph.results.values()), initial=0))
    places, size = _places(graph)
    body = [line for node in graph.nodes for line in _statements(node, f"data{graph.nodes[node]}", places)]
    for offset, node in zip(offsets, graph.results.values(), strict=False):
        body.append(_loop(node.width, f"outputs[{offset} + i] = {places[node].format('i')};"))
    if size <= _MOST_STACK:
        body = [f"double w[{max(size, 1)}];", *body]
    else:
        nothing = _loop(offsets[-1], "outputs[i] = NAN;")
        body = [
            f"double *w = malloc({size} * sizeof *w);",
            f"if (!w) {{ {nothing} return; }}",
            *body,
            "free(w);",
        ]
    lines = [
        _HEAD + "#include <stdlib.h>\n" * (size > _MOST_STACK),
        f"const int doe_input_count = {len(interface.inputs)};",
        f"const int doe_output_count = {len(graph.results)};",
        f"const int doe_output_offsets[] = {{{', '.join(map(str, offsets))}}};",
    ]
    for kind, entries in (("input", interface.inputs), ("output", interface.outputs)):
        lines.append(_strings(f"doe_{kind}_names", (entry["name"] for entry in entries)))
        lines.append(_strings(f"doe_{kind}_descriptions", map(json.dumps, entries)))
    lines += [
        "",
        *(_table(node, f"data{graph.nodes[node]}") for node in graph.nodes if node.data is not None),
    ]
    lines += [_LARGER] * any("larger" in line for line in body)
    lines += ["", "void doe_predict(const double *inputs, double *outputs)", "{"]
    lines += [*(f"    {line}" for line in ["(void)inputs;", *body]), "}", ""]
    return "\n".join(lines).encode("ascii")


def _places(graph: Graph) -> tuple[dict[Node, str], int]:
    """Each node's entry `{}` in C, and the size of the work array, whose stretches are used again."""
    places, starts, size = {}, dict[Node, int](), 0
    free: defaultdict[int, list[int]] = defaultdict(list)
    for node, number in graph.nodes.items():
        if node.operation in ("input", "constant"):
            places[node] = "inputs[{}]" if node.operation == "input" else f"data{number}[{{}}]"
            continue
        if not free[node.width]:
            free[node.width].append(size)
            size += node.width
        starts[node] = free[node.width].pop()
        places[node] = f"w[{starts[node]} + {{}}]"
        for operand in filter(starts.__contains__, graph.released[node]):
            free[operand.width].append(starts[operand])
    return places, size


def _statements(node: Node, table: str, places: dict[Node, str]) -> list[str]:
    if not node.operands:
        return []
    own, first, count = places[node].format("i"), places[node.operands[0]].format, node.operands[0].width
    match node.operation:
        case "take":
            return [_loop(node.width, f"{own} = {first(f'{table}[i]')};")]
        case "join":
            starts = accumulate((part.width for part in node.operands), initial=0)
            return [
                _loop(part.width, f"{places[node].format(f'{start} + i')} = {places[part].format('i')};")
                for start, part in zip(starts, node.operands, strict=False)
            ]
        case "product":
            row = _loop(node.width, f"{own} += {first('j')} * {table}[j * {node.width} + i];")
            return [_loop(node.width, f"{own} = 0;"), _loop(count, row, "j")]
        case "sum" | "max":
            group = count // node.width
            entry = first(f"i * {group} + j")
            start, step = (
                ("0", f"{own} + {entry}")
                if node.operation == "sum"
                else ("-INFINITY", f"larger({own}, {entry})")
            )
            return [_loop(node.width, f"{{ {own} = {start}; {_loop(group, f'{own} = {step};', 'j')} }}")]
    entries = [places[operand].format("i" if operand.width > 1 else 0) for operand in node.operands]
    formula = _FORMULAS.get(node.operation, node.operation + "({0})")
    return [_loop(node.width, f"{own} = {formula.format(*entries)};")]


def _loop(count: int, statement: str, counter: str = "i") -> str:
    return f"for (long {counter} = 0; {counter} < {count}; {counter}++) {statement}"


def _table(node: Node, name: str) -> str:
    numbers = ", ".join(map(_number, node.data.ravel().tolist()))
    rows = textwrap.fill(
        numbers, 110, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    )
    return f"static const {'long' if node.operation == 'take' else 'double'} {name}[] = {{\n{rows}\n}};"


def _number(value: float) -> str:
    return repr(value) if math.isfinite(value) else repr(value).upper().replace("INF", "INFINITY")


def _strings(name: str, texts: Iterable[str]) -> str:
    def escaped(byte: int) -> str:
        return chr(byte) if chr(byte) in _PLAIN else '\\"' if chr(byte) == '"' else f"\\{byte:03o}"

    literals = ("".join(map(escaped, text.encode(errors="replace"))) for text in texts)
    rows = "".join(f'    "{literal}",\n' for literal in literals)
    return f"const char *const {name}[] = {{\n{rows}}};"
