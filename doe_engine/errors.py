"""The errors that a user's mistake raises."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches

Keys = tuple[str | int, ...]
"""The way to a setting, such as ("inputs", "mach", "low")."""


class DoeError(Exception):
    """A mistake whose message names the value and the fix."""


class SpecError(DoeError):
    """A mistake in what the user declared. `keys` lets the campaign file's reader find its line."""

    def __init__(self, keys: Keys, problem: str) -> None:
        super().__init__(keys, problem)
        self.keys = keys
        self.problem = problem

    def __str__(self) -> str:
        place = ".".join(key for key in self.keys if isinstance(key, str))
        return f"{place}: {self.problem}" if place else self.problem


class StoreError(DoeError):
    """A store that is missing, damaged, of a newer format, or cannot be written."""


def unknown(kind: str, name: object, known: Iterable[object]) -> str:
    """Say that a name is not one of those known, and suggest the nearest."""
    names = [str(option) for option in known]
    folded = {option.casefold(): option for option in names}
    nearest = get_close_matches(str(name).casefold(), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}."


def missing_extra(package: str, extra: str) -> DoeError:
    """The error for an optional package that is not installed."""
    # This interpreter's pip finds doe-engine installed, from wherever it came, and adds only the extra.
    return DoeError(f'This needs {package}. Run: {sys.executable} -m pip install "doe-engine[{extra}]"')
