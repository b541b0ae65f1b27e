"""Any model as an ONNX graph of standard operators, which takes the user's own columns."""

from importlib.util import find_spec

if find_spec("onnx") is None:
    raise ModuleNotFoundError(
        "writing ONNX needs the package onnx; run: pip install onnx", name="onnx"
    )
