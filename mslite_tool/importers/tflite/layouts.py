"""The fields that are known of each table of the schema, for the importer to check and the cutter to copy."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import tflite

from mslite_tool.importers.slots import STRING, Layout

CUSTOM, BLOCKWISE, MULTI_AXIS = 1, 2, 3  # in the union QuantizationDetails
QUANT_SPEC = 5  # a slot of FullyConnectedOptions that is newer than the `tflite` package's bindings


def enum_names(enum: type) -> dict[int, str]:
    return {number: name for name, number in vars(enum).items() if not name.startswith("_")}


def _table(slots: int, pointers: dict[int, Any]) -> Layout:
    return tuple(map(pointers.get, range(slots)))


class _Recorder:
    """Stands in for a builder, since the bindings keep no schema but their functions that write a table."""

    def __init__(self) -> None:
        self.slots, self.item, self.pointers = 0, STRING, dict[int, int]()

    def StartObject(self, slots: int) -> None:
        self.slots = slots

    def __getattr__(self, method: str) -> Callable[..., None]:
        return lambda slot, *_: self.pointers.update({slot: self.item} if "Offset" in method else {})


@cache
def options_layout(table: str) -> Layout:
    """Empty for a table that the bindings lack."""
    if not hasattr(tflite, table):
        return ()
    recorder = _Recorder()
    getattr(tflite, f"{table}Start")(recorder)
    for field in vars(getattr(tflite, table)):
        if add := getattr(tflite, f"{table}Add{field}", None):
            start = getattr(tflite, f"{table}Start{field}Vector", None)
            recorder.item = start(SimpleNamespace(StartVector=lambda item, *_: item), 0) if start else STRING
            add(recorder, 0)
    if table == "FullyConnectedOptions":
        return _table(max(recorder.slots, QUANT_SPEC + 1), recorder.pointers | {QUANT_SPEC: 1})
    return _table(recorder.slots, recorder.pointers)


def _options(union: type) -> Callable[[int], Layout]:
    names = enum_names(union)
    return lambda kind: options_layout(names.get(kind, ""))


def _details(kind: int) -> Layout:
    return {CUSTOM: (1,), BLOCKWISE: BLOCKS, MULTI_AXIS: BLOCKS}.get(kind, ())


def _sparse_indices(kind: int) -> Layout:
    return {1: (4,), 2: (2,), 3: (1,)}.get(kind, ())


BLOCKS = _table(4, {3: 4})
QUANTIZATION = _table(7, {0: 4, 1: 4, 2: 4, 3: 8, 5: _details})
DIMENSION = _table(6, {3: _sparse_indices, 5: _sparse_indices})
SPARSITY = _table(3, {0: 4, 1: 4, 2: [DIMENSION]})
TENSOR = _table(11, {0: 4, 3: STRING, 4: QUANTIZATION, 6: SPARSITY, 7: 4, 9: [_table(3, {0: 4})]})
OPERATOR = _table(
    14, {1: 4, 2: 4, 4: _options(tflite.BuiltinOptions), 5: 1, 7: 1, 8: 4, 12: _options(tflite.BuiltinOptions2)}
)
OPERATOR_CODE = _table(4, {1: STRING})
SUBGRAPH = _table(6, {0: [TENSOR], 1: 4, 2: 4, 3: [OPERATOR], 4: STRING})
BUFFER = _table(3, {0: 1})
EXTERNAL_BUFFER = _table(5, {4: STRING})
# A cut has no description, signatures or external buffers, so those are not followed.
_NAMED = _table(2, {0: STRING})
_CUT = {1: [OPERATOR_CODE], 2: [SUBGRAPH], 4: [BUFFER], 6: [_NAMED]}
MODEL = _table(10, _CUT)
_SIGNATURE = _table(5, {0: [_NAMED], 1: [_NAMED], 2: STRING, 3: STRING})
WHOLE_MODEL = _table(10, _CUT | {3: STRING, 5: 4, 7: [_SIGNATURE], 8: [_table(1, {0: STRING})], 9: [EXTERNAL_BUFFER]})
_NEWER_TYPES = {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"}  # than the bindings
TYPE_NAMES = enum_names(tflite.TensorType) | _NEWER_TYPES
