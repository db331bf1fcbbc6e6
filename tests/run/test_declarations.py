import pytest

from doe_engine.spec.simulator import ClusterSpec, SimulatorSpec


def test_a_command_on_one_line_splits_as_in_a_shell_but_not_within_a_placeholder():
    spec = SimulatorSpec(command="solve --x={{ flap angle }} 'a {{ b }}'", templates="deck")
    assert spec.command == ["solve", "--x={{flap angle}}", "a {{b}}"]
    assert spec.templates == ["deck"]


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        (SimulatorSpec, {}, "either python"),
        (SimulatorSpec, {"python": "model.py"}, "model.py:simulate"),
        (SimulatorSpec, {"python": "model.py:f", "read_from": "out"}, "Remove read"),
        (SimulatorSpec, {"command": "solve > out"}, "No shell"),
        (SimulatorSpec, {"command": ["solve", {"x": None}]}, "Put quotes"),
        (SimulatorSpec, {"command": "solve", "read": {"y": "("}}, "not a regular expression"),
        (SimulatorSpec, {"command": "solve", "read_from": "../out"}, "own folder"),
        (SimulatorSpec, {"command": "solve", "read_from": "a", "templates": ["./a"]}, "names the template"),
        (ClusterSpec, {"workers": 2, "jobqueue": "slurm"}, "only one of workers and jobqueue"),
        (ClusterSpec, {"jobs": 2}, "needs a batch system"),
        (ClusterSpec, {"scheduler": "tcp://head:1", "tls": {"ca_file": "a", "cert": "b"}}, "tls://"),
    ],
)
def test_settings_that_cannot_work_are_refused(model, keys, message):
    with pytest.raises(ValueError, match=message):
        model(**keys)
