"""A network as calls of C operators on variables, before it has memory or text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from mslite_tool.graph import Layer
from mslite_tool.ops import Operand


@dataclass(frozen=True, eq=False, kw_only=True)
class Variable(Operand):
    """A C `Tensor`: a constant if it has `data`, and otherwise a part of the arena."""

    symbol: str  # its identifier, which is unique
    name: str  # what the program calls it in its reports


@dataclass(frozen=True)
class Symbol:
    """An identifier that the operators' sources or libm declare."""

    text: str
    header: str = ""  # if it is not that of the call


@dataclass(frozen=True)
class Pointer:
    """The address of a struct, or of an array's first element. `value` is a mapping or a sequence."""

    type: str
    value: object


@dataclass(frozen=True)
class Call:
    """Arguments are variables, symbols, pointers, numbers and None. With `in_place`, (x, y) may be one buffer."""

    header: str
    function: str
    arguments: tuple[object, ...]
    in_place: tuple[Variable, Variable] | None = None


@dataclass(frozen=True)
class Stage:
    """One layer. `outputs` leaves out those that are constant."""

    layer: Layer
    calls: tuple[Call, ...]
    outputs: tuple[Variable, ...]


@dataclass(frozen=True)
class Program:
    inputs: tuple[Variable, ...]
    outputs: tuple[Variable, ...]
    stages: tuple[Stage, ...]
    aliases: Mapping[str, Variable]  # by symbol: the variable whose bytes it reinterprets

    @property
    def headers(self) -> set[str]:
        calls = [call for stage in self.stages for call in stage.calls]
        named = (each.header for each in _leaves(calls) if isinstance(each, Symbol) and each.header)
        return {*(call.header for call in calls), *named}

    @property
    def variables(self) -> list[Variable]:
        """All that the C text mentions, in order."""
        stages = [(stage.calls, stage.outputs) for stage in self.stages]
        return list({each.symbol: each for each in variables_in((self.inputs, stages, self.outputs))}.values())


def variables_in(item: object) -> Iterator[Variable]:
    return (each for each in _leaves(item) if isinstance(each, Variable))


def _leaves(item: object) -> Iterator[object]:
    match item:
        case Call(arguments=inner) | Pointer(value=inner):
            yield from _leaves(inner)
        case dict():
            yield from _leaves(list(item.values()))
        case tuple() | list():
            for each in item:
                yield from _leaves(each)
        case _:
            yield item
