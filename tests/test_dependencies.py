"""pyproject.toml lists what the source imports, and nothing else."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PACKAGES = [ROOT / path for path in SETTINGS["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
REQUIREMENTS = [
    Requirement(text)
    for text in chain(
        SETTINGS["project"]["dependencies"], *SETTINGS["project"]["optional-dependencies"].values()
    )
]
IMPORTED_FOR_US = {"cryptography"}
"""dask imports it to make a cluster's certificates, and does not list it."""


def imported_modules():
    """The top-level names of the outside modules that the source imports, in functions and by name too."""
    names = set()
    for path in chain(*(package.rglob("*.py") for package in PACKAGES)):
        source = path.read_text(encoding="utf-8")
        names |= set(re.findall(r'import_module\(f?"(\w+)', source))
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {p.name for p in PACKAGES}


def test_the_dependencies_are_what_the_source_imports():
    listed = {canonicalize_name(requirement.name) for requirement in REQUIREMENTS}
    installed = packages_distributions()
    providers = {
        name: set(map(canonicalize_name, installed.get(name, [name]))) for name in imported_modules()
    }
    unlisted = {name for name, packages in providers.items() if not packages & listed}
    unused = listed.difference(IMPORTED_FOR_US, *providers.values())
    assert (unlisted, unused) == (set(), set())


def test_every_dependency_states_its_lowest_version():
    assert [r.name for r in REQUIREMENTS if ">=" not in {bound.operator for bound in r.specifier}] == []
