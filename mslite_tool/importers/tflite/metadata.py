"""The TFLITE_METADATA buffer, a flatbuffer of its own, and the label files in the zip archive behind the model."""

from __future__ import annotations

import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from flatbuffers.number_types import Float32Flags, Uint8Flags
from flatbuffers.table import Table

from mslite_tool.errors import BAD_DATA
from mslite_tool.graph import Graph, Metadata, Normalisation
from mslite_tool.importers.slots import field_at, number_at, string_at, table_at, tables_at

# Slots and codes of metadata_schema.fbs.
_ABOUT = {"name": 0, "description": 1, "version": 2, "author": 4, "license": 5}
_SUBGRAPHS, _INPUTS, _OUTPUTS, _PROCESS_UNITS, _FILES, _FILE_TYPE = 3, 2, 3, 4, 6, 2
_NORMALISATION, _LABEL_FILES = 1, (2, 3)
_MOST_LABEL_BYTES = 16 << 20
_DAMAGED = (*BAD_DATA, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)


def read_metadata(content: bytes, graph: Graph, path: Path) -> Metadata:
    """Runtimes ignore it, so a model whose metadata is damaged still runs, with all that could be read."""
    about, normalisations, class_names = dict[str, str](), dict[str, Normalisation](), dict[str, tuple[str, ...]]()
    try:
        root = Table(content, struct.unpack_from("<I", content)[0])
        about |= {key: text for key, slot in _ABOUT.items() if (text := string_at(root, slot))}
        own = next((each for at, each in enumerate(tables_at(root, _SUBGRAPHS)) if at == graph.subgraph), None)
        for name, tensor in zip(graph.inputs, tables_at(own, _INPUTS) if own else (), strict=False):
            if found := next(_normalisations(tensor), None):
                normalisations[name] = found
        for name, tensor in zip(graph.outputs, tables_at(own, _OUTPUTS) if own else (), strict=False):
            files = (x for x in tables_at(tensor, _FILES) if number_at(x, _FILE_TYPE, Uint8Flags) in _LABEL_FILES)
            if file := next(files, None):  # the others are translations
                class_names[name] = _lines(path, string_at(file, 0))
    except _DAMAGED:
        pass
    return Metadata(about, normalisations, class_names)


def _normalisations(tensor: Table) -> Iterator[Normalisation]:
    for unit in tables_at(tensor, _PROCESS_UNITS):
        if number_at(unit, 0, Uint8Flags) == _NORMALISATION:
            mean, std = (_numbers(table_at(unit, 1), slot) for slot in (0, 1))
            if mean and std and all(std) and np.isfinite([*mean, *std]).all():
                yield Normalisation(mean, std)


def _numbers(table: Table, slot: int) -> tuple[float, ...]:
    return tuple(table.GetVectorAsNumpy(Float32Flags, field).tolist()) if (field := field_at(table, slot)) else ()


def _lines(path: Path, member: str) -> tuple[str, ...]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as file:
        return tuple(line.strip() for line in file.read(_MOST_LABEL_BYTES).decode("utf-8-sig").rstrip().splitlines())
