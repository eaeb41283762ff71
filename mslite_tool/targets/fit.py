"""What a target makes of a model. The fields are those of `target` in `inspect --json`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from mslite_tool.graph import Graph, Layer
from mslite_tool.graph.spans import layers_behind, pieces


class Kind(StrEnum):
    REFUSED = "refused"  # the model does not run
    WRONG = "wrong"  # it runs, with other results than the file defines
    RISK = "risk"  # either, but only for some inputs or in some builds
    CPU = "cpu"  # the accelerator leaves the layer to the CPU


@dataclass(frozen=True)
class Problem:
    kind: Kind
    layer: str | None  # None if no one layer shows it
    op: str | None
    text: str

    @classmethod
    def of(cls, kind: Kind, layer: Layer | None, text: str) -> Problem:
        return cls(kind, layer.name if layer else None, layer.type if layer else None, text)

    @property
    def is_grave(self) -> bool:
        return self.kind in (Kind.REFUSED, Kind.WRONG)


@dataclass(frozen=True)
class Fit:
    name: str
    title: str
    problems: tuple[Problem, ...] = ()
    accelerator: str | None = None
    partitions: tuple[tuple[str, ...], ...] | None = None  # the layers of each piece that the accelerator runs
    arena_bytes: int | None = None
    flash_bytes: int | None = None
    operators: tuple[str, ...] | None = None  # that the application must register
    resolver: tuple[str, ...] | None = None  # the lines of C++ that do so
    cycles: Mapping[str, int] | None = None  # by layer, as the accelerator's compiler estimates them
    estimated_ms: float | None = None
    notes: tuple[str, ...] = field(default=())

    @property
    def runs(self) -> bool:
        return all(each.kind is not Kind.REFUSED for each in self.problems)

    @property
    def is_sound(self) -> bool:
        return not any(each.is_grave for each in self.problems)


def partitions_of(graph: Graph, left: Mapping[Layer, str]) -> tuple[tuple[str, ...], ...]:
    """Without the layers that no output needs, which compilers drop."""
    ends = (name for name in (*graph.outputs, *graph.state.values()) if name in graph.producers)
    needed = set(layers_behind(graph, ends, lambda name: False))
    return tuple(filter(None, (tuple(x.name for x in piece if x in needed) for piece in pieces(graph, left))))


def left_to_cpu(graph: Graph, reasons: Mapping[Layer, str]) -> list[Problem]:
    return [Problem.of(Kind.CPU, each, reasons[each]) for each in graph.layers if each in reasons]
