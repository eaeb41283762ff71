"""The onnx package's messages and operator schemas, without the package itself.

`import onnx` loads ml_dtypes, which since 0.7 takes longer than most commands do. So what only rare types and
operators need imports it where it is used.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING

_PARTS = ("onnx_ml_pb2", "onnx_cpp2py_export")


class _Package(SourceFileLoader):
    """If `onnx` is imported after all, it gets the parts as attributes, as if it had loaded them itself."""

    def __init__(self, spec: ModuleSpec) -> None:
        super().__init__(spec.name, str(spec.origin))
        self._spec, spec.loader = spec, self

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return self._spec if name == self._spec.name else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update({part: sys.modules[f"onnx.{part}"] for part in _PARTS})
        super().exec_module(module)


def _load_parts() -> list[ModuleType]:
    package = None if "onnx" in sys.modules else find_spec("onnx")
    specs = [PathFinder.find_spec(f"onnx.{part}", package.submodule_search_locations) for part in _PARTS if package]
    if package is None or not all(specs):
        return [importlib.import_module(f"onnx.{part}") for part in _PARTS]
    for spec in filter(None, specs):
        assert spec.loader
        sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    sys.meta_path.insert(0, _Package(package))
    return [sys.modules[f"onnx.{part}"] for part in _PARTS]


if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as proto
    from onnx.onnx_cpp2py_export import defs
else:
    proto, _native = _load_parts()
    defs = _native.defs

__all__ = ["defs", "proto"]
