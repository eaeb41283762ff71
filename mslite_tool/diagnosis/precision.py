"""The precision that the two sides work at, which sets how much error is only rounding."""

from __future__ import annotations

import functools
import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mslite_tool.diagnosis import grids
from mslite_tool.graph import Array, Graph, is_float

if TYPE_CHECKING:
    from mslite_tool.diagnosis.pairs import Pair
    from mslite_tool.diagnosis.references import Dump


@dataclass(frozen=True)
class Precision:
    name: str
    bits: int  # the significant bits that a float keeps
    source: str = "default"  # how it was found
    underflow: float = 0.0  # magnitudes below this are lost
    integer_bits: int | None = None  # set if only one side is quantised, or each in its own way
    narrow_sums: bool = False  # sums are rounded after each term, and not just at the end
    exact_ops: frozenset[str] = frozenset()  # integer ops that the reference is seen to round just as we do


# Of float32's 24 bits, 8 are left to the order of sums, Winograd transforms and polynomial approximations.
FP32 = Precision("fp32", 16, underflow=2.0**-126)
FP16 = Precision("fp16", 11, underflow=2.0**-24)
BF16 = Precision("bf16", 8, underflow=2.0**-126)
INT8 = replace(FP32, name="int8", integer_bits=8)
INT16 = replace(FP32, name="int16", integer_bits=16)
PRECISIONS = {each.name: each for each in (FP32, FP16, BF16, INT8, INT16)}

_PLACES, _DIGITS = np.arange(2, 9), np.arange(3, 7)  # that text is written with
_TABLE_SAMPLE = 4096  # weights that are enough to show a table of 256 values


def detect_precision(graph: Graph, dump: Dump, pairs: dict[str, Pair]) -> Precision:
    """The models' types settle it or, failing that, the spacing of the reference's values."""
    graphs = [graph, dump.graph] if dump.graph else [graph]
    found = _from_types(graphs, weights=not dump.same_model)
    if not dump.graph:
        votes = Counter(pair.grid for pair in pairs.values() if pair.grid)
        common = max(votes, key=votes.__getitem__, default=FP32)
        if found is FP32 and common is not FP32:
            found = replace(common, source="the reference's values")
    # Each runtime quantises the inputs of a hybrid layer in its own way.
    same = dump.same_model and not any(
        node.op == "tflite_dynamic_quantize" for layer in graph.layers for node in layer.nodes
    )
    weights = _weight_bits(graphs)
    stepped = [pair for pair in pairs.values() if pair.levels.step]
    alike = bool(stepped) and all(pair.same_steps for pair in stepped)
    if (weights or any(map(_has_quantised_tensors, graphs))) and not (alike or same):
        bits = min(weights, default=8)
        return replace(found, name=f"int{bits}", source="the models' types", integer_bits=bits)
    return replace(found, name="int8", source="the models' types") if alike else found


def _from_types(graphs: list[Graph], weights: bool) -> Precision:
    types = {
        tensor.dtype.name
        for graph in graphs
        for tensor in graph.tensors.values()
        if tensor.dtype is not None and (weights or not graph.is_constant(tensor.name))
    }
    rounds = any(node.op == "round_to_half" for layer in graphs[0].layers for node in layer.nodes)
    if "bfloat16" in types or "float16" in types or rounds:
        return replace(BF16 if "bfloat16" in types else FP16, source="the models' types")
    return FP32


def _has_quantised_tensors(graph: Graph) -> bool:
    return any(tensor.quant for tensor in graph.tensors.values())


def _weight_bits(graphs: list[Graph]) -> list[int]:
    """The bits that quantised weights use, judged by each model's largest: small ones may not fill their range."""
    found, tables = [], []
    for graph in graphs:
        weights = [(t.data, t.quant) for t in graph.tensors.values() if t.data is not None and t.data.ndim > 1]
        data, quant = max(weights, key=lambda each: each[0].size, default=(np.zeros(0), None))
        if quant and data.size:
            found.append(max((int(data.max()) - int(data.min())).bit_length(), 2))
        elif len(graphs) > 1 and is_float(data.dtype) and data.size >= _TABLE_SAMPLE:
            tables.append((np.unique(data.flat[:_TABLE_SAMPLE]).size - 1).bit_length())
    if tables and min(tables) <= 8 < max(tables):  # only one model's floats were decoded from a table
        found.append(max(min(tables), 2))
    return found


def grid_of(reference: Array, ours: Array) -> tuple[Precision | None, grids.Levels]:
    """What rounded `reference`, or None if it cannot tell. A grid that `ours` lies on too proves nothing."""
    found, own = grids.magnitudes(reference), functools.cache(lambda: grids.magnitudes(ours))
    if not is_float(reference.dtype) or not found.size:
        return None, grids.Levels()
    levels = grids.byte_levels(reference, found)
    if levels.step and not grids.has_step(own(), levels.step):
        return INT8, levels
    if grids.has_bits(found, BF16.bits):
        return (BF16 if found.size > 5 and not grids.has_bits(own(), BF16.bits) else None), grids.Levels()
    if grids.has_bits(found, FP16.bits):
        return (None if grids.has_bits(own(), FP16.bits) and own().size < 6 else FP16), grids.Levels()
    decimals = _PLACES[(found.size > 2) & (found[0] < 10.0 ** (5 - _PLACES)) & grids.has_decimals(found, _PLACES)]
    digits = _DIGITS[(found.size > 5) & grids.has_digits(found, _DIGITS)]
    if decimals.size or digits.size:
        places = min(decimals[~grids.has_decimals(own(), decimals)].tolist(), default=math.inf)
        significant = min(digits[~grids.has_digits(own(), digits)].tolist(), default=math.inf)
        if significant < places:
            return text_precision(int(significant)), grids.Levels()
        if places < math.inf:
            return replace(FP32, name=f"{places}-decimal text"), grids.Levels(10.0**-places)
    if (step := grids.fine_step(found)) and not grids.has_step(own(), step):
        return INT16, grids.Levels(step)
    return FP32, grids.Levels()


def text_precision(digits: int) -> Precision:
    return replace(FP32, name=f"{digits}-digit text", bits=min(FP32.bits, int((digits - 1) * np.log2(10)) + 1))
