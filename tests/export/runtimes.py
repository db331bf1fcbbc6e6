"""Running exports as their users would."""

import ctypes
import json
import re
import subprocess
from importlib.resources import files

import numpy as np

from doe_engine.analysis.profiler import graph_data
from tests.browser import rendered

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wno-overlength-strings"]


def run_onnx(path, inputs):
    import onnx
    import onnxruntime

    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"inputs": inputs}), strict=True))


def compiled(path):
    library = path.with_suffix(".so")
    subprocess.run(["cc", *STRICT, "-O1", "-shared", "-fPIC", path, "-o", library, "-lm"], check=True)
    return ctypes.CDLL(str(library))


def strings(library, table, counter):
    count = ctypes.c_int.in_dll(library, counter).value
    return [text.decode() for text in (ctypes.c_char_p * count).in_dll(library, table)]


def run_c(path, inputs):
    """Each output's values, flat for each point."""
    library = compiled(path)
    names = strings(library, "doe_output_names", "doe_output_count")
    offsets = list((ctypes.c_int * (len(names) + 1)).in_dll(library, "doe_output_offsets"))
    outputs = np.empty((len(inputs), offsets[-1]))
    for given, found in zip(np.ascontiguousarray(inputs), outputs, strict=True):
        library.doe_predict(ctypes.c_void_p(given.ctypes.data), ctypes.c_void_p(found.ctypes.data))
    return dict(zip(names, np.split(outputs, offsets[1:-1], axis=1), strict=True))


def run_script(graph, inputs, folder):
    """With the report's JavaScript, in a browser."""
    script = files("doe_engine.analysis").joinpath("templates/graph.js").read_text()
    (folder / "graph.html").write_text(
        f"""<body><script>{script}; const predict = evaluator({json.dumps(graph_data(graph))});
        document.body.innerText = JSON.stringify({json.dumps(inputs.tolist())}.map(predict))</script>"""
    )
    points = json.loads(re.search("<body>(.*)</body>", rendered(folder / "graph.html", folder))[1])
    return {name: np.array([point[name] for point in points], dtype=float) for name in graph.results}
