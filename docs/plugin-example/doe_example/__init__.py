from doe_engine.plugin import hookimpl
from doe_example.high_ground import HighGround
from doe_example.polynomial import Polynomial


@hookimpl
def doe_surrogates():
    return [Polynomial]


@hookimpl
def doe_criteria():
    return [HighGround]
