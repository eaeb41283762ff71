"""The text of the list's rows, in columns as wide as the model needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len
from rich.style import Style
from textual.strip import Strip

from mslite_tool.graph import Layer
from mslite_tool.profiling.units import format_ms
from mslite_tool.reports.marks import Mark
from mslite_tool.targets import Kind
from mslite_tool.text import format_count, plural
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import PLAIN, Part, cell, fitted, line, number, shortened
from mslite_tool.tui.drawing.palette import BOLD, Palette
from mslite_tool.tui.listing.branches import Branches, Relation
from mslite_tool.tui.listing.outline import Order, Outline
from mslite_tool.tui.listing.tree import Entry
from mslite_tool.tui.state import State, glyph_of

_TYPE, _BAR, _ERROR = 4, 5, 8  # cells across
_MARGIN = 4  # for a breakpoint, the last layer that ran, the mark and a space
_LONGEST_OP, _LONGEST_SHAPE = 28, 18
_AMPLE_NAME, _LEAST_NAME, _LEAST_OP = 30, 14, 10  # spare columns go before a name is cut below the first
_MEASURED = 200  # rows, spread over all, that the widths of names and shapes are taken from
_SHORT_TYPES = (("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "i"), ("object", "str"))


@dataclass(frozen=True)
class Columns:
    """Their widths. One of 0 is left out."""

    digits: int
    pitch: int  # of the graph's lanes
    graph: int
    name: int
    op: int
    shape: int
    type: int
    bar: int
    cost: int
    error: int

    @property
    def total(self) -> int:
        widths = (self.digits, self.graph, self.name, self.op, self.shape, self.type, self.bar, self.cost, self.error)
        return _MARGIN + sum(width + 1 for width in widths if width) - 1


class Rows:
    def __init__(
        self, outline: Outline, entries: Sequence[Entry], branches: Branches | None, state: State, width: int
    ) -> None:
        self._outline, self._count, self._state = outline, len(entries), state
        self._is_tree = branches is not None
        self._dearest = max((self._cost(each) for each in outline.roots if each.children), default=0)
        self._dearest = max(self._dearest if self._is_tree else 0, state.greatest_cost)
        self.columns = self._measured(entries, branches.lanes if branches else 0, width)

    def _measured(self, entries: Sequence[Entry], lanes: int, width: int) -> Columns:
        state, some = self._state, entries[:: max(1, len(entries) // _MEASURED)]
        pitch = 2 if lanes <= (4 if width < 100 else 8) else 1
        names = max((cell_len(self._indent(each) + self._label(each)) for each in some), default=0)
        scoped = max((cell_len(f"{self._indent(x)}{self._label(x)} {x.scope}") for x in some), default=0)
        ops = {*state.op_types, *(self._op(each) for each in some)}
        columns = Columns(
            digits=len(str(len(self._outline.entries) - 1)),
            pitch=pitch,
            graph=max(0, (lanes - 1) * pitch + 1),
            name=min(max(scoped, _LEAST_NAME), _AMPLE_NAME),
            op=min(max(map(cell_len, ops)), _LONGEST_OP),
            shape=min(max(5, 0, *(len(self._typed(each.layer)[1]) for each in some)), _LONGEST_SHAPE),
            type=_TYPE,
            bar=_BAR,
            cost=7 if state.timing else 6,
            error=_ERROR if state.reference else 0,
        )
        for spare in ("bar", "type"):
            columns = replace(columns, **{spare: 0}) if columns.total > width else columns
        if columns.total - (columns.name - min(names, 2 * _LEAST_OP)) > width:
            columns = replace(columns, shape=0)
        name = max(columns.name + width - columns.total, _LEAST_NAME)
        columns = replace(columns, name=name)
        return replace(columns, op=max(columns.op - max(columns.total - width, 0), min(columns.op, _LEAST_OP)))

    def header(self, palette: Palette) -> Strip:
        outline, columns = self._outline, self.columns
        cost = "▼" * (outline.order is Order.COST) + ("time" if self._state.timing else "MACs")
        return self._aligned(
            " " * _MARGIN,
            ("#".rjust(columns.digits), columns.digits),
            ("", columns.graph),
            (f"{self._count:,} match {outline.filter!r}" if outline.filter else "layer", columns.name),
            ("op", columns.op),
            ("shape", columns.shape),
            ("type", columns.type),
            ("", columns.bar),
            (cost.rjust(columns.cost), columns.cost),
            (("▼" * (outline.order is Order.ERROR) + "error").rjust(_ERROR), columns.error),
        ).apply_style(palette.muted)

    def row(
        self, entry: Entry, graph: Sequence[tuple[str, Relation]], relation: Relation, breaks: bool, palette: Palette
    ) -> Strip:
        state, columns, members = self._state, self.columns, self.members(entry)
        mark = max((state.marks[each.name] for each in members), default=None) if state.marks else None
        sign: Part = " " if mark is None else (mark.glyph, palette.of_mark(mark))
        if state.problems and (kinds := {state.problems[x.name].kind for x in members if x.name in state.problems}):
            kind = next(each for each in Kind if each in kinds)
            sign = (
                sign
                if mark and mark >= Mark.SUSPECT and kind is not Kind.REFUSED
                else (glyph_of(kind), palette.of_problem(kind))
            )
        if any(each.unsupported for each in members):
            sign = "!", palette.bad
        is_waiting = state.position and entry.layer.name not in state.ran
        text = palette.muted if is_waiting or entry.attends else PLAIN
        ties = {Relation.FEEDS: palette.upstream, Relation.READS: palette.downstream, Relation.SELF: palette.accent}
        named = text if relation is Relation.SELF else ties.get(relation, text)
        named = palette.of_mark(mark) if mark and mark >= Mark.HARMFUL else named
        is_heading = bool(entry.group) and entry in self._outline.opened
        dtype, shape = ("", "") if is_heading else self._typed(entry.layer)
        is_last = not is_heading and any(each.name == state.last_run for each in members)
        return self._aligned(
            line(("◆" if breaks else " ", palette.bad), ("▶" if is_last else " ", palette.notable), sign, " "),
            (("" if entry.group else str(entry.number).rjust(columns.digits), palette.muted), columns.digits),
            (line(*((glyph, ties.get(tie, palette.lane)) for glyph, tie in graph)), columns.graph),
            (self._name(entry, named, palette), columns.name),
            ((self._op(entry), palette.muted if entry.group else text), columns.op),
            ((cell(shape, columns.shape), palette.muted), columns.shape),
            ((dtype[:_TYPE], palette.muted), columns.type),
            *self._costs(entry, palette),
            (self._error(members, mark, palette), columns.error),
        )

    def members(self, entry: Entry) -> Sequence[Layer]:
        """Those that the row speaks for."""
        if self._is_tree and (entry.group or entry not in self._outline.opened):
            return entry.members
        return [entry.layer, *(each.layer for each in entry.children if each.attends and self._is_tree)]

    @staticmethod
    def _aligned(margin: Part, *cells: tuple[Part, int]) -> Strip:
        first, *others = (fitted(line(part), width) for part, width in cells if width)
        return line(margin, first, *(each for strip in others for each in (" ", strip)))

    def _indent(self, entry: Entry) -> str:
        if not self._is_tree:
            return ""
        arrow = "▾ " if entry in self._outline.opened else "▸ " if entry.children else "  " * self._outline.folds
        return "  " * len(entry.ancestors) + arrow

    def _label(self, entry: Entry) -> str:
        return entry.label if self._is_tree else entry.layer.name

    def _name(self, entry: Entry, style: Style, palette: Palette) -> Strip:
        """The scope follows if there is room."""
        indent = self._indent(entry)
        label = shortened(self._label(entry), max(1, self.columns.name - len(indent)))
        scope = f" {entry.scope}" * (cell_len(f"{indent}{label} {entry.scope}") <= self.columns.name)
        return line(
            (indent, palette.accent if entry.group or entry.layer.bodies else palette.muted),
            (label, style + BOLD if entry.group else style),
            (scope, palette.muted),
        )

    def _op(self, entry: Entry) -> str:
        return plural(len(entry.members), "layer") if entry.group else entry.layer.type

    def _typed(self, layer: Layer) -> tuple[str, str]:
        dtype, shape = self._state.type_of(layer.outputs[0]) if layer.outputs else ("", None)
        for long, short in _SHORT_TYPES:
            dtype = dtype.replace(long, short)
        return dtype, "?" if shape is None else "×".join(map(str, shape)) or "scalar"

    def _cost(self, entry: Entry) -> float:
        costs = self._state.costs
        return sum(costs.get(each.name, 0) for each in self.members(entry))

    def _costs(self, entry: Entry, palette: Palette) -> list[tuple[Part, int]]:
        state, columns, cost = self._state, self.columns, self._cost(entry)
        figure: Part = (format_ms(cost) if state.timing else format_count(cost)).rjust(columns.cost)
        if not cost:
            row = state.rows.get(entry.layer.name)
            figure = (row.ran_on if row and not entry.group else "")[: columns.cost].rjust(columns.cost), palette.muted
        bar = charts.bar(cost / (self._dearest or 1), _BAR)
        return [((bar, palette.accent), columns.bar), (figure, columns.cost)]

    def _error(self, members: Sequence[Layer], mark: Mark | None, palette: Palette) -> Part:
        state = self._state
        if change := next((state.changes[each.name] for each in members if each.name in state.changes), None):
            return change.rjust(_ERROR), palette.notable
        errors = [state.errors[each.name] for each in members if each.name in state.errors]
        style = palette.of_mark(mark) if mark and mark >= Mark.HARMFUL else palette.muted
        return (number(max(errors), 2) if errors else "").rjust(_ERROR), style
