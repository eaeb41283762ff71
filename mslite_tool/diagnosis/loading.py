"""Does the format's own runtime take the file? Our executor runs more types and forms than any of them."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from subprocess import DEVNULL, PIPE, Popen

from mslite_tool.diagnosis import loader
from mslite_tool.diagnosis.evidence import Loading
from mslite_tool.graph import Format, Graph

_CUSTOM = "the model has custom ops"
_RUNTIMES = {Format.ONNX: ("ONNX Runtime", "onnxruntime"), Format.TFLITE: ("LiteRT", "ai_edge_litert.interpreter")}


@contextmanager
def loading(graph: Graph) -> Iterator[Callable[[], Loading]]:
    """Gives a function that waits for the answer.

    A runtime may crash on a file, so it works meanwhile in a process of its own, unless ours has imported it anyway.
    """
    title, module = _RUNTIMES.get(graph.format, (graph.format.value, ""))
    if excuse := _excuse(graph, module):
        yield lambda: Loading(title, excuse=excuse)
    elif module in sys.modules:
        yield lambda: _outcome(title, loader.refusal(module, str(graph.path)))
    else:
        command = sys.executable, "-P", loader.__file__, module, str(graph.path)
        with Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL) as process:
            try:
                yield lambda: _answer(title, process)
            finally:
                process.kill()


def _excuse(graph: Graph, module: str) -> str:
    if not module:
        return "only --runner reaches it"
    if any(node.op == "custom" for layer in graph.walk() for node in layer.nodes):
        return _CUSTOM
    if graph.format is Format.TFLITE and graph.weight_files:
        return "its Python package reads no external weights"
    return "" if module in sys.modules or find_spec(module.partition(".")[0]) else "it is not installed"


def _answer(title: str, process: Popen[bytes]) -> Loading:
    printed, _ = process.communicate()
    if process.returncode > 0:
        return Loading(title, excuse="it does not start")
    crash = f"it crashes, with signal {-process.returncode}"
    return _outcome(title, crash if process.returncode else json.loads(printed.splitlines()[-1]))


def _outcome(title: str, refusal: str) -> Loading:
    """An application registers its custom ops itself."""
    return Loading(title, excuse=_CUSTOM) if "unresolved custom op" in refusal else Loading(title, refusal)
