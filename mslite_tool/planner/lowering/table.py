"""Which function turns which op into kernel calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

from mslite_tool.ops.registry import Function
from mslite_tool.planner.view import View

# Takes the `Calls`, the `Unit` and a view (or None) per input, and returns the results' views.
# It may return None before it has recorded anything, to leave the unit to another or to NumPy.
Lowering: TypeAlias = Callable[..., View | list[View] | None]


class Domain(Enum):
    """The units that a lowering is offered."""

    FLOAT = "float32"  # the first input and the result are float32, as are all other float inputs
    QUANTIZED = "quantised"  # an input or the result is
    QUANTIZED_WEIGHTS = "quantised weights"  # only constants are quantised; offered before they are widened
    PLAIN = "unquantised"
    ANY = "any"


@dataclass(frozen=True)
class Entry:
    domain: Domain
    lowering: Lowering
    takes_fused: bool


LOWERINGS: dict[str, list[Entry]] = {}


def lowers(domain: Domain, *ops: str, takes_fused: bool = False) -> Callable[[Function], Function]:
    """Register a lowering. With `takes_fused`, it applies the unit's scale, shift, addend and activation."""

    def register(lowering: Function) -> Function:
        for op in ops:
            LOWERINGS.setdefault(op, []).append(Entry(domain, lowering, takes_fused))
        return lowering

    return register
