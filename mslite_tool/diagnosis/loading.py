"""Does the format's own runtime take the file? Our executor runs more types and forms than any of them."""

from __future__ import annotations

from contextlib import suppress

from mslite_tool.backends import RunOptions, open_runtime
from mslite_tool.diagnosis.evidence import Loading
from mslite_tool.errors import InputError, ModelError, UnsupportedError
from mslite_tool.graph import Format, Graph

_RUNTIMES = {Format.ONNX: ("onnxruntime", "ONNX Runtime"), Format.TFLITE: ("litert", "LiteRT")}


def check_loading(graph: Graph) -> Loading:
    if graph.format not in _RUNTIMES:
        return Loading(graph.format.value, excuse="only --runner reaches it")
    name, title = _RUNTIMES[graph.format]
    if any(node.op == "custom" for layer in graph.walk() for node in layer.nodes):
        return Loading(title, excuse="the model has custom ops")
    try:
        runtime = open_runtime(name, graph, RunOptions(plain_kernels=True))
    except InputError:
        return Loading(title, excuse="it is not installed")
    except UnsupportedError:
        return Loading(title, excuse="its Python package reads no external weights")
    with suppress(ModelError):
        if graph.format is Format.TFLITE:  # these kernels load in silence, and the default ones print a line
            runtime.load()
            return Loading(runtime.shipped.title)
    try:
        runtime.shipped.load()
    except ModelError as error:
        if "unresolved custom op" in str(error):  # an application registers those itself
            return Loading(title, excuse="the model has custom ops")
        return Loading(runtime.shipped.title, " ".join(str(error.__cause__ or error).split()))
    return Loading(runtime.shipped.title)
