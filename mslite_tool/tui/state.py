"""A workspace as it stood when its last job ended."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from mslite_tool.diagnosis import Diagnosis, Verdict
from mslite_tool.graph import Dim, Graph, Layer, Tensor, Value
from mslite_tool.profiling.report import Kind, Row, Timing
from mslite_tool.reports.depth import error_of
from mslite_tool.runtime.survey import Survey
from mslite_tool.runtime.what_if import WhatIf


@dataclass(frozen=True, eq=False)
class State:
    """Layers go by name, because a what-if and its diagnosis hold copies of those in `graph`."""

    graph: Graph
    layers: Mapping[str, Layer]  # bodies included, in running order
    value: Callable[[str], Value]  # raises KeyError for what has not been computed
    position: int
    last_run: str | None
    entered: Mapping[str, int]  # the loops and branches that the run stands in, and the pass of each
    seconds: Mapping[str, float]  # of the layers that have run
    what_if: WhatIf
    survey: Survey | None
    reference: str | None
    diagnosis: Diagnosis | None
    verdicts: Mapping[str, Verdict]
    timing: Timing | None

    @property
    def why_no_diagnosis(self) -> str:
        return "Not compared yet. d compares." if self.reference else "There is no reference. R opens one."

    @property
    def why_absent(self) -> str:
        if self.position == len(self.graph.layers):
            return "No value: it is in a body that did not run."
        return "Not run yet. n steps, h runs to here, c continues."

    def tensor(self, name: str) -> Tensor:
        return self.graph.tensors[name] if name else Tensor("")

    def type_of(self, tensor: str) -> tuple[str, tuple[Dim, ...] | None]:
        """The dtype's name and the shape: as settled for these inputs, or else as the file declares them."""
        with suppress(KeyError):
            if isinstance(value := self.value(tensor), list):
                return "list", (len(value),)
        known = (self.survey.operands.get(tensor) if self.survey else None) or self.tensor(tensor)
        return "?" if known.dtype is None else known.dtype.name, known.shape

    @cached_property
    def rows(self) -> Mapping[str, Row]:
        return {row.name: row for row in self.timing.rows if row.kind is Kind.LAYER} if self.timing else {}

    @cached_property
    def ms(self) -> Mapping[str, float]:
        """Each layer's time: from a benchmark or a profile, or else from stepping."""
        if self.timing:
            return {name: row.ms for name, row in self.rows.items()}
        return {name: 1000 * seconds for name, seconds in self.seconds.items()}

    @cached_property
    def slowest_ms(self) -> float:
        return max(self.ms.values(), default=0)

    @cached_property
    def errors(self) -> Mapping[str, float]:
        """The relative L2 error of each compared layer's worst output: the local one, where it is known."""
        found: dict[str, float] = {}
        for check in self.diagnosis.tensors if self.diagnosis else ():
            if check.layer:
                error = error_of(check.local or check.accumulated)
                found[check.layer.name] = max(error, found.get(check.layer.name, 0))
        return found


def tensors_of(layer: Layer) -> list[str]:
    """Its outputs, then its inputs and weights. A layer with none gets the empty name."""
    captured = layer.reads if layer.bodies else ()  # elsewhere the rest are only constants that an importer made
    return list(dict.fromkeys((*layer.outputs, *layer.inputs, *captured))) or [""]
