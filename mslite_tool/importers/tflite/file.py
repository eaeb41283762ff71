"""The flatbuffer as plain records, with every index checked."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tflite

from mslite_tool.errors import ModelError, UnsupportedError, blaming
from mslite_tool.files import read_bytes
from mslite_tool.graph import Array
from mslite_tool.importers.external import ExternalFiles
from mslite_tool.importers.slots import require_known, unknown_in
from mslite_tool.importers.tflite import layouts, newer
from mslite_tool.importers.tflite.options import FileOptions, builtin_options, custom_options
from mslite_tool.importers.tflite.tensors import FileTensor, read_tensor, vector, with_block_scales

OMITTED = -1  # in place of a tensor's index
_BUILTINS = layouts.enum_names(tflite.BuiltinOperator)


@dataclass(frozen=True)
class Operator:
    builtin: str  # "CUSTOM" for a custom operator
    type: str  # the builtin again, or the custom operator's name
    inputs: list[int]
    outputs: list[int]
    intermediates: list[int]
    options: Mapping[str, Any]
    defaults: Mapping[str, Any]
    unknown: str | None  # what it has that is not known, or else its subgraph or the model has


@dataclass(frozen=True)
class Subgraph:
    name: str
    tensors: list[FileTensor]
    inputs: list[int]
    outputs: list[int]
    operators: list[Operator]


@dataclass(frozen=True)
class FileSignature:
    """Its indices are not checked: tools that cut a model leave stale ones, and the model still runs."""

    name: str
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


@dataclass(frozen=True)
class File:
    subgraphs: list[Subgraph]
    signatures: list[FileSignature]
    weight_files: tuple[Path, ...]
    metadata: bytes


def parse(path: Path) -> File:
    content = read_bytes(path).data
    try:
        parser = _Parser(content, external := ExternalFiles(path))
        return File(parser.subgraphs(), parser.signatures(), external.paths, parser.metadata())
    except (struct.error, TypeError, ValueError) as error:  # how the bindings report a stray offset
        raise ModelError("the TFLite file is truncated or damaged: it points outside itself") from error


class _Parser:
    def __init__(self, content: memoryview, external: ExternalFiles) -> None:
        self.content, self.external = content, external
        self.room = len(content)
        self.model = tflite.Model.GetRootAs(content)
        self.external_buffers = newer.external_buffers(self.model)
        self.codes = [_code(each) for each in self._tables(self.model.OperatorCodes, self.model.OperatorCodesLength())]

    def _tables(self, item: Callable[[int], Any], count: int) -> list[Any]:
        self.room -= 4 * count  # lists that overlap could make the work quadratic
        if self.room < 0:
            raise ValueError(count)
        return [item(index) for index in range(count)]

    def subgraphs(self) -> list[Subgraph]:
        if self.model.Version() != 3:
            raise ModelError(f"the TFLite schema version is {self.model.Version()}, not 3")
        if not self.model.SubgraphsLength():
            raise ModelError("the TFLite file has no graph")
        return [self._subgraph(each) for each in self._tables(self.model.Subgraphs, self.model.SubgraphsLength())]

    def signatures(self) -> list[FileSignature]:
        def aliases(item: Callable[[int], Any], count: int) -> dict[str, int]:
            return {_text(each.Name()): each.TensorIndex() for each in self._tables(item, count)}

        return [
            FileSignature(
                _text(each.SignatureKey()),
                each.SubgraphIndex(),
                aliases(each.Inputs, each.InputsLength()),
                aliases(each.Outputs, each.OutputsLength()),
            )
            for each in self._tables(self.model.SignatureDefs, self.model.SignatureDefsLength())
        ]

    def metadata(self) -> bytes:
        entries = self._tables(self.model.Metadata, self.model.MetadataLength())
        index = next((each.Buffer() for each in entries if each.Name() == b"TFLITE_METADATA"), 0)
        if not 0 < index < self.model.BuffersLength():
            return b""
        table = self.model.Buffers(index)
        return bytes(self._outside(table.Offset(), table.Size()) or vector(table.DataAsNumpy()).data)

    def _subgraph(self, table: Any) -> Subgraph:
        stored = self._tables(table.Tensors, table.TensorsLength())
        tensors = with_block_scales([read_tensor(each, self._content_of) for each in stored])
        unknown = unknown_in(self.model._tab, len(layouts.MODEL), "Model")
        unknown = unknown or unknown_in(table._tab, len(layouts.SUBGRAPH), "SubGraph")
        operators = [
            self._operator(index, each, len(tensors), unknown)
            for index, each in enumerate(self._tables(table.Operators, table.OperatorsLength()))
        ]
        with blaming("the graph's inputs and outputs"):
            inputs, outputs = (
                _indices(each, len(tensors), 0) for each in (table.InputsAsNumpy(), table.OutputsAsNumpy())
            )
        return Subgraph(_text(table.Name()), tensors, inputs, outputs, operators)

    def _operator(self, index: int, table: Any, tensor_count: int, unknown: str | None) -> Operator:
        if (code := table.OpcodeIndex()) >= len(self.codes):
            raise ModelError(f"operator {index}: it uses operator code {code}, but there are {len(self.codes)}")
        builtin, kind, unknown_in_code = self.codes[code]
        if builtin == "CUSTOM":
            outside = self._outside(table.LargeCustomOptionsOffset(), table.LargeCustomOptionsSize())
            options = FileOptions(custom_options(bytes(outside or vector(table.CustomOptionsAsNumpy()))), {})
        else:
            options = builtin_options(table)
        lists = table.InputsAsNumpy(), table.OutputsAsNumpy(), table.IntermediatesAsNumpy()
        with blaming(f"layer '{builtin}-{index}'"):
            inputs, outputs, intermediates = (_indices(each, tensor_count, OMITTED) for each in lists)
        unknown = (
            options.unknown or unknown_in(table._tab, len(layouts.OPERATOR), "Operator") or unknown_in_code or unknown
        )
        return Operator(builtin, kind, inputs, outputs, intermediates, options.values, options.defaults, unknown)

    def _content_of(self, tensor: Any) -> memoryview:
        if key := newer.external_buffer_id(tensor):
            if (place := self.external_buffers.get(key)) is None:
                raise ModelError(f"its external buffer, {key}, does not exist")
            if place.unknown:
                raise UnsupportedError(place.unknown)
            if place.packing not in ("", "unpacked"):
                raise UnsupportedError(f"it is stored with the packing {place.packing!r}")
            return self.external.read(place.location, place.offset, place.length).data
        if (index := tensor.Buffer()) >= self.model.BuffersLength():
            if index:  # buffer 0 is empty, and need not be stored
                raise ModelError(f"its buffer, {index}, does not exist")
            return self.content[:0]
        table = self.model.Buffers(index)
        require_known(table._tab, layouts.BUFFER, "Buffer")
        return self._outside(table.Offset(), table.Size()) or vector(table.DataAsNumpy()).data

    def _outside(self, offset: int, size: int) -> memoryview | None:
        """Bytes that follow the flatbuffer, as in files over 2 GB."""
        if offset > 1 and offset + size > len(self.content):
            raise ValueError(offset)
        return self.content[offset : offset + size] if offset > 1 else None


def _text(field: bytes | None) -> str:
    return (field or b"").decode(errors="replace")


def _code(table: Any) -> tuple[str, str, str | None]:
    """The builtin, the type, and what is not known."""
    # The bindings prefer the old field whenever the new one is small, but either may be the one set.
    field = table._tab.Offset(10)
    new = struct.unpack_from("<i", table._tab.Bytes, table._tab.Pos + field)[0] if field else 0
    number = max(new, table.DeprecatedBuiltinCode())
    builtin = _BUILTINS.get(number, f"BUILTIN_{number}")
    kind = (builtin == "CUSTOM" and _text(table.CustomCode())) or builtin
    return builtin, kind, unknown_in(table._tab, len(layouts.OPERATOR_CODE), "OperatorCode")


def _indices(field: Array | int, count: int, least: int) -> list[int]:
    indices: list[int] = vector(field).tolist()
    for index in indices:
        if not least <= index < count:
            raise ModelError(f"it refers to tensor {index}, but there are {count}")
    return indices
