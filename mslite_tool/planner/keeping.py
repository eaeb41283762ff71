"""What is worked out from constants, such as packed weights, is worked out once for all the plans that need it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from kernels_cy import isa
from mslite_tool.graph import Quant
from mslite_tool.ops import Operand
from mslite_tool.planner.unit import Unit

Result = TypeVar("Result")

_BY_IDENTITY = frozenset((np.ndarray, np.memmap, Quant, Operand))  # too dear to compare, or equal without their data


class _Entry:
    __slots__ = ("__weakref__", "arguments", "result")

    def __init__(self, arguments: tuple[Any, ...], result: Any) -> None:
        self.arguments = arguments  # so that nothing else takes their identities
        self.result = result


_IN_USE: WeakValueDictionary[Hashable, _Entry] = WeakValueDictionary()


class Keeper:
    """One plan's hold on such results. Each lasts until the last plan that asked for it has gone."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._others: list[Keeper] = []
        self._isa = isa()  # weights are packed for one instruction set

    def hold(self, other: Keeper) -> None:
        self._others.append(other)

    def __call__(self, function: Callable[..., Result], /, *arguments: Any) -> Result:
        """`function(*arguments)`, which must depend on nothing else. Nobody may change the result."""
        return self.under((function, *arguments), function, *arguments)

    def for_unit(self, unit: Unit, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(unit, *arguments)`, which must not look at the unit's extents, nor at its operands' values."""
        return self.under((function, unit.origin or unit, *arguments), function, unit, *arguments)

    def under(self, name: tuple[Any, ...], function: Callable[..., Result], *arguments: Any) -> Result:
        """The same, for a result that depends on nothing but the items of `name`."""
        key = (self._isa, *[id(each) if type(each) in _BY_IDENTITY else each for each in name])
        if (entry := _IN_USE.get(key)) is None:
            entry = _IN_USE[key] = _Entry(name, function(*arguments))
        self._entries.append(entry)
        return entry.result
