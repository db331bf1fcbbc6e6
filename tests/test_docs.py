"""The manual's Python examples print what it shows, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.shown import is_shown_by

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
EXAMPLE = re.compile(r"^```python\n(.*?)^```$(?:\s*^```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)


def examples(page):
    """For each Python block, the line where it starts, its code, and the text block that follows it."""
    text = page.read_text(encoding="utf-8")
    return [(text.count("\n", 0, each.start(1)), each[1], each[2] or "") for each in EXAMPLE.finditer(text)]


def script(page):
    """Each block is on the lines where it stands, so that a traceback points there. A form feed ends it."""
    lines = ""
    for line, code, _ in examples(page):
        lines += "\n" * (line - lines.count("\n")) + code + "print(end='\\f')\n"
    return lines


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_print_what_is_shown(page, tmp_path):
    (tmp_path / "example.py").write_text(script(page), encoding="utf-8")
    command = [sys.executable, "-X", "utf8", "example.py"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert ran.returncode == 0, ran.stderr
    wrong = [
        f"{page.name}:{line} prints:\n{printed}"
        for (line, _, shown), printed in zip(examples(page), ran.stdout.split("\f")[:-1], strict=True)
        if not is_shown_by(printed, shown)
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    ("printed", "shown", "same"),
    [
        ("error [ 0.031 -2. ]", "error [0.03 -2.0]", True),
        ("error 0.05", "error 0.03", False),
        ("371.5 K, 1.2e-05", "371.2 K, 1.3e-05", True),
        ("391.5 K", "371.2 K", False),
        ("2.5e-05", "1.3e-05", False),
        ("[1.]", "[0.]", False),
        ("-0.5", "0.5", False),
        ("1 failed", "0 failed", False),
        ("0 done", "0 failed", False),
        ("nan", "0.5", False),
        ("run 13, with lag = 0.2184\nMore.", "run ..., with lag = 0.218\n...", True),
        ("run 13, with lag = 0.3", "run ..., with lag = 0.218", False),
        ("anything", "", False),
    ],
)
def test_a_shown_output_allows_rounding_and_nothing_else(printed, shown, same):
    assert is_shown_by(printed, shown) == same


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?![a-z]+:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
