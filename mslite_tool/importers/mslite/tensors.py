"""Declares the file's tensors: their names, quantisation parameters and constant data."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mslite_tool import limits
from mslite_tool.errors import blaming
from mslite_tool.graph import Array, Quant, Rounding
from mslite_tool.importers.builder import GraphBuilder
from mslite_tool.importers.mslite import encodings
from mslite_tool.importers.mslite.file import ModelFile, Operator
from mslite_tool.importers.mslite.flatbuffer import Record
from mslite_tool.importers.mslite.schema import DTYPES, FIRST_UNSETTLED_TYPE, TENSOR_LIST
from mslite_tool.importers.options import Unnamed
from mslite_tool.importers.unknown import NO_DATA
from mslite_tool.ops.rules import require

_WEIGHTS_ONLY = ("QUANT_WEIGHT", "WeightQuant")
_WITH_BIAS = (
    "Conv2DFusion", "Conv2dTransposeFusion", "FullConnection", "MatMulFusion", "ScaleFusion", "BiasAdd",
    "LayerNormFusion",
)  # fmt: skip


@dataclass(frozen=True)
class Declared:
    """A tensor's name in the graph, and what the graph's `Tensor` cannot say of it."""

    name: str
    is_list: bool = False  # the data of a constant list is its header
    mean_correction: Array | None = None  # added to a quantised weight's real values
    run_time_quant: tuple[str, ...] = ()  # the tensors that hold its scale and zero point, if a run settles them


def declare_tensors(file: ModelFile, builder: GraphBuilder) -> dict[int, Declared]:
    """Every tensor in use, by its index. The model's inputs and outputs have first claim on their names."""
    declared = {}
    for index in dict.fromkeys((*file.inputs, *file.outputs, *file.writers, *file.readers, *file.parameters)):
        name = file.tensors[index].name or _default_name(file, index)
        with blaming(f"tensor {name!r}"):
            declared[index] = _declare(file, index, name, builder)
    return declared


def _default_name(file: ModelFile, index: int) -> str:
    writer = file.writers.get(index)
    if writer is None or not writer.name:
        return f"tensor_{index}"
    return writer.name if len(writer.outputs) == 1 else f"{writer.name}:{writer.outputs.index(index)}"


def _declare(file: ModelFile, index: int, name: str, builder: GraphBuilder) -> Declared:
    record = file.tensors[index]
    is_constant = index not in file.writers and index not in file.parameters
    if reason := _unreadable(record):
        builder.mark_unreadable(name := builder.tensor(name, data=NO_DATA if is_constant else None), reason)
        return Declared(name)
    if record.dataType == TENSOR_LIST:
        return Declared(builder.tensor(name, data=record.data.view("<i4") if is_constant else None), is_list=True)
    if record.dataType not in DTYPES:  # a layer that reads such a constant cannot run
        return Declared(builder.tensor(name, data=record.data if is_constant else None))
    dtype = np.dtype(DTYPES[record.dataType])
    data = _constant(record, file.data_of(record), dtype) if is_constant else None
    quant, correction = _quant(file, index, dtype if data is None else data.dtype)
    if record.compression == "FSE" and data is not None and quant is None:
        data, quant, correction = _on_grid(data)
        dtype = data.dtype
    # Absent dims mean a scalar, or that the converter did not know.
    known = record.dims or index in file.inputs
    shape = [extent if extent >= 0 else "?" for extent in record.dims] if known else None
    name = builder.tensor(name, dtype, shape, quant, data)
    if index in file.writers and file.writers[index].type == "DynamicQuant":
        parts = (builder.tensor(f"{name}:{part}", np.float32) for part in ("scale", "zero_point"))
        return Declared(name, run_time_quant=tuple(parts))
    return Declared(name, mean_correction=correction)


def _unreadable(record: Record) -> str | None:
    if isinstance(record.compression, Unnamed):
        return f"its compression, {record.compression}, is not known"
    if record.dataType >= FIRST_UNSETTLED_TYPE:
        return f"its data type, {record.dataType}, is not implemented"
    return record.unknown


def _constant(record: Record, stored: Array, dtype: np.dtype[Any]) -> Array | None:
    if not len(stored):
        return np.zeros(record.dims, dtype) if 0 in record.dims and min(record.dims) == 0 else None
    require(min(record.dims, default=0) >= 0, f"a constant has shape {list(record.dims)}")
    count = math.prod(record.dims)
    limits.TENSOR_BYTES.check(count * dtype.itemsize, f"shape {list(record.dims)}")
    values = _decoded(record, stored, count, dtype)
    if record.quantClusters and record.quantParams is None and values.dtype == np.int8:
        values = np.array(record.quantClusters, np.float32)[values.astype(np.intp) + 128]
    return np.require(values, requirements="A").reshape(record.dims)


def _decoded(record: Record, stored: Array, count: int, dtype: np.dtype[Any]) -> Array:
    params = record.quantParams
    width = 8 if params is None else int(params.numBits[0])
    match record.compression:
        case "FSE":
            return encodings.finite_state(stored, count, "<f4")
        case "FSE_INT" | "FSE_INFER":
            values = encodings.finite_state(stored, count, "<i4")
        case "INDEXING":
            values = encodings.indexed(stored, count, width)
        case "SPARSE":
            values = encodings.sparse(stored, count, width, np.zeros(1) if params is None else params.zeroPoint)
        case "NONE" | "BITPACKING" if record.enableHuffmanCode:
            return encodings.huffman(stored, count)
        case "NONE" | "BITPACKING" if dtype in (np.int8, np.int16) and 0 < width < 16 and width != 8:
            values = encodings.bit_packed(stored, count, width)
        case _:
            wanted = count * dtype.itemsize
            require(len(stored) == wanted, f"it has {len(stored)} bytes, but {dtype}{list(record.dims)} takes {wanted}")
            return stored != 0 if dtype.kind == "b" else stored.view(dtype)
    return values.astype(dtype if dtype.kind == "i" else np.int32)


def _on_grid(weights: Array) -> tuple[Array, Quant | None, Array | None]:
    """Weights of mixed bits are stored by their real values: whole steps, all moved by one mean correction."""
    levels = np.unique(weights).astype(np.float64)
    if len(levels) < 3 or not np.isfinite(levels).all():
        return weights, None, None
    whole = np.rint((levels - levels[0]) / np.diff(levels).min())
    whole -= np.rint(-levels[0] / (step := (levels[-1] - levels[0]) / whole[-1]))
    correction, reach = np.mean(levels - step * whole), int(np.abs(whole).max())
    if reach >= 2**14 or np.abs(step * whole + correction - levels).max() > 2.0**-22 * np.abs(levels).max():
        return weights, None, None
    quant = Quant.of([step], [0], Rounding.MSLITE, bits=None if 64 <= reach < 128 else reach.bit_length() + 1)
    whole = whole.astype(np.int8 if reach < 2**7 else np.int16)
    return whole[np.searchsorted(levels, weights)], quant, np.array(correction, np.float32)


def _quant(file: ModelFile, index: int, dtype: np.dtype[Any]) -> tuple[Quant | None, Array | None]:
    """The tensor's quantisation, and the mean correction of its weights."""
    record, reader = file.tensors[index], file.readers.get(index)
    params = record.quantParams
    if params is None or not _is_quantized(file, index, dtype):
        return None, None
    count, scales, correction = len(params.scale), params.scale, None
    axis = _channel_axis(record.dims, count, reader) if count > 1 else 0
    if count > 1 and reader and reader.quant_type in _WEIGHTS_ONLY:
        scales = scales * np.where((params.varCorr >= 0) & (params.varCorr <= 10), params.varCorr, 1)
        if params.meanCorr.any():
            correction = params.meanCorr.reshape(-1, *[1] * (len(record.dims) - axis - 1))
    require(((scales >= 0) & (scales <= np.finfo(np.float32).max)).all(), "a quantisation scale is out of range")
    bits = int(params.numBits[0]) if 1 < params.numBits[0] < 16 and params.numBits[0] != 8 else None
    return Quant.of(scales, params.zeroPoint, Rounding.MSLITE, axis, bits), correction


def _is_quantized(file: ModelFile, index: int, dtype: np.dtype[Any]) -> bool:
    """Floats, shapes and indices carry stray parameters too, so the type and the use decide."""
    record, reader, writer = file.tensors[index], file.readers.get(index), file.writers.get(index)
    if dtype.kind not in "iu" or (writer and writer.type == "DynamicQuant"):
        return False
    if dtype.itemsize > 2:
        is_bias = reader and reader.type in _WITH_BIAS and DTYPES.get(file.tensors[reader.inputs[0]].dataType) == "int8"
        return bool(is_bias) or record.compression in ("FSE_INT", "FSE_INFER")
    if (record.quantParams.scale != 1).any() or record.quantParams.zeroPoint.any():
        return True
    return any(user and (user.quant_type != "QUANT_NONE" or user.type == "QuantDTypeCast") for user in (reader, writer))


def _channel_axis(dims: tuple[int, ...], channels: int, reader: Operator | None) -> int:
    """The axis that the reader implies if its length fits, or else the first that does: versions differ."""
    implied = 0
    if reader and reader.type == "MatMulFusion":
        implied = -2 if reader.attributes["transpose_b"] else -1
    elif reader and reader.type == "Conv2dTransposeFusion":
        implied = -1
    elif reader and reader.type == "QuantDTypeCast":
        implied = reader.attributes["axis"]
    fitting = [axis for axis, extent in enumerate(dims) if extent == channels]
    require(fitting, f"its {channels} quantisation scales fit no axis of shape {list(dims)}")
    return implied % len(dims) if implied % len(dims) in fitting else fitting[0]
