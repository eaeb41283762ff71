"""Debug and benchmark ONNX, TFLite and MindSpore Lite models, layer by layer.

The names in `__all__`, and those of `mslite_tool.testing`, are the whole public API. All else may change.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from mslite_tool.errors import Error

if TYPE_CHECKING:
    from mslite_tool.backends import Backend
    from mslite_tool.benchmarking import benchmark
    from mslite_tool.comparing import Report, compare
    from mslite_tool.importers.plugins import custom_op
    from mslite_tool.repairing.function import repair
    from mslite_tool.runtime.model import Model, load

__all__ = ["Backend", "Error", "Model", "Report", "benchmark", "compare", "custom_op", "load", "repair"]

_HOMES = {
    "Backend": "backends",
    "Model": "runtime.model",
    "Report": "comparing",
    "benchmark": "benchmarking",
    "compare": "comparing",
    "custom_op": "importers.plugins",
    "load": "runtime.model",
    "repair": "repairing.function",
}


def __getattr__(name: str) -> object:
    # Deferred so that `mslite-tool --help` does not pay for NumPy.
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name == "testing":
        return importlib.import_module(f"{__name__}.testing")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
