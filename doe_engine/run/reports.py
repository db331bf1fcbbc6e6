"""Finding a solver's last report in its log.

A solver that iterates prints its answer last. So the last report decides, also when it cannot be read:
an earlier one is a wrong value. Both searches take a time in proportion to the text.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

QUOTED_CHARACTERS = 80

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_OBJECT_START = re.compile(r"""\{\s*+(?:["']|\w++[ \t]*+[:=][ \t]*+\S|\Z)""")
_NEXT_BRACE = re.compile(rf'(?:[^{{}}"]++|{_STRING})*+[{{}}]')
_WORD = re.compile(rf"""{_STRING}|'(?P<text>[^'\n]*+)'|(?P<bare>[^\s{{}}\[\],:"']++)""")
_LITERALS = {"true": True, "false": False, "null": None, "none": None}
_REST_OF_NUMBER = re.compile(r"(?<=[\d.])(?:[eEdD][-+]?\d|\.\d)")
_NUMBER_LIKE = re.compile(r"[-+]?(?:\.?\d|nan\b|inf(?:inity)?\b|\*\*)", re.IGNORECASE)


class Unreadable(Exception):
    """The last report is there, and gives no value."""


def last_object(text: str, names: Collection[str]) -> dict[str, Any] | None:
    """The last object in braces that names an output, or None if there is none."""
    spellings = "|".join(re.escape(s) for name in names for s in (name, json.dumps(name)[1:-1]))
    mention = re.compile(rf"""[\s{{,"'](?:{spellings})["']?\s*+[:=]""")
    within_line = None
    for start, end, closed in reversed(list(_objects(text))):
        starts_line = _character_before(text, start, " \t") in "\n\r}"
        cut_off = starts_line and not closed and end == len(text)
        if not cut_off and not mention.search(text, start, end):
            continue
        report, shown = _parsed(text[start:end]), text[start:end].strip()[:QUOTED_CHARACTERS]
        if report is None:
            raise Unreadable(f"the last report is not whole JSON: {shown!r}")
        if not (outputs := {name: report[name] for name in names if name in report}):
            continue
        # After other words it may be the answer, or an echo of some setting. Only a repetition is harmless.
        if within_line and within_line[0] != outputs:
            break
        if starts_line:
            return report
        within_line = within_line or (outputs, shown)
    if within_line:
        raise Unreadable(f"the last report does not start its line: {within_line[1]!r}")
    return None


def _objects(text: str) -> Iterator[tuple[int, int, bool]]:
    """The start and the end of each outermost object, and whether it was closed."""
    end = 0
    while opening := _OBJECT_START.search(text, end):
        depth, end = 1, opening.start() + 1
        while depth and (brace := _NEXT_BRACE.match(text, end)):
            end = brace.end() - 1
            if text[end] == "{" and _character_before(text, end, " \t\r\n") not in "[,:":
                break  # No value can start here, so the object was broken off and another begins.
            depth += 1 if text[end] == "{" else -1
            end += 1
        if depth and not brace:
            end = len(text)
        yield opening.start(), end, not depth


def _character_before(text: str, position: int, skipped: str) -> str:
    while position and text[position - 1] in skipped:
        position -= 1
    return text[position - 1] if position else "\n"


def _parsed(text: str) -> dict[str, Any] | None:
    """JSON, or what print and Fortran make of it: single quotes, and bare words such as 1.0D+03 or nan."""

    def as_json(word: re.Match[str]) -> str:
        if word["bare"]:
            return json.dumps(_LITERALS.get(word["bare"].lower(), word["bare"]))
        return word[0] if word["text"] is None else json.dumps(word["text"])

    with suppress(ValueError, RecursionError):
        return dict(json.loads(text))
    with suppress(ValueError, RecursionError):
        return dict(json.loads(_WORD.sub(as_json, text)))
    return None


def last_match(text: str, pattern: str) -> str:
    """The first group of the last match, unless the solver's last word on it is something else."""
    # \s also matches a line's end, so after a blank value the pattern takes the next line's first word.
    spans_lines = re.search(r"\\n|\n|\(\?[a-z]*s", pattern)
    compiled, position = re.compile(pattern, re.MULTILINE), 0
    last, strays, beside_label = None, False, False
    while position <= len(text) and (found := compiled.search(text, position)):
        last, strays = found, not spans_lines and _below_label(found)
        beside_label = beside_label or not strays
        position = max(found.start(1) if strays else found.end(), found.start() + 1)
    if last is None:
        raise Unreadable(f"nothing matches '{pattern}'")
    if later := _unmatched_report(text, pattern, last.end()):
        raise Unreadable(f"its last report, {later!r}, does not match '{pattern}'")
    if strays and (beside_label or text[last.end() :].partition("\n")[0].strip()):
        raise Unreadable(f"its last report is blank: {last[0][:QUOTED_CHARACTERS]!r}")
    if last[1] and _REST_OF_NUMBER.match(text, last.end(1)):
        whole = text[last.start(1) : last.end(1) + QUOTED_CHARACTERS].split()[0]
        raise Unreadable(f"'{pattern}' takes only {last[1]} of {whole}. Read it with (\\S+)")
    return last[1]


def _below_label(match: re.Match[str]) -> bool:
    before = match.string[match.start() : max(match.start(1), 0)]
    label = before.rstrip()
    return bool(label) and "\n" in before[len(label) :]


def _unmatched_report(text: str, pattern: str, start: int) -> str | None:
    """A place after `start` that has the pattern's words, with a blank or another word for its number."""
    with suppress(StopIteration, re.error):
        before, after = _around_group(pattern)
        label = re.sub(r"(?:(?:\\s|\\t|\\? |\[ \\t\])[*+?]*)+$", "", before)
        if not re.search(r"[^\W\d_]", re.sub(r"\\.|\[.*?\]|\(\?\w*", "", label)):
            return None  # With no word in it, the label could match anything.
        for found in re.compile(rf"{label}[ \t]*(\S*){after}", re.MULTILINE).finditer(text, start):
            said = text[found.start() : found.start(1)]
            if said.rstrip().endswith(("=", ":")) or (said[-1:].isspace() and _NUMBER_LIKE.match(found[1])):
                return found[0].strip()[:QUOTED_CHARACTERS]
    return None


def _around_group(pattern: str) -> tuple[str, str]:
    """The pattern before and after its first group. StopIteration if that lies within another."""
    for opening in re.finditer(r"\((?!\?(?!P<))", pattern):
        before, rest = pattern[: opening.start()], pattern[opening.start() :]
        if _groups(before) == 0:
            end = next(found.end() for found in re.finditer(r"\)", rest) if _groups(rest[: found.end()]))
            return before, rest[end:]
    raise StopIteration


def _groups(pattern: str) -> int | None:
    with suppress(re.error):
        return re.compile(pattern).groups
    return None
