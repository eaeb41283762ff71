"""The onnx package's protobuf messages, without the package itself.

`import onnx` loads ml_dtypes, which since 0.7 takes longer than most commands do. So what only rare types and
operators need imports it where it is used.
"""

from __future__ import annotations

from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING

_MESSAGES = "onnx.onnx_ml_pb2"


def _messages() -> ModuleType:
    """A copy of the module that is not in `sys.modules`. Protobuf gives every copy the same classes."""
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec(_MESSAGES, package.submodule_search_locations)
    if not (spec and spec.loader):  # a frozen program has no files to find
        return import_module(_MESSAGES)
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as proto
else:
    proto = _messages()

__all__ = ["proto"]
