"""Join the two products of attention, and the softmax between them, in one unit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from kernels_cy.parameters import IDENTITY
from mslite_tool.graph import Node
from mslite_tool.planner.unit import Unit, merged

ATTENTION = "attention"  # no op: if no kernel takes the unit, its parts run


def to_attention(units: list[Unit], is_wanted: Callable[[str], bool]) -> list[Unit]:
    """After fusion, which has put the scale and the mask into the first product.

    The unit reads queries, keys and values, and its scale, shift and addend are those of the scores.
    """
    makers = {name: unit for unit in units for name in unit.node.outputs}
    uses = Counter(name for unit in units for name in unit.reads)
    result = {unit: unit for unit in units}

    def private(name: str, op: str, readers: int = 1) -> Unit | None:
        unit = makers.get(name)
        is_as_found = unit is not None and result.get(unit) is unit and unit.op == op and unit.activation == IDENTITY
        return unit if is_as_found and uses[name] == readers and not is_wanted(name) else None

    def nan_guard(name: str) -> list[Unit]:
        """The units of where(x != x, 0, x), with which PyTorch makes zeros of a row that is all masked."""
        choice = private(name, "where")
        if not choice or (zero := choice.constant(1)) is None or zero.size != 1 or zero.item() != 0:
            return []
        test, x = private(choice.node.inputs[0], "not_equal"), choice.node.inputs[2]
        return [test, choice] if test and test.node.inputs == (x, x) and test.y.shape == choice.y.shape else []

    def row_softmax(name: str, readers: int) -> list[Unit]:
        """The units of a softmax along the last axis. Before opset 13, ONNX's works on a flattened tensor."""
        last = private(name, "reshape", readers)
        softmax = private(last.node.inputs[0], "softmax") if last else private(name, "softmax", readers)
        if not softmax or softmax.attrs["beta"] != 1 or softmax.attrs["axis"] not in (-1, softmax.y.ndim - 1):
            return []
        if not last:
            return [softmax]
        first = private(softmax.node.inputs[0], "flatten")
        keeps_rows = first and first.operand(0).shape == last.y.shape and first.attrs["axis"] == last.y.ndim - 1
        return [first, softmax, last] if first and keeps_rows else []

    for mix in filter(_is_plain_product, units):
        guard = nan_guard(mix.node.inputs[0])
        softmax = row_softmax(guard[0].node.inputs[0], 3) if guard else row_softmax(mix.node.inputs[0], 1)
        scores = private(softmax[0].node.inputs[0], "matmul") if softmax and not mix.has_epilogue else None
        if scores and _is_plain_product(scores):
            members = [scores, *softmax, *guard, mix]
            attrs = {"keys_by_row": scores.attrs["transpose_b"], "values_by_row": not mix.attrs["transpose_b"]}
            inputs = (*scores.node.inputs[:2], mix.node.inputs[1])
            node = Node(ATTENTION, inputs, mix.node.outputs, attrs | {"zeroes_nan": bool(guard)})
            layers, parts = merged(members)
            operands = (*scores.operands[:2], mix.operands[1])
            result[mix] = replace(scores, node=node, layers=layers, operands=operands, results=mix.results, parts=parts)
            for member in members[:-1]:
                del result[member]
    return list(result.values())


def _is_plain_product(unit: Unit) -> bool:
    """Of float32 matrices, without a bias."""
    if unit.op != "matmul" or unit.attrs["transpose_a"] or any(unit.operands[2:]):
        return False
    return unit.is_float32 and min(unit.operand(0).ndim, unit.operand(1).ndim) > 1
