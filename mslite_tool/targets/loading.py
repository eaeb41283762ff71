"""Does the format's own runtime take the file? Our executor runs more types and forms than any of them."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from subprocess import DEVNULL, PIPE, Popen

from mslite_tool.backends import OWN_RUNTIMES
from mslite_tool.extras import is_installed
from mslite_tool.graph import Format, Graph
from mslite_tool.targets import loader, mindspore
from mslite_tool.targets.fit import Fit, Kind, Problem

_CUSTOM = "the model has custom ops"


@dataclass(frozen=True)
class Loading:
    runtime: str
    problems: tuple[Problem, ...] = ()
    excuse: str = ""  # why it was not asked
    is_from_table: bool = False

    @classmethod
    def of(cls, fit: Fit) -> Loading:
        return cls(fit.title, fit.problems, is_from_table=fit.name == mindspore.NAME)

    @property
    def refusal(self) -> str:
        return next((each.text for each in self.problems if each.kind is Kind.REFUSED), "")


@contextmanager
def loading(graph: Graph) -> Iterator[Callable[[], Loading]]:
    """Gives a function that waits for the answer.

    A runtime may crash on a file, so it works meanwhile in a process of its own, unless ours has imported it anyway.
    """
    if graph.format is Format.MSLITE:
        yield lambda: Loading.of(mindspore.assess(graph))
        return
    _, title, module = OWN_RUNTIMES[graph.format]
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
    if any(node.op == "custom" for layer in graph.walk() for node in layer.nodes):
        return _CUSTOM
    if graph.format is Format.TFLITE and graph.weight_files:
        return "its Python package reads no external weights"
    return "" if is_installed(module) else "it is not installed"


def _answer(title: str, process: Popen[bytes]) -> Loading:
    printed, _ = process.communicate()
    if process.returncode > 0:
        return Loading(title, excuse="it does not start")
    crash = f"it crashes, with signal {-process.returncode}"
    return _outcome(title, crash if process.returncode else json.loads(printed.splitlines()[-1]))


def _outcome(title: str, refusal: str) -> Loading:
    """An application registers its custom ops itself."""
    if "unresolved custom op" in refusal:
        return Loading(title, excuse=_CUSTOM)
    return Loading(title, (Problem.of(Kind.REFUSED, None, refusal),) * bool(refusal))
