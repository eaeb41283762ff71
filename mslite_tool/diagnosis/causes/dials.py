"""Numbers in a node whose right value can be solved for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, auto

import numpy as np

from mslite_tool.diagnosis.causes.changes import (
    Change,
    Operands,
    constant_at,
    show,
    with_attrs,
    with_input,
    with_operand,
)
from mslite_tool.diagnosis.causes.hints import HintKind
from mslite_tool.diagnosis.causes.lab import Lab
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.graph import Array, Node, is_float
from mslite_tool.graph.rewrite import Draft
from mslite_tool.ops import OPS, Role, Trait, has

_SOLVER_STEPS = 12
_FAR = 1000
_AS_GOOD = 1.5  # times the least error, which a shorter decimal may leave


class DialKind(IntEnum):
    """Where two dials have the same effect, the first kind is the likelier mistake."""

    ATTRIBUTE = auto()
    WEIGHTS = auto()
    CONSTANT = auto()


@dataclass(frozen=True)
class Dial:
    kind: DialKind
    value: float
    set_to: Callable[[float], Change]


def scalars(node: Node, operands: Operands) -> dict[int, float]:
    """The single numbers that an arithmetic node takes, by position."""
    indices = range(len(node.inputs)) if has(node, Trait.ARITHMETIC) else ()
    found = {index: data for index in indices if (data := constant_at(node, index, operands)) is not None}
    return {index: float(data.item()) for index, data in found.items() if data.size == 1 and is_float(data.dtype)}


def dials(node: Node, operands: Operands) -> Iterator[Dial]:
    def attribute(key: str) -> Dial:
        return Dial(DialKind.ATTRIBUTE, float(node.attrs[key]), lambda value: with_attrs(node, **{key: value}))

    def constant(index: int, old: float) -> Dial:
        def set_to(value: float) -> Change:
            text = f"the constant {show(value)} instead of {show(old)}"
            return with_operand(HintKind.ATTRIBUTE, text, index, lambda data: np.full_like(data, value), operands)

        return Dial(DialKind.CONSTANT, old, set_to)

    def scale_to(value: float) -> Change:
        def rescaled(node: Node, draft: Draft) -> list[Node]:
            assert weights and weights.quant
            quant = replace(weights.quant, scales=tuple(np.multiply(weights.quant.scales, abs(value)).tolist()))
            return [with_input(node, 1, draft.constant(weights.value, quant))]

        if weights and weights.quant:
            return Change(HintKind.WEIGHTS, f"the scale of its weights times {show(abs(value))}", rescaled)
        return with_operand(HintKind.WEIGHTS, f"its weights times {show(value)}", 1, lambda w: w * value, operands)

    yield from (attribute(key) for key in OPS[node.op].numbers if math.isfinite(node.attrs[key]))
    yield from (constant(index, old) for index, old in scalars(node, operands).items())
    weights = operands.get(node.inputs[1]) if OPS[node.op].role(1) is Role.WEIGHTS and len(node.inputs) > 1 else None
    if weights and weights.data is not None and (weights.quant or is_float(weights.dtype)):
        yield Dial(DialKind.WEIGHTS, 1.0, scale_to)


def solve(lab: Lab, start: float, edit: Callable[[float], Edit]) -> float | None:
    """The shortest decimal that fits as well as any value, by the secant method on the whole error."""
    old, old_result, expected = start, lab.seen(lab.result), lab.seen(lab.expected)
    new, best, least = old + max(abs(old) / 10, 1e-3), old, lab.error
    for step in range(_SOLVER_STEPS):
        if lab.budget.is_spent or (predicted := lab.predict(edit(new))) is None:
            break
        result, error = lab.seen(predicted), lab.error_of(predicted)
        if not np.isfinite(error):  # such as a negative epsilon
            new = old / 1000 if new < 0 < old else (old + new) / 2
            continue
        best, least = (new, error) if error < least else (best, least)
        slope = _difference(result, old_result) / (new - old)
        weight, pull = np.vdot(slope, slope), np.vdot(slope, _difference(expected, result))
        # The dial must move the result along the error.
        hopeless = step == 0 and np.vdot(slope, _difference(expected, old_result)) ** 2 < weight * lab.error**2 / 4
        if not weight or hopeless or not abs(pull / weight) > 1e-6 * abs(new):
            break
        old, old_result, new = new, result, float(new + pull / weight)
    if not least < lab.error / 2:
        return None
    for digits in range(6):
        unit = 10.0 ** (math.floor(math.log10(abs(best) or 1)) - digits)
        values = (float(f"{unit * each(best / unit):.7g}") for each in (math.floor, math.ceil))
        error, value = min((_least_error(lab, edit(value)), value) for value in values)
        if error <= max(_AS_GOOD * least, lab.floor):
            return value
    return best


def is_only_a_bound(lab: Lab, start: float, value: float, edit: Callable[[float], Edit]) -> bool:
    """Whether a value far beyond fits as well, as with an epsilon that is too small to matter."""
    beyond = value * _FAR if abs(value) > abs(start) else value / _FAR
    if beyond == value:
        return False
    return _least_error(lab, edit(beyond)) <= max(_AS_GOOD * _least_error(lab, edit(value)), lab.floor)


def _least_error(lab: Lab, edit: Edit) -> float:
    """Under the reference's own arithmetic, the right number is exact."""
    predictions = (lab.predict(edit, arithmetic) for arithmetic in range(lab.arithmetics))
    return min((lab.error_of(each) for each in predictions if each is not None), default=math.inf)


def _difference(a: Array, b: Array) -> Array:
    """Zero where either is not finite, as under a mask."""
    return np.subtract(a, b, out=np.zeros(a.shape), where=np.isfinite(a) & np.isfinite(b), dtype=np.float64)
