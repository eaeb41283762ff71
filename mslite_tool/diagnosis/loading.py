"""Does the format's own runtime take the file? Our executor runs more types and forms than any of them."""

from __future__ import annotations

import json
import subprocess
import sys
from importlib.util import find_spec

from mslite_tool.diagnosis import loader
from mslite_tool.diagnosis.evidence import Loading
from mslite_tool.graph import Format, Graph

_RUNTIMES = {Format.ONNX: ("ONNX Runtime", "onnxruntime"), Format.TFLITE: ("LiteRT", "ai_edge_litert.interpreter")}


def check_loading(graph: Graph) -> Loading:
    if graph.format not in _RUNTIMES:
        return Loading(graph.format.value, excuse="only --runner reaches it")
    title, module = _RUNTIMES[graph.format]
    if any(node.op == "custom" for layer in graph.walk() for node in layer.nodes):
        return Loading(title, excuse="the model has custom ops")
    if graph.format is Format.TFLITE and graph.weight_files:
        return Loading(title, excuse="its Python package reads no external weights")
    if module not in sys.modules and not find_spec(module.partition(".")[0]):
        return Loading(title, excuse="it is not installed")
    if (refusal := _refusal(module, str(graph.path))) is None:
        return Loading(title, excuse="it does not start")
    if "unresolved custom op" in refusal:  # an application registers those itself
        return Loading(title, excuse="the model has custom ops")
    return Loading(title, refusal)


def _refusal(module: str, path: str) -> str | None:
    """A runtime may crash on a file, so it gets a process of its own, unless this one works with it anyway."""
    if module in sys.modules:
        return loader.refusal(module, path)
    done = subprocess.run([sys.executable, "-P", loader.__file__, module, path], capture_output=True, check=False)
    if done.returncode < 0:
        return f"it crashes, with signal {-done.returncode}"
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])
