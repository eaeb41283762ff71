"""The calls of an outline for new shapes, made from those for earlier ones.

Only units that a change reaches are looked at. One of each kind is lowered again, and what that changes in its calls is
changed in those of the others, on their own buffers and weights. The buffers keep their identities.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mslite_tool.graph import Graph
from mslite_tool.planner.lowering import Call, Calls, lower
from mslite_tool.planner.outline import Outline
from mslite_tool.planner.resizing import Operands
from mslite_tool.planner.unit import Unit
from mslite_tool.planner.view import Buffer, View

Spot = tuple[int, int]  # a row of a piece, and a place in it
_PLAIN = (int, float, bool, str, tuple)


@dataclass(eq=False)
class _Piece:
    """One unit as it was lowered."""

    unit: Unit
    start: int  # of its calls among all
    inputs: dict[str, View]  # that the run makes
    calls: list[Call]
    rows: list[tuple[Any, ...]]  # the arguments of each call, and last the unit's results
    facts: frozenset[int]  # the places of those that it depends on
    kind: int = 0
    likenesses: dict[Hashable, bool] = field(default_factory=dict)

    def is_like(self, other: _Piece, spots: tuple[Spot, ...]) -> bool:
        if (key := (other, spots)) not in self.likenesses:
            self.likenesses[key] = all(_are_equal(self.rows[i][j], other.rows[i][j]) for i, j in spots)
        return self.likenesses[key]


class _Change(NamedTuple):
    source: _Piece
    rows: dict[int, list[tuple[int, Any]]]  # a view stays on the buffer that it had, unless it is `replaced`
    replaced: tuple[Spot, ...]
    sizes: dict[Spot, int]  # of the piece's own buffers


class Template:
    def __init__(self, outline: Outline, known: Operands, calls: Calls, graph: Graph) -> None:
        """Lowers every unit into `calls`, which has the views of the inputs."""
        self._outline, self._facts, self._calls, self._tensors = outline, known.facts, calls, graph.tensors
        self._inputs, self._ends = dict(calls.views), list[int]()
        for unit in outline.units:
            lower(calls, unit, known, graph.tensors)
            self._ends.append(len(calls.recorded))
            calls.forget_since(len(calls.recorded))  # so that each unit's calls stand alone

    def fill(self, calls: Calls, known: Operands) -> dict[Buffer, int] | None:
        """Give `calls` all of them, and return the buffers' new sizes. None if the shapes call for other kernels."""
        changed = {place for place, fact in self._facts.items() if known.facts[place] != fact}
        sizes = {old.buffer: calls.views[name].buffer.size for name, old in self._inputs.items()}
        given = {name: calls.views[name].on(old.buffer) for name, old in self._inputs.items()}
        moved = {name for name, view in given.items() if view != self._inputs[name]}
        views, recorded, changes = self._calls.views | given, self._calls.recorded.copy(), dict[Hashable, _Change]()
        for piece in self._pieces:
            if changed.isdisjoint(piece.facts) and moved.isdisjoint(piece.inputs):
                continue
            change = changes.get(key := (piece.kind, *[views[name].geometry for name in piece.inputs]))
            if change is None or (change.replaced and not piece.is_like(change.source, change.replaced)):
                calls.forget_since(0)
                calls.views = {name: views[name] for name in piece.inputs}
                lower(calls, piece.unit, known, self._tensors)
                if (change := _change_to(piece, calls)) is None:
                    return None
                changes[key] = change
            for row, args in _changed_rows(piece, change):
                if row < len(piece.calls):
                    recorded[piece.start + row] = piece.calls[row].but(args)
                else:
                    views.update(zip(piece.unit.node.outputs, args, strict=True))
                    moved.update(piece.unit.node.outputs)
            for (row, place), size in change.sizes.items():
                sizes[piece.rows[row][place].buffer] = size
        calls.views, calls.recorded = views, recorded
        calls.kept.hold(self._calls.kept)
        return sizes

    @cached_property
    def _pieces(self) -> list[_Piece]:
        views, resizer, made = self._calls.views, self._outline.resizer, set(self._inputs)
        pieces, kinds = [], dict[Hashable, int]()
        for unit, start, end in zip(self._outline.units, [0, *self._ends], self._ends, strict=False):
            nodes, calls = [each.node for each in (unit, *unit.parts)], self._calls.recorded[start:end]
            names = [unit.addend, *(name for node in nodes for name in node.inputs + node.outputs)]
            inputs = {name: views[name] for name in names if name in made}
            rows = [*(each.args for each in calls), tuple(views[name] for name in unit.node.outputs)]
            facts = frozenset(resizer.places[name] for name in names if name in resizer.places)
            pieces.append(piece := _Piece(unit, start, inputs, calls, rows, facts))
            form = *map(resizer.form, nodes), resizer.places.get(unit.addend), unit.scale is None, unit.activation
            piece.kind = kinds.setdefault((form, _structure(piece)), len(kinds))
            made.update(unit.node.outputs)
        return pieces


def _structure(piece: _Piece) -> Hashable:
    """Its kernels, and where each view lies in which buffer."""
    numbers: dict[Buffer, int] = {}

    def described(each: object) -> object:
        if not isinstance(each, View):
            return type(each)
        return numbers.setdefault(each.buffer, len(numbers)), each.is_constant, each.dtype, each.geometry

    constants = tuple(name for name, view in piece.inputs.items() if view.is_constant)
    rows = tuple(tuple(map(described, row)) for row in (piece.inputs.values(), *piece.rows))
    return constants, rows, tuple(each.kernel for each in piece.calls)


def _change_to(piece: _Piece, calls: Calls) -> _Change | None:
    """None unless the new calls are of the same kernels, and pass their buffers on in the same way."""
    rows = [*(each.args for each in calls.recorded), [calls.views[name] for name in piece.unit.node.outputs]]
    if [(x.kernel, len(x.args)) for x in calls.recorded] != [(x.kernel, len(x.args)) for x in piece.calls]:
        return None
    changed, replaced, sizes = dict[int, list[tuple[int, Any]]](), list[Spot](), dict[Spot, int]()
    partners = {each.buffer: each.buffer for each in piece.inputs.values()}
    for row, (olds, news) in enumerate(zip(piece.rows, rows, strict=True)):
        for place, (old, new) in enumerate(zip(olds, news, strict=True)):
            if old is new or (type(old) in _PLAIN and type(new) is type(old) and _are_equal(old, new)):
                continue
            if _varies(old) or _varies(new):
                if not (_varies(old) and _varies(new) and old.dtype == new.dtype):
                    return None
                if new.buffer not in partners and old.buffer not in partners.values():
                    partners[new.buffer], sizes[row, place] = old.buffer, new.buffer.size
                if partners.get(new.buffer) is not old.buffer:
                    return None
            elif not (isinstance(old, View) and isinstance(new, View) and old.buffer is new.buffer):
                replaced.append((row, place))
            if replaced[-1:] == [(row, place)] or old.geometry != new.geometry:
                changed.setdefault(row, []).append((place, new))
    return _Change(piece, changed, tuple(replaced), sizes)


def _changed_rows(piece: _Piece, change: _Change) -> Iterator[tuple[int, Sequence[Any]]]:
    for row, news in change.rows.items():
        args = list(piece.rows[row])
        for place, new in news:
            args[place] = new if (row, place) in change.replaced else new.on(args[place].buffer)
        yield row, args


def _varies(argument: object) -> bool:
    return isinstance(argument, View) and not argument.is_constant


def _are_equal(a: object, b: object) -> bool:
    if isinstance(a, View) and isinstance(b, View):
        return a == b or (a.geometry == b.geometry and _are_equal(a.in_place, b.in_place))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.dtype == b.dtype and np.array_equal(a, b)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_are_equal, a, b))
    return a is b or (type(a) in _PLAIN and type(a) is type(b) and a == b)
