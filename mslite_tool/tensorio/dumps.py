"""MindSpore Lite's dumps: a raw file per tensor, described by its name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mslite_tool.files import read_bytes
from mslite_tool.graph import Array, Shape
from mslite_tool.tensorio.raw import from_raw
from mslite_tool.tensorio.tensor_set import Entry, TensorSet
from mslite_tool.tensorio.writing import atomic_file, safe_file_names
from mslite_tool.text import plural

Role = Literal["input", "output"]

_LONGEST_STEM = 190  # bytes; a file's name has 255, and the shape and type need some
_LABELS = ("Float32", "Float16", "Int8", "Int16", "Int32", "UInt8", "UInt16", "UInt32", "Bool")
_DTYPES = {label: np.dtype(label.lower()) for label in _LABELS}
_PACKED = {"NC4HW4": 4, "NC8HW8": 8}
_FILE_NAME = re.compile(
    r"(?P<node>.*)_(?P<role>input|output)_(?P<index>\d+)_shape_(?P<shape>(?:\d+_)*)"
    r"(?P<type>[A-Za-z]+\d*|)(?:_(?P<layout>[A-Z][A-Z0-9_]*))?\.bin",
    re.DOTALL,
)


def is_dump(path: Path) -> bool:
    return _FILE_NAME.fullmatch(path.name) is not None


def read_dump(files: Sequence[Path]) -> TensorSet:
    """Outputs are named NODE, then NODE:1 and so on."""
    outputs: list[Entry] = []
    inputs: dict[tuple[str, int], Entry] = {}
    skipped = 0
    for file in files:
        parts = _FILE_NAME.fullmatch(file.name)
        if parts is None or parts["type"] not in ("", *_DTYPES):
            skipped += 1
        elif parts["role"] == "output":
            outputs.append(_entry(file, parts))
        else:
            inputs[parts["node"], int(parts["index"])] = _entry(file, parts)
    notes = [f"{files[0].parent}: skipped {plural(skipped, 'file')} of strings or lists"] if skipped else []
    found = TensorSet.of("dump folder", outputs, notes)
    return TensorSet(found.kind, found.entries, found.notes, node_inputs=inputs)


def _entry(file: Path, parts: re.Match[str]) -> Entry:
    node, index = parts["node"], int(parts["index"])
    shape = tuple(map(int, parts["shape"].split("_")[:-1]))
    dtype = _DTYPES.get(parts["type"], np.dtype(np.int64))  # the one common type that has no label
    name = f"{node}:{index}" if index else node
    block = _PACKED.get(parts["layout"], 0) if len(shape) == 4 else 0

    def read() -> Array:
        data = read_bytes(file)
        return _unpacked(data, dtype, shape, block) if block else from_raw(data, dtype, shape)

    return Entry(name, file, read, layout=parts["layout"], node=node, index=index)


def _unpacked(data: Array, dtype: np.dtype[Any], shape: Shape, block: int) -> Array:
    """`shape` is NCHW. The file has its channels in blocks, of which the last is padded."""
    batch, channels, *image = shape
    stored = from_raw(data, dtype, (batch, -(-channels // block), *image, block))
    return np.moveaxis(stored, -1, 2).reshape(batch, -1, *image)[:, :channels]


def stand_ins(nodes: Iterable[str]) -> dict[str, str]:
    """Other names for those nodes whose files' names would be too long, or the same as another's."""
    stems = {node: _stem(node) for node in nodes}
    uses = Counter(stem.casefold() for stem in stems.values())
    unfit = (node for node, stem in stems.items() if uses[stem.casefold()] > 1 or len(stem.encode()) > _LONGEST_STEM)
    return {node: f"{stem}+layer" for node, stem in safe_file_names(unfit).items()}


def _stem(node: str) -> str:
    """As upstream's, but a backslash or control character becomes "." as "/" does."""
    return "".join(char if char.isprintable() and char not in "/\\" else "." for char in node)


def dump_file_name(node: str, role: Role, index: int, array: Array, layout: str | None) -> str:
    extents = "".join(f"{extent}_" for extent in array.shape)
    label = next((label for label, dtype in _DTYPES.items() if dtype == array.dtype), "")
    label = "String" if array.dtype.kind in "OUS" else label
    return f"{_stem(node)}_{role}_{index}_shape_{extents}{label}{f'_{layout}' if layout else ''}.bin"


def write_dump(folder: Path, node: str, role: Role, index: int, array: Array, layout: str | None) -> Path:
    path = folder / dump_file_name(node, role, index, array, layout)
    with atomic_file(path) as file:
        file.write((array.astype(bytes) if array.dtype.hasobject else array).tobytes())
    return path
