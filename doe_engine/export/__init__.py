"""A model as an ONNX graph or a C file, which need no Python."""
