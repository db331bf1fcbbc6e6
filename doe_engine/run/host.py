"""Call a Python simulator, run after run, in a process of its own.

Apart from its worker, a simulator can hold the interpreter's lock for hours, start processes, crash, or
be killed at a timeout. This file is a script, and imports nothing of the engine. It receives pickles
from its worker and answers in JSON: first for the code to load, then for each run.
"""

import inspect
import json
import os
import pickle
import pkgutil
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.machinery import ModuleSpec
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any


class SentModules:
    """Imports the user's modules from the source that the driver sent, which this machine may lack."""

    def __init__(self, sources: Mapping[str, tuple[str, bytes]]) -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        path = self._sources[name][0]
        spec = ModuleSpec(name, self, origin=path)  # type: ignore[arg-type]
        spec.has_location = True
        if os.path.basename(path) == "__init__.py":
            spec.submodule_search_locations = [os.path.dirname(path)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path, source = self._sources[module.__name__]
        exec(compile(source, path, "exec"), module.__dict__)


def load(
    reference: str | bytes, sources: Mapping[str, tuple[str, bytes]], path: list[str], inputs: list[str]
) -> Any:
    """The function that is pickled, or named as "module:function", if it can take these inputs."""
    sys.path[:] = path
    sys.meta_path.insert(0, SentModules(sources))
    if isinstance(reference, bytes):
        function = pickle.loads(reference)
    else:
        # The user's file may share its name with a module that this script has imported.
        sys.modules.pop(reference.partition(":")[0], None)
        function = pkgutil.resolve_name(reference)
    try:
        with suppress(ValueError):  # Compiled functions may have no signature.
            inspect.signature(function, follow_wrapped=False).bind(**dict.fromkeys(inputs))
    except TypeError as error:
        raise TypeError(f"it is called with the keywords {', '.join(inputs)}, but: {error}") from None
    return function


def call(
    function: Callable[..., object],
    inputs: dict[str, Any],
    cwd: str,
    env: dict[str, str],
    logs: list[str],
    axes: dict[str, list[str]],
) -> object:
    for descriptor, path in enumerate(logs, start=1):
        with open(path, "ab") as log:
            os.dup2(log.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.update(env, PWD=cwd)
    return _plain(function(**_arguments(function, inputs)), axes, next(iter(axes), ""))


def _arguments(function: Callable[..., object], inputs: dict[str, Any]) -> dict[str, Any]:
    """An absent input is left out, so that its default applies. It is None only where there is no default."""
    given = {name: value for name, value in inputs.items() if value is not None}
    if len(given) == len(inputs):
        return inputs
    with suppress(ValueError):  # Compiled functions may have no signature.
        parameters = inspect.signature(function).parameters
        required = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
        return {name: None for name in required if name in inputs} | given
    return given


def _plain(value: Any, axes: dict[str, list[str]], name: str) -> object:
    """JSON data for what was returned under a name: numpy, pandas or xarray values, or a named tuple."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if hasattr(value, "dims") and hasattr(value, "to_numpy"):  # Its axes have names, and may be in any order.
        value = (
            value.transpose(*axes[name]) if {*value.dims} == {*axes.get(name, ())} != set() else value
        ).to_numpy()
    elif hasattr(value, "dims") and hasattr(value, "variables"):
        value = {key: value[key] for key in value.variables}
    # A pandas series is a curve, unless its entries have names.
    if hasattr(value, "keys") and (
        getattr(value, "ndim", 0) != 1 or any(isinstance(k, str) for k in value.index)
    ):
        return {str(key): _plain(item, axes, key) for key, item in dict(value).items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [item if type(item) is float else _plain(item, axes, name) for item in value]
    with suppress(TypeError, ValueError, OverflowError):
        return float(value)
    return value if value is None or isinstance(value, str) else repr(value)


def _answer(action: Callable[..., object], *arguments: object) -> dict[str, object]:
    """The value of the user's code, or its error. A process that the code forked ends here, unheard."""
    host, code = os.getpid(), 0
    answer: dict[str, object]
    try:
        answer = {"value": action(*arguments)}
    except BaseException as error:  # sys.exit in a simulator is a failure like any other.
        leaves = isinstance(error, SystemExit) and isinstance(error.code, int | None)
        code = (error.code or 0) if leaves else 1  # type: ignore[attr-defined]
        if os.getpid() == host or not leaves:
            with suppress(OSError):
                traceback.print_exception(error)
        answer = {"error": f"{type(error).__name__}: {error}"}
    if os.getpid() != host:
        os._exit(code)
    return answer


def main(worker: Connection) -> None:
    os.set_inheritable(worker.fileno(), False)
    loaded = _answer(load, *worker.recv())
    answer = loaded if "error" in loaded else {"value": None}
    with suppress(EOFError, ConnectionError):
        while True:
            worker.send_bytes(json.dumps(answer).encode())
            answer = _answer(call, loaded.get("value"), *worker.recv())


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
