"""MindSpore Lite's .ms files to graphs."""

from __future__ import annotations

from dataclasses import replace
from mmap import mmap
from pathlib import Path

from mslite_tool.graph import Graph
from mslite_tool.importers.mslite.file import ModelFile
from mslite_tool.importers.mslite.flatbuffer import root_string
from mslite_tool.importers.mslite.subgraphs import Importer

_VERSION_SLOT = 1  # the same in both schemas


def read(path: Path) -> Graph:
    graph = Importer(file := ModelFile(path)).model()
    return replace(graph, weight_files=file.external.paths)


def looks_like_old_schema(data: bytes | mmap) -> bool:
    """Whether a whole file that has no identifier is a model from MindSpore Lite 1.0 or 1.1."""
    return root_string(data, _VERSION_SLOT).startswith(b"MindSpore Lite")
