"""Offer a unit to the lowerings of its op, and fall back on its reference."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kernels_cy.elementwise import ConvertHalf
from kernels_cy.runner import Callback
from mslite_tool.errors import BAD_DATA, Error, blaming
from mslite_tool.graph import Array, Node, Quant, Tensor, is_float
from mslite_tool.ops import OPS, Operand, evaluate
from mslite_tool.planner.lowering.calls import Call, Calls
from mslite_tool.planner.lowering.elementwise import mapped
from mslite_tool.planner.lowering.table import LOWERINGS, Domain, Lowering
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import View

FLOAT16, FLOAT32 = np.dtype(np.float16), np.dtype(np.float32)
_MOST_AXES = 8  # lowerings split axes, and kernels take 16


def lower(calls: Calls, unit: Unit, operands: Mapping[str, Operand], tensors: Mapping[str, Tensor]) -> None:
    """Record the unit's calls for tensors of these types, and the views of its results in `calls.views`."""
    unit, known = unit.typed(operands), calls.views
    calls.layers, calls.name = unit.layers, unit.node.op
    for name in unit.reads:
        if name not in known:
            known[name] = calls.constant(operands[name].value)
    views = list(map(known.get, unit.node.inputs))
    try:
        results = _on_kernels(calls, unit, views, calls.kept.for_unit(unit, _offers))
    except (Error, *BAD_DATA):
        with blaming(unit.layers[0].label):
            raise
    if results is None and not _has_reference(unit):
        for part in unit.parts:
            lower(calls, part, operands, tensors)
        return
    if results is None:
        results = _on_reference(calls, unit, views, tensors)
    known.update(zip(unit.node.outputs, results, strict=False))


def _has_reference(unit: Unit) -> bool:
    return unit.op in OPS and not unit.has_epilogue and not (unit.parts and unit.y.quant)


def _on_kernels(calls: Calls, unit: Unit, views: list[View | None], offers: list[Lowering]) -> list[View] | None:
    if [x for x in unit.operands + unit.results if x and 0 in x.shape]:
        if not any(y.size for y in unit.results):
            return [calls.empty(y.dtype, y.shape) for y in unit.results]
        has_empty = any(x and x.size == 0 and x.data is None for x in (*unit.operands, *unit.results))
        if has_empty and unit.op != "concat":  # a cache starts empty
            return None
    for lowering in offers:
        if (results := lowering(calls, unit, *views)) is not None:
            return results if isinstance(results, list) else [results]
    return None


def _offers(unit: Unit) -> list[Lowering]:
    """The lowerings that may take the unit, whatever its extents."""
    typed = [x for x in (*unit.operands, *unit.results) if x]
    if unit.op not in LOWERINGS or any(x.ndim > _MOST_AXES for x in typed):
        return []
    entries = [entry for entry in LOWERINGS[unit.op] if entry.takes_fused or not unit.has_epilogue]
    computes_floats = unit.op in OPS and not OPS[unit.op].raw and not any(x.quant and x.data is None for x in typed)
    if computes_floats and unit.y.dtype in (FLOAT16, FLOAT32) and any(map(_needs_widening, typed)):
        return [*(entry.lowering for entry in entries if entry.domain is Domain.QUANTIZED_WEIGHTS), _in_float32]
    return [entry.lowering for entry in entries if _is_in(entry.domain, typed)]


def _is_in(domain: Domain, typed: list[Operand]) -> bool:
    is_quantized = any(x.quant for x in typed)
    if domain is Domain.FLOAT:
        floats = (typed[0], typed[-1], *(x for x in typed if is_float(x.dtype)))
        return not is_quantized and all(x.dtype == FLOAT32 for x in floats)
    return domain in (Domain.ANY, Domain.QUANTIZED if is_quantized else Domain.PLAIN)


def _needs_widening(x: Operand) -> bool:
    return x.dtype == FLOAT16 or (x.data is not None and (x.quant is not None or x.dtype == np.float64))


def _in_float32(calls: Calls, unit: Unit, *views: View | None) -> list[View] | None:
    """float16 tensors and quantised weights are widened for the float32 kernels, and results rounded back."""
    recorded = len(calls.recorded)

    def widened(x: Operand) -> Operand:
        if not _needs_widening(x):
            return x
        return Operand(FLOAT32, x.shape) if x.data is None else calls.kept(_as_float32, x.data, x.quant)

    def converted(view: View, to: Operand) -> View:
        if view.dtype == to.dtype:
            return view
        return mapped(calls, ConvertHalf, view, to.dtype) if to.data is None else calls.constant(to.data)

    wide = replace(
        unit, operands=tuple(x and widened(x) for x in unit.operands), results=tuple(map(widened, unit.results))
    )
    inputs = [converted(view, x) if view and x else None for view, x in zip(views, wide.operands, strict=True)]
    if (results := _on_kernels(calls, wide, inputs, _offers(wide))) is None:
        calls.forget_since(recorded)
        return None
    return [converted(view, y) for view, y in zip(results, unit.results, strict=False)]


def _as_float32(data: Array, quant: Quant | None) -> Operand:
    with np.errstate(over="ignore"):
        return Operand.holding((quant.decode(data) if quant else data).astype(FLOAT32))


def _on_reference(calls: Calls, unit: Unit, views: list[View | None], tensors: Mapping[str, Tensor]) -> list[View]:
    results = [calls.empty(y.dtype, y.shape) for y in unit.results]
    args = unit.node, tensors, *views, *results
    calls.recorded.append(Call(_reference_step, args, unit.layers, unit.op, OPS[unit.op].ran_on))
    return results


def _reference_step(node: Node, tensors: Mapping[str, Tensor], *arrays: Array) -> Callback:
    inputs, outputs = arrays[: len(node.inputs)], arrays[len(node.inputs) :]

    def compute() -> None:
        for output, value in zip(outputs, evaluate(node, inputs, tensors), strict=True):
            output[...] = value

    return Callback(compute)
