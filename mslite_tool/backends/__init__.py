"""What yields tensors for inputs: our executor, other runtimes, other models, functions and stored files.

A runtime is a subclass of `Backend` that has a `name`, in a module of this package or behind an entry point.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from importlib.metadata import EntryPoints, entry_points

from mslite_tool.backends.base import Backend, Call, Crash, Dump, Kind, Operation, RunOptions, Scope
from mslite_tool.backends.ours import Ours
from mslite_tool.errors import InputError
from mslite_tool.graph import Format, Graph
from mslite_tool.ops.registry import import_families

__all__ = [
    "OURS",
    "OWN_RUNTIMES",
    "Backend",
    "Call",
    "Crash",
    "Dump",
    "Kind",
    "Operation",
    "RunOptions",
    "Scope",
    "is_runtime",
    "open_runtime",
    "runtime_class",
]

OURS = Ours.name
ENTRY_POINTS = "mslite_tool.backends"
# Each format's own runtime: its name, its title and its module.
OWN_RUNTIMES = {
    Format.ONNX: ("onnxruntime", "ONNX Runtime", "onnxruntime"),
    Format.TFLITE: ("litert", "LiteRT", "ai_edge_litert.interpreter"),
}


@functools.cache
def _built_in() -> dict[str, type[Backend]]:
    import_families(__name__)
    classes = Backend.__subclasses__()
    for each in classes:  # grows while it is read
        classes += each.__subclasses__()
    return {each.name: each for each in classes if each.name and each.__module__.startswith(f"{__name__}.")}


def _installed() -> EntryPoints:
    return entry_points(group=ENTRY_POINTS)


def is_runtime(name: str) -> bool:
    name = name.partition(":")[0]
    return name in _built_in() or name in _installed().names


def runtime_class(name: str) -> type[Backend]:
    name = name.partition(":")[0]
    if name in _built_in():
        return _built_in()[name]
    if name not in (installed := _installed()).names:
        others = sorted({*_built_in(), *installed.names} - {OURS})
        raise InputError(f"there is no runtime {name!r}; choose from {', '.join((OURS, *others))}")
    try:
        found = installed[name].load()
    except Exception as error:  # another package's code may fail in any way
        raise InputError(f"the runtime {name!r} does not load: {type(error).__name__}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Backend)):
        raise InputError(f"the entry point {name!r} is not a subclass of mslite_tool.Backend")
    return found


def open_runtime(name: str, graph: Graph, options: RunOptions | None = None) -> Backend:
    """The model of `graph` on the runtime called `name`, which may be RUNTIME:DEVICE."""
    kind, device = runtime_class(name), name.partition(":")[2]
    if device and not kind.has_devices:
        raise InputError(f"{name}: this runtime has no devices to choose from")
    return kind(graph, replace(options or RunOptions(), device=device))
