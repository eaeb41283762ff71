"""ONNX files to graphs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from mslite_tool.graph import Graph
from mslite_tool.importers.onnx.file import read_file
from mslite_tool.importers.onnx.scope import import_model


def read(path: Path) -> Graph:
    file = read_file(path)
    return replace(import_model(file), weight_files=file.weight_files, optional_inputs=file.optional_inputs)
