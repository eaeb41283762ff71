"""TFLite files to graphs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.importers.tflite.file import parse
from mslite_tool.importers.tflite.metadata import read_metadata
from mslite_tool.importers.tflite.subgraphs import Importer
from mslite_tool.text import some


def read(path: Path) -> Graph:
    importer = Importer(file := parse(path))
    graph = importer.model(next((each for each in importer.signatures if each.subgraph == 0), None))
    return replace(graph, metadata=read_metadata(file.metadata, graph, path))


def read_signature(path: Path, name: str) -> Graph:
    importer = Importer(file := parse(path))
    by_name = {each.name: each for each in importer.signatures}
    if name not in by_name:
        raise InputError(f"it has no signature {name!r}; it has {some(by_name, len(by_name))}")
    graph = importer.model(by_name[name])
    return replace(graph, metadata=read_metadata(file.metadata, graph, path))
