"""Recognise ops that exporters spell out in pieces."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from mslite_tool.graph import Node
from mslite_tool.ops import OPS, Operand
from mslite_tool.ops.reduction import reduced_axes
from mslite_tool.planner.unit import Unit, merged

# A tuple is an op and its inputs, a list offers alternatives, a string names a tensor,
# and a number is a scalar constant of that value.
Pattern: TypeAlias = tuple[Any, ...] | list[Any] | str | float


@dataclass(frozen=True)
class Match:
    names: dict[str, str] = field(default_factory=dict)
    operands: dict[str, Operand] = field(default_factory=dict)
    units: tuple[Unit, ...] = ()

    def attrs(self, op: str) -> Any:
        return next(unit.attrs for unit in self.units if unit.op == op)


_FUSED_TYPES = (np.float32, np.float64)  # pieces in float16 can overflow, which fusing would hide
Attrs: TypeAlias = dict[str, Any] | None  # of the op that replaces a match; None turns the match down


def _over(x: Pattern, divisor: float) -> Pattern:
    return [("div", x, divisor), ("mul", x, 1 / divisor)]


def _gated(gate: Pattern, divisor: float) -> list[Pattern]:
    """x * gate / divisor, in any order."""
    return [_over(("mul", "x", gate), divisor), ("mul", _over("x", divisor), gate), ("mul", "x", _over(gate, divisor))]


def _squared(x: Pattern) -> Pattern:
    return [("pow", x, 2.0), ("square", x), ("mul", x, x)]


def _relu6_gate(match: Match) -> Attrs:
    return {} if (match.attrs("clip")["low"], match.attrs("clip")["high"]) == (0, 6) else None


def _common_axes(match: Match, *kinds: str) -> tuple[int, ...]:
    """The axes that the match's reductions share, if they are of these kinds and keep their rank."""
    reductions = [unit for unit in match.units if unit.op == "reduce"]
    if [unit.attrs["kind"] for unit in reductions] != list(kinds) or not all(u.attrs["keep_dims"] for u in reductions):
        return ()
    rank = match.operands["x"].ndim
    axes = {reduced_axes(unit.constant(1), rank, unit.attrs["empty_means_all"]) for unit in reductions}
    return axes.pop() if len(axes) == 1 else ()


def _layer_norm(match: Match) -> Attrs:
    means = ["mean" for unit in match.units if unit.op == "reduce"]
    axes, epsilon = _common_axes(match, *means), match.operands["epsilon"]
    is_trailing = axes and axes == tuple(range(axes[0], match.operands["x"].ndim))
    if is_trailing and epsilon.data is not None and epsilon.size == 1:
        return {"axis": axes[0], "epsilon": epsilon.data.item()}
    return None


def _softmax(match: Match) -> Attrs:
    axes = _common_axes(match, "max", "sum", "max")
    return {"axis": axes[0]} if len(axes) == 1 else None


_SHIFTED = ("sub", "x", ("reduce", "x"))
_TOTAL = ("reduce", ("exp", _SHIFTED))
_CENTRED = ("sub", "x", ("reduce", "x"))
_POWER = ("add", ("reduce", _squared("x")), "epsilon")
_RMS = ("sqrt", _POWER)
_CUBE = [("pow", "x", 3.0), ("mul", "x", _squared("x"))]
_GELU_TANH = ("tanh", ("mul", ("add", "x", ("mul", _CUBE, 0.044715)), math.sqrt(2 / math.pi)))
_RULES: list[tuple[str, Pattern, Callable[[Match], Attrs]]] = [
    ("hard_swish", _gated(("clip", ("add", "x", 3.0)), 6), _relu6_gate),
    ("hard_swish", ("mul", "x", ("hard_sigmoid", "x")), lambda match: dict(match.attrs("hard_sigmoid"))),
    ("silu", ("mul", "x", ("sigmoid", "x")), lambda _: {}),
    ("gelu", _gated(("add", ("erf", _over("x", math.sqrt(2))), 1.0), 2), lambda _: {}),
    ("gelu", _gated(("add", _GELU_TANH, 1.0), 2), lambda _: {"approximate": True}),
    ("layer_norm", ("div", _CENTRED, ("sqrt", ("add", ("reduce", _squared(_CENTRED)), "epsilon"))), _layer_norm),
    (
        "rms_norm",
        [("mul", "x", [("rsqrt", _POWER), ("reciprocal", _RMS), ("div", 1.0, _RMS)]), ("div", "x", _RMS)],
        _layer_norm,
    ),
    ("softmax", ("div", ("exp", _SHIFTED), _TOTAL), _softmax),
    ("log_softmax", ("sub", _SHIFTED, ("log", _TOTAL)), _softmax),
]


def _matches(pattern: Pattern, name: str, x: Operand, makers: dict[str, Unit], so_far: Match) -> Iterator[Match]:
    if isinstance(pattern, list):
        for option in pattern:
            yield from _matches(option, name, x, makers, so_far)
    elif isinstance(pattern, str):
        if so_far.names.get(pattern, name) == name:
            yield Match(so_far.names | {pattern: name}, so_far.operands | {pattern: x}, so_far.units)
    elif not isinstance(pattern, tuple):
        if x.data is not None and x.size == 1 and math.isclose(x.data.item(), pattern, rel_tol=1e-6):
            yield so_far
    elif (unit := makers.get(name)) and unit.op == pattern[0] and unit.y.dtype in _FUSED_TYPES:
        so_far = replace(so_far, units=(*so_far.units, unit))
        first, *rest = ((unit.node.inputs[i], unit.operand(i)) for i in range(len(pattern) - 1))
        if not rest:
            yield from _matches(pattern[1], *first, makers, so_far)
            return
        for a, b in [(first, rest[0]), (rest[0], first)][: 1 + (unit.op in ("add", "mul"))]:
            for partial in _matches(pattern[1], *a, makers, so_far):
                yield from _matches(pattern[2], *b, makers, partial)


def recognise(units: list[Unit], is_wanted: Callable[[str], bool]) -> list[Unit]:
    """Replace each spelled-out op, unless something else needs one of its intermediate tensors."""
    makers = {name: unit for unit in units for name in unit.node.outputs}
    uses = Counter(name for unit in units for name in unit.reads)
    slots = {unit: index for index, unit in enumerate(units)}
    result: list[Unit | None] = list(units)

    def replacement(root: Unit) -> tuple[Unit, list[Unit]] | None:
        for op, pattern, attrs_of in _RULES:
            for match in _matches(pattern, root.node.outputs[0], root.y, makers, Match()):
                members, x = sorted(set(match.units), key=slots.__getitem__), match.operands["x"]
                inner = Counter(name for unit in members for name in unit.reads)
                hidden = [unit.node.outputs[0] for unit in members[:-1]]
                private = all(inner[name] == uses[name] and not is_wanted(name) for name in hidden)
                alike = (x.dtype, x.shape) == (root.y.dtype, root.y.shape)
                if private and alike and (attrs := attrs_of(match)) is not None:
                    node = Node(op, (match.names["x"],), root.node.outputs, OPS[op].defaults | attrs)
                    layers, parts = merged(members)
                    return Unit(node, layers, (x,), root.results, parts=parts), members
        return None

    for root in units:
        if root.op in ("mul", "div", "sub") and (found := replacement(root)):
            whole, members = found
            for member in members:
                result[slots[member]] = None
                uses.subtract(member.reads)
            uses.update(whole.reads)
            slots[whole] = slots[root]
            result[slots[root]] = makers[root.node.outputs[0]] = whole
    return [unit for unit in result if unit]
