"""Model files to graphs. Each format's package has `read(path) -> Graph`, and may have `read_signature`."""

from __future__ import annotations

import importlib
import mmap
import re
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from mslite_tool.errors import InputError, ModelError, blaming
from mslite_tool.graph import Graph
from mslite_tool.importers.plugins import apply_plugins
from mslite_tool.importers.sniffing import failed_download, foreign_format, read_head

_BY_IDENTIFIER = {b"TFL3": "tflite", b"MSL2": "mslite"}
_MODEL_SUFFIXES = (".onnx", ".tflite", ".ms", ".mindir", ".task", ".litertlm")
# ONNX has no mark, but writers begin with the IR version and then another of ModelProto's fields.
# A SavedModel has a 1 there, which no ONNX file with an opset has.
_ONNX_START = re.compile(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")


def read_model(path: Path, signature: str | None = None) -> Graph:
    """Import a model, telling its format from its content. Without `signature`, it is the file's first graph."""
    importer = importer_for(path)
    with blaming(str(path)):
        if signature is None:
            graph = importer.read(path)
        elif hasattr(importer, "read_signature"):
            graph = importer.read_signature(path, signature)
        else:
            raise InputError(f"it has no signature {signature!r}: only TFLite files have signatures")
        return apply_plugins(replace(graph, path=path))


def importer_for(path: Path) -> ModuleType:
    """Loads the format's package only now, since `onnx` alone takes longer than most models."""
    with blaming(str(path)):
        head = read_head(path)
        package = _marked_format(head) or _unmarked_format(path, head)
    return importlib.import_module(f"{__name__}.{package}")


def is_model(path: Path) -> bool:
    """Whether the file is meant as a model, of any format, rather than as tensors."""
    suffix = path.suffix.lower()
    with blaming(str(path)):
        if not path.is_file():
            return False
        if suffix in _MODEL_SUFFIXES:
            return True
        package = _marked_format(read_head(path))
    return package is not None and not (package == "onnx" and suffix in (".pb", ".bin"))


def _marked_format(head: bytes) -> str | None:
    return _BY_IDENTIFIER.get(head[4:8], "onnx" if _ONNX_START.match(head) else None)


def _unmarked_format(path: Path, head: bytes) -> str:
    """Only ONNX may lack a mark. Of any other file, say what it is."""
    if cause := failed_download(head):
        raise ModelError(cause)
    from mslite_tool.importers.bundles import bundle

    if advice := bundle(path, head) or foreign_format(path, head):
        raise ModelError(f"it is {advice}")
    if _is_old_mslite(path):
        raise ModelError(
            "it is a .ms model in the old schema of MindSpore Lite 1.0 and 1.1, which later versions refuse too; "
            "convert the source model again with a current converter"
        )
    if path.suffix.lower() != ".onnx":
        raise ModelError("it is not an ONNX, TFLite or MindSpore Lite model, or it is encrypted or damaged")
    return "onnx"


def _is_old_mslite(path: Path) -> bool:
    from mslite_tool.importers.mslite import looks_like_old_schema

    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content[4:8] == b"MSL1" or looks_like_old_schema(content)
