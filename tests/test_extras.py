import importlib
import sys

import pytest

from doe_engine import DoeError


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("analysis.plots", "matplotlib", "report"),
        ("analysis.report", "jinja2", "report"),
        ("export.onnx_model", "onnx", "onnx"),
        ("adapters.sklearn", "sklearn.base", "sklearn"),
        ("adapters.gest", "gest_api.generator", "gest"),
    ],
)
def test_a_missing_extra_names_its_install_command(monkeypatch, module, package, extra):
    monkeypatch.delitem(sys.modules, f"doe_engine.{module}", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(DoeError, match=rf"pip install .*\[{extra}\]"):
        importlib.import_module(f"doe_engine.{module}")
