from typing import ClassVar

import pytest

from doe_engine import DoeError
from doe_engine.plugin import hookimpl
from doe_engine.plugin.registry import Registry
from doe_plugins.surrogates.stationary import Stationary


class Mine(Stationary):
    name: ClassVar[str] = "mine"


class Package:
    @hookimpl
    def doe_surrogates(self):
        return [Mine]


class Misspelt:
    @hookimpl
    def doe_surrogate(self):
        return [Mine]


class Usurper(Stationary):
    pass


@pytest.mark.parametrize("plugin", [Mine, Package()])
def test_a_class_or_an_object_with_hooks_joins_the_built_ins(plugin):
    registry = Registry([plugin])
    assert {"mine", "auto", "fronts"} <= registry.surrogates.keys()
    assert "mine" not in Registry().surrogates


def test_a_plugin_is_made_again_from_its_choice():
    registry = Registry()
    choice = registry.surrogate(Mine(kernel="gaussian")).choice()
    assert choice == {"name": "mine", "kernel": "gaussian"}
    assert registry.surrogate(choice).kernel == "gaussian"


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("krige", "Unknown surrogate 'krige'. Choose from: auto, cokriging, "),
        ({"kernel": "gaussian"}, "Unknown surrogate None"),
        ({"name": "stationary", "kernal": 1}, "has no option 'kernal'. Its options: kernel"),
        ({"name": "stationary", "kernel": "rbf"}, "kernel='rbf'.*'matern32', 'matern52' or 'gaussian'"),
    ],
)
def test_a_wrong_name_or_option_lists_the_valid_ones(choice, message):
    with pytest.raises(DoeError, match=message):
        Registry().surrogate(choice)


@pytest.mark.parametrize(
    ("plugin", "message"),
    [(Misspelt(), "The hooks are"), (object(), "offers no plugin"), (Usurper, "'stationary' is taken")],
)
def test_a_faulty_plugin_that_is_passed_in_is_refused(plugin, message):
    with pytest.raises(DoeError, match=message):
        Registry([plugin])
