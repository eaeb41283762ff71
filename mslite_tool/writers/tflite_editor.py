"""Change the tensors and operators of a TFLite model, and keep its signatures and metadata."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tflite

from mslite_tool.graph import Array, Graph, Layer, Tensor
from mslite_tool.importers.tflite import layouts
from mslite_tool.importers.tflite.options import ENUMS
from mslite_tool.writers import tflite_tables as slots
from mslite_tool.writers.flatbuffer import Table, Vector, file_of, number, packed, scalar
from mslite_tool.writers.tflite_tables import TfliteTables, listed

_BIAS_TYPES = {"CONV_2D": 6, "FULLY_CONNECTED": 4, "TRANSPOSE_CONV": 4}  # the slot of that option
_MEMORY_PLAN = b"OfflineMemoryAllocation"  # TFLite Micro's metadata, with a place for each tensor
_OLD_CODE, _CODE_VERSION, _BUILTIN_CODE = 0, 2, 3  # of an operator code


class TfliteEditor:
    """Every layer that is to stay must be passed to `keep`, in running order."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._file = graph, TfliteTables(graph, layouts.WHOLE_MODEL)
        self._model, self._main, self.keys = self._file.model, self._file.main, self._file.keys
        self._places = {layer: place for place, layer in self._file.layers.items()}
        self._tensors: list[Table] = self._main[slots.TENSORS]
        self._count, self._operators, self._aliases = len(self._tensors), list[Table](), dict[int, int]()

    def set(self, name: str, tensor: Tensor) -> None:
        self._tensors[self.keys[name]] = self._changed(self._tensors[self.keys[name]], tensor)

    def attributes(self, layer: Layer) -> dict[str, type | Sequence[object]]:
        kinds = {name: int if isinstance(x, bool) else type(x) for name, x in layer.attributes.items()}
        return {name: list(ENUMS[name].values()) if name in ENUMS else kind for name, kind in kinds.items()}

    def set_attribute(self, layer: Layer, name: str, value: Any) -> None:
        operator = self._main[slots.OPERATORS][self._places[layer]]
        table = layouts.enum_names(tflite.BuiltinOptions)[number(operator, slots.OPTIONS_TYPE, 1)]
        value = next(key for key, each in ENUMS[name].items() if each == value) if name in ENUMS else value
        vars(tflite)[f"{table}Add{name.title().replace('_', '')}"](_Filling(operator[slots.OPTIONS]), value)

    def set_constant(self, layer: Layer, name: str, data: Array) -> None:
        self.set(name, replace(self._graph.tensors[name], data=data))

    def add(self, tensor: Tensor, like: str = "") -> int:
        """A tensor with the shape of the one called `like`, or else of its namesake."""
        name = tensor.name if like else f"{tensor.name}_{tensor.dtype}"
        self._tensors.append(self._changed(self._tensors[self.keys[like or tensor.name]], tensor))
        self._tensors[-1][slots.NAME] = Vector.text(name)
        return len(self._tensors) - 1

    def keep(self, layer: Layer, others: Mapping[str, int] | None = None) -> None:
        """With `others` in place of some of its tensors, which have another type."""
        operator = dict(self._main[slots.OPERATORS][self._places[layer]])
        if others:
            operator = _renumbered(operator, {self.keys[name]: key for name, key in others.items()})
            if slots.OPTIONS in operator:
                options = operator[slots.OPTIONS].items()
                operator[slots.OPTIONS] = {at: each for at, each in options if at != _BIAS_TYPES.get(layer.type)}
        self._operators.append(operator)

    def convert(self, source: int, target: int) -> None:
        kinds = [number(self._tensors[each], slots.TYPE, 1) for each in (source, target)]
        is_load, is_wide = kinds[1] == tflite.TensorType.FLOAT32, tflite.TensorType.INT16 in kinds
        code = tflite.BuiltinOperator.DEQUANTIZE if is_load else tflite.BuiltinOperator.QUANTIZE
        table = {_OLD_CODE: bytes([code]), _CODE_VERSION: scalar(1 + is_load + is_wide), _BUILTIN_CODE: scalar(code)}
        if table not in (codes := self._model[slots.CODES]):
            codes.append(table)
        ends = {slots.INPUTS: Vector.of([source]), slots.OUTPUTS: Vector.of([target])}
        self._operators.append({slots.CODE: scalar(codes.index(table)), **ends})

    def dequantise_from(self, layer: Layer, source: int, dtype: np.dtype[Any]) -> None:
        """In place of a DEQUANTIZE. Whatever writes a float source writes the layer's result instead."""
        result = self.keys[layer.outputs[0]]
        if dtype != np.float32:
            self.convert(source, result)
        elif self._aliases.setdefault(source, result) != result:
            self.keep(layer)

    def finished(self, shown: Iterable[str] = ()) -> bytes:
        """The tensors that are `shown` are still computed, though nothing may read them."""
        model, file = self._model, self._file
        if len(self._tensors) > self._count:
            self._main[slots.OPERATORS] = self._needed(
                [_renumbered(each, self._aliases) for each in self._operators], shown
            )
            kept = (x for x in model.get(slots.METADATA, []) if 0 not in x or bytes(x[0].data) != _MEMORY_PLAN)
            model[slots.METADATA] = list(kept)
        for subgraph in model[slots.SUBGRAPHS]:
            operators = subgraph.get(slots.OPERATORS, [])
            operators[:] = [file.inlined(each, slots.CUSTOM_OPTIONS, slots.CUSTOM_OFFSET) for each in operators]
        used = {number(x, slots.BUFFER) for each in model[slots.SUBGRAPHS] for x in each.get(slots.TENSORS, [])}
        used |= {*(number(each, 1) for each in model.get(slots.METADATA, [])), *listed(model, slots.METADATA_BUFFERS)}
        buffers = enumerate(model[slots.BUFFERS])
        model[slots.BUFFERS] = [
            file.inlined(x, slots.DATA, slots.DATA_OFFSET) if at in used else {} for at, x in buffers
        ]
        return self._with_packed_files(file_of(model, slots.IDENTIFIER))

    def _changed(self, table: Table, tensor: Tensor) -> Table:
        quant, data = tensor.quant, tensor.data
        assert tensor.dtype is not None
        kind = f"INT{quant.bits}" if quant and quant.bits else tensor.dtype.name.upper()
        table = {at: each for at, each in table.items() if at not in (slots.QUANTISATION, slots.SPARSITY)}
        table[slots.TYPE] = bytes(key for key, name in layouts.TYPE_NAMES.items() if name == kind)
        if quant:
            table[slots.QUANTISATION] = {
                slots.SCALES: Vector(np.array(quant.scales, "<f4").tobytes(), 4),
                slots.ZERO_POINTS: Vector(np.array(quant.zero_points, "<i8").tobytes(), 8),
                slots.AXIS: scalar(quant.axis or 0),
            }
        if data is not None:  # its old buffer may be another tensor's too
            content = packed(data.ravel(), quant.bits) if quant and quant.bits else data
            self._model[slots.BUFFERS].append({slots.DATA: Vector(content.tobytes(), 1)})
            table[slots.BUFFER] = scalar(len(self._model[slots.BUFFERS]) - 1)
        return table

    def _needed(self, operators: list[Table], shown: Iterable[str]) -> list[Table]:
        """Without the conversions that nothing reads. Constants that are no longer read lose their data."""
        converters = (tflite.BuiltinOperator.QUANTIZE, tflite.BuiltinOperator.DEQUANTIZE)
        codes = [number(each, _OLD_CODE, 1) in converters for each in self._model[slots.CODES]]
        wanted, kept = {self.keys[name] for name in shown}, []
        for operator in reversed(operators):
            if not codes[number(operator, slots.CODE)] or not wanted.isdisjoint(listed(operator, slots.OUTPUTS)):
                kept.append(operator)
                wanted.update(listed(operator, slots.INPUTS))
        for key in {*self.keys.values()} - wanted:
            self._tensors[key] = {at: each for at, each in self._tensors[key].items() if at != slots.BUFFER}
        return kept[::-1]

    def _with_packed_files(self, content: bytes) -> bytes:
        """The files of its metadata, such as labels, are a ZIP archive behind the flatbuffer."""
        assert self._graph.path
        if not zipfile.is_zipfile(self._graph.path):
            return content
        with zipfile.ZipFile(self._graph.path) as old, zipfile.ZipFile(result := io.BytesIO(content), "a") as new:
            for member in old.infolist():
                new.writestr(member, old.read(member))
        return result.getvalue()


class _Filling:
    """It stands in for a flatbuffer's builder, so that the schema's own code says where a field goes, and its type."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def __getattr__(self, method: str) -> Callable[[int, Any, Any], None]:
        kind = method.removeprefix("Prepend").removesuffix("Slot").lower()
        return lambda slot, value, _: self._table.update({slot: np.array(value, kind).tobytes()})


def _renumbered(operator: Table, numbers: Mapping[int, int]) -> Table:
    lists = {at: operator[at].integers() for at in (slots.INPUTS, slots.OUTPUTS) if at in operator}
    return operator | {at: Vector.of(numbers.get(key, key) for key in keys) for at, keys in lists.items()}
