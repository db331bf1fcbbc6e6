"""Digests of what decides a simulator's results, which stay the same for as long as it does.

A pickle will not serve. It holds line numbers, a notebook cell's file name, and sets in any order.
"""

from __future__ import annotations

import ast
import copyreg
import dis
import hashlib
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

Fingerprint = dict[str, str]
"""A digest for each part of a simulator, under the words by which the user is told of it."""

DIGITS = 16
_LAYOUT = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "RESUME"}
"""Instructions that follow the breaks between lines, or which cell holds an import."""
_REFLECTION = {"globals", "locals", "vars", "getattr", "eval", "exec", "__dict__"}
"""With these, code can reach a function without naming it."""
_RANDOM = (random.Random, np.random.Generator, np.random.RandomState)
"""Their state differs in each session, and the noise that they give is the same noise."""


def digest(content: object) -> str:
    """Of bytes, or of plain data."""
    return hashlib.sha256(content if isinstance(content, bytes) else ascii(content).encode()).hexdigest()[
        :DIGITS
    ]


def of_files(paths: Iterable[Path]) -> str:
    """Of the contents of files."""
    digests = []
    for path in paths:
        with open(path, "rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(digests)


def of_modules(sources: Mapping[str, tuple[str, bytes]], used: Iterable[str] | None) -> Fingerprint:
    """Of imported modules, without comments, layout, and the definitions that `used` cannot reach.

    Several sources' functions often share a file, and mending a cheap one must not put the others in doubt.
    With `used` None, the code is run as a script.
    """
    trees = {
        name: _without_remarks(ast.parse(source), script=used is None)
        for name, (_, source) in sources.items()
        if source
    }
    statements = [node for tree in trees.values() for node in tree.body]
    unreached = {node: name for node in statements if (name := _defined(node)) and not name.startswith("__")}
    reached, names = [node for node in statements if node not in unreached], set(used or ())
    while True:
        names.update(name for node in reached for name in _names(node))
        reached = [node for node, name in unreached.items() if name in names or names & _REFLECTION]
        if not reached:
            break
        for node in reached:
            del unreached[node]
    return {
        f"the code of {name}.py": digest([ast.unparse(node) for node in tree.body if node not in unreached])
        for name, tree in trees.items()
    }


def _defined(node: ast.stmt) -> str | None:
    """The name that a statement defines, if that is all that it does."""
    match node:
        case ast.FunctionDef(name, decorator_list=[]):
            return name
        case ast.Assign([ast.Name(name)]) if not any(isinstance(part, ast.Call) for part in ast.walk(node)):
            return name
    return None


def _without_remarks(tree: ast.Module, *, script: bool) -> ast.Module:
    """Drop docstrings, and from a module that is imported, the block that runs only in a script."""
    for block in () if script else tree.body:
        if isinstance(block, ast.If) and ast.unparse(block.test) == "__name__ == '__main__'":
            block.body = []
    tree.body = [node for node in tree.body if not isinstance(node, ast.If) or node.body or node.orelse]
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef):
            node.body = [
                line
                for line in node.body
                if not (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
            ]
    return tree


def _names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Name(name) | ast.Attribute(attr=name) | ast.alias(name) | ast.Constant(str(name)):
                yield name


def of_callable(function: Callable[..., object], sources: Mapping[str, tuple[str, bytes]]) -> Fingerprint:
    """Of a callable's code, of the values and functions that it uses, and of the user's modules."""
    walk = _Walk()
    parts = {"the function": walk.digest(function)}
    parts |= {f"the definition of {name}": digest(sorted(found)) for name, found in walk.variables.items()}
    parts |= of_modules(sources, walk.names)
    if walk.compiled:  # Another Python compiles the same text to other instructions.
        parts["the version of Python"] = digest(sys.version_info[:2])
    return parts


class _Walk:
    """Digests an object by what would travel to a worker."""

    def __init__(self) -> None:
        self.variables: dict[str, set[str]] = {}
        """The globals that the functions use."""
        self.names: set[str] = set()
        """All by which the code may reach into a module."""
        self.compiled = False
        self._seen: dict[int, tuple[object, str]] = {}
        # A study that is moved keeps its results, though its script makes paths from its own place.
        script = getattr(sys.modules["__main__"], "__file__", None)
        self._home = str(Path(script).absolute().parent if script else Path.cwd())

    def digest(self, value: object) -> str:
        if isinstance(value, str | PurePath):
            return digest(str(value).removeprefix(self._home))
        if value is None or type(value) in (bool, int, float, complex, bytes):
            return digest(value)
        if id(value) not in self._seen:
            # The value is kept so that its id is not used again. Until it is known, it stands for a cycle.
            self._seen[id(value)] = value, ""
            content = [type(value).__name__]
            with suppress(Exception):  # Like pickling, this runs the methods of whatever the function holds.
                content += [self.digest(part) for part in self._parts(value)]
            self._seen[id(value)] = value, digest(content)
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Iterable[object]:
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, FunctionType | type) and _is_imported(value):
            self.names.update(value.__qualname__.split("."))
            return [value.__module__, value.__qualname__]
        match value:
            case list() | tuple():
                return value
            case set() | frozenset():
                return sorted(map(self.digest, value))
            case dict() | MappingProxyType():
                return sorted(map(self.digest, value.items()))
            case np.ndarray() if not value.dtype.hasobject:
                return [str(value.dtype), value.shape, value.tobytes()]
            case FunctionType():
                return self._function(value)
            case CodeType():
                return self._code(value)
            case type():
                # Python and its libraries keep their own records of a class under names like these.
                own = {k: v for k, v in vars(value).items() if _is_users(k, v)}
                return [value.__bases__, own]
            case MethodType():
                return [value.__func__, value.__self__]
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget, value.fset]
            case cached_property():
                return [value.func]
            case _ if isinstance(value, _RANDOM):
                return []
        return self._reduced(value)

    def _function(self, function: FunctionType) -> list[object]:
        for name in sorted(_global_names(function.__code__) & function.__globals__.keys()):
            if function.__globals__[name] is not function:
                self.variables.setdefault(name, set()).add(self.digest(function.__globals__[name]))
        cells = [cell.cell_contents for cell in function.__closure__ or () if not _is_empty(cell)]
        return [function.__code__, function.__defaults__, function.__kwdefaults__, cells]

    def _code(self, code: CodeType) -> list[object]:
        self.compiled = True
        self.names.update(code.co_names)
        steps = [step for step in dis.get_instructions(code) if step.opname not in _LAYOUT]

        def operand(step: dis.Instruction) -> object:
            if step.opcode in dis.hasjrel:
                return sum(other.offset < step.argval for other in steps)
            return code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval

        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return [arguments, *((step.opname.replace("METHOD", "ATTR"), operand(step)) for step in steps)]

    def _reduced(self, value: Any) -> list[object]:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # Found by its name, as a function with a cache is.
            self.names.add(reduced)
            return [reduced, getattr(value, "__wrapped__", None)]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_imported(value: FunctionType | type) -> bool:
    """Whether a worker finds this by its name, so that its code is a library's or lies in a module."""
    found: object = None if value.__module__ == "__main__" else sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def _is_empty(cell: CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return True
    return False


def _is_users(name: str, attribute: object) -> bool:
    return isinstance(attribute, FunctionType) or not name.startswith(("__", "_abc_"))


def _global_names(code: CodeType) -> set[str]:
    own = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return own.union(*(_global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
