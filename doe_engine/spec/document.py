"""A YAML file as plain data, with the line of each key."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from doe_engine.errors import DoeError, Keys
from doe_engine.spec import limits
from doe_engine.spec.text import read_text


class Document:
    """A campaign file whose syntax is checked, but not yet its meaning."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.folder = self.path.absolute().parent
        # Text copied from a web page has no-break spaces, which YAML would take as part of a key.
        self._text = read_text(path, limits.YAML_BYTES).replace("\u00a0", " ")
        try:
            self._check_size()
            with warnings.catch_warnings(action="ignore"):
                self._root = _yaml().compose(self._text)
                _keep_as_typed(self._root)
                data = self._root and _yaml().constructor.construct_document(self._root)
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except (YAMLError, ValueError, TypeError) as error:
            raise DoeError(f"{self.path} is not valid YAML: {' '.join(str(error).split())}") from None
        if not isinstance(data, dict):
            raise self._at(0, "A campaign file holds keys such as `inputs:` and `budget:`. See `doe init`.")
        self.data: dict[Any, Any] = data

    @property
    def store(self) -> Path:
        """The store's path: the key `store`, or else the file's name with .zarr."""
        store = self.data.get("store")
        if store is None:
            return self.folder / self.path.with_suffix(".zarr").name
        return self.resolve("store")

    def resolve(self, key: str) -> Path:
        """The path under a key, which is relative to the file."""
        path = self.data[key]
        if not isinstance(path, str) or not path.isprintable() or not path:
            raise self.error((key,), f"{key}: Give a path, not {path!r:.80}.")
        return self.folder / os.path.expanduser(path)

    def error(self, keys: Keys, message: str) -> DoeError:
        """An error at the line of these keys, or of as many of them as the file has."""
        node = self._root
        line = node.start_mark.line
        for key in keys:
            if isinstance(node, MappingNode):
                found = [(name, value) for name, value in node.value if name.value == str(key)]
            elif isinstance(node, SequenceNode) and isinstance(key, int):
                found = [(item, item) for item in node.value[key : key + 1]]
            else:
                found = []
            if not found:
                break
            line, node = found[0][0].start_mark.line, found[0][1]
        return self._at(line, message)

    def _check_size(self) -> None:
        """Count values and nesting, with aliases expanded, before anything is built."""
        anchored: dict[str, tuple[int, int]] = {}
        opened: list[tuple[str | None, int]] = []
        deepest = [0]
        total = 0
        for event in _yaml().parse(self._text):
            size, depth = 1, 0
            if isinstance(event, events.CollectionStartEvent):
                opened.append((event.anchor, total))
                deepest.append(0)
                anchored.pop(event.anchor, None)
            elif isinstance(event, events.CollectionEndEvent):
                anchor, start = opened.pop()
                size, depth = 0, deepest.pop() + 1
                anchored[anchor or ""] = total - start, depth
            elif isinstance(event, events.AliasEvent):
                if any(anchor == event.anchor for anchor, _ in opened):
                    raise self._at(
                        event.start_mark.line, f"The alias *{event.anchor} holds itself. Write it out."
                    )
                size, depth = anchored.get(event.anchor, (1, 0))
            total += size
            deepest[-1] = max(deepest[-1], depth)
            if len(opened) + depth > limits.YAML_DEPTH:
                raise self._at(
                    event.start_mark.line, f"This is nested deeper than {limits.YAML_DEPTH} levels."
                )
            if total > limits.YAML_VALUES:
                raise self._at(
                    event.start_mark.line,
                    f"With its aliases expanded, the file has over {limits.YAML_VALUES:,} values. "
                    "Put a long table in a CSV file.",
                )

    def _syntax_error(self, error: MarkedYAMLError) -> DoeError:
        mark = error.problem_mark or error.context_mark
        problem = str(error.problem or error.context)
        if isinstance(error, DuplicateKeyError):
            key = problem.split('"')[1]
            return self._at(mark.line, f"The key {key!r} is given twice. Keep one.")
        if "\t" in self._text[mark.index : mark.index + 1]:
            fix = "Use spaces, not tabs."
        elif "escape" in problem:
            fix = "Put text with backslashes in single quotes."
        elif "unhashable" in problem:
            fix = "Put text that starts with {{ in quotes."
        else:
            fix = "Check the indentation, brackets and quotes, and put a space after each colon."
        began = error.context_mark.line if error.context_mark else mark.line
        context = f" {error.context} from line {began + 1}" if began != mark.line and error.context else ""
        return self._at(mark.line, f"This is not valid YAML ({problem}{context}). {fix}")

    def _at(self, line: int, message: str) -> DoeError:
        return DoeError(f"{self.path}, line {line + 1}: {message}")


def store_of(path: str | os.PathLike[str]) -> Path:
    """The store that a path means, which is either a store or a campaign file."""
    return Document(path).store if os.path.isfile(path) else Path(path)


def _keep_as_typed(node: Node | None, key: object = None) -> None:
    """Have a simulator's words read as text, or `3.10` and `007` would reach it as `3.1` and `7`."""
    for name, value in node.value if isinstance(node, MappingNode) else ():
        if key == "simulator" and name.value in ("command", "env") and not isinstance(value, ScalarNode):
            for word in value.value if isinstance(value, SequenceNode) else [word for _, word in value.value]:
                if isinstance(word, ScalarNode):
                    word.tag = "tag:yaml.org,2002:str"
        _keep_as_typed(value, name.value)


def _yaml() -> YAML:
    # The pure parser follows YAML 1.2, where 1e-3 is a number and `no` is a text.
    return YAML(typ="safe", pure=True)
