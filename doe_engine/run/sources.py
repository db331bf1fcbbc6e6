"""A Python simulator packed for workers that may lack the user's files."""

from __future__ import annotations

import ast
import io
import os
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from doe_engine.errors import DoeError


@dataclass
class Code:
    """A function, with the source of the user's own modules that it imports. Installed ones stay behind."""

    function: str | bytes
    """"module:function", or a pickle."""
    sources: dict[str, tuple[str, bytes]] = field(default_factory=dict)
    """By module name: the file's path and its content."""
    roots: list[str] = field(default_factory=list)
    driver_path: list[str] = field(default_factory=lambda: [os.path.abspath(entry) for entry in sys.path])

    @classmethod
    def named(cls, reference: str, root: Path) -> Code:
        """Pack "model.py:simulate" or "package.module:simulate" without running any of it."""
        module, _, function = reference.rpartition(":")
        if not module.endswith(".py"):
            code = cls(reference, roots=[str(root)])
            code._add_import(module, root)
            return code
        path = root / Path(module).expanduser()
        if not path.is_file():
            raise DoeError(f"There is no file {path}.")
        name = re.sub(r"\W|^(?=\d)", "_", path.stem)
        code = cls(f"{name}:{function}", roots=[str(path.parent)])
        code._add_file(name, path, path.parent)
        return code

    @classmethod
    def pickled(cls, function: Callable[..., object]) -> Code:
        """Pack any callable: a lambda, a closure, or a function of a script, a notebook or a module."""
        buffer = io.BytesIO()
        pickler = _ModuleRecorder(buffer)
        try:
            pickler.dump(function)
        except Exception as error:  # Pickling runs the __reduce__ methods of whatever the function holds.
            raise DoeError(
                f"The simulator {function!r} cannot be sent to a worker: {error}. "
                "Open files, locks and connections inside the function."
            ) from None
        code = cls(buffer.getvalue())
        for name in sorted(pickler.modules - {"__main__"}):
            if file := _users_file(name):
                depth = name.count(".") + (file.name == "__init__.py")
                root = file.parents[min(depth, len(file.parents) - 1)]
                code._add_file(name, file, root)
                code._add_import(name, root)
        return code

    def search_path(self) -> list[str]:
        """Where the function's host looks for other modules: the worker's own come before the driver's."""
        return list(dict.fromkeys([*self.roots, *map(os.path.abspath, sys.path), *self.driver_path]))

    def _add_import(self, name: str, root: Path) -> None:
        """Add the files under `root` that `import name` would run."""
        parts = name.split(".")
        if parts[0] in sys.builtin_module_names or parts[0] == "doe_engine":
            return
        for length in range(1, len(parts) + 1):
            stem = root.joinpath(*parts[:length])
            for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
                if path.is_file():
                    self._add_file(".".join(parts[:length]), path, root)
                    break

    def _add_file(self, name: str, path: Path, root: Path) -> None:
        if self.sources.get(name, ("", b""))[1]:
            return
        source = path.read_bytes()
        self.sources[name] = str(path), source
        folder = path.parent.parent if path.name == "__init__.py" else path.parent
        parent = name
        while parent := parent.rpartition(".")[0]:  # A package need not have an __init__.py.
            self.sources.setdefault(parent, (str(folder / "__init__.py"), b""))
            folder = folder.parent
        try:
            tree = ast.parse(source, str(path))
        except SyntaxError as error:
            raise DoeError(f"{path}, line {error.lineno}: {error.msg}.") from None
        package = name.split(".")[: None if path.name == "__init__.py" else -1]
        for imported in _imports(tree, package):
            self._add_import(imported, root)


def _imports(tree: ast.AST, package: list[str]) -> Iterator[str]:
    """The names of the modules that this code may import."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


def _users_file(module: str) -> Path | None:
    """The source file of a loaded module, unless it is part of Python or is installed."""
    file = getattr(sys.modules.get(module), "__file__", None)
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    if not file or not file.endswith(".py") or any(Path(file).is_relative_to(folder) for folder in libraries):
        return None
    return Path(file).absolute() if os.path.isfile(file) else None


class _ModuleRecorder(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the modules that a pickle refers to."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        else:
            self.modules.add(
                str((value if isinstance(value, FunctionType | type) else type(value)).__module__)
            )
        return super().reducer_override(value)
