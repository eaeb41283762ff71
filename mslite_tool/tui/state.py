"""A workspace as it stood when its last job ended."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mslite_tool import targets
from mslite_tool.diagnosis import Diagnosis, Hint, Verdict
from mslite_tool.diagnosis.outputs.writing import Writing
from mslite_tool.graph import Dim, Graph, Layer, Tensor, Value
from mslite_tool.profiling.report import Kind, Row, Timing
from mslite_tool.reports.marks import Mark
from mslite_tool.reports.samples import SampleRow
from mslite_tool.runtime.liveness import Liveness
from mslite_tool.runtime.survey import Survey
from mslite_tool.runtime.what_if import WhatIf
from mslite_tool.targets import Fit, Problem
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.samples import Samples
from mslite_tool.tui.judging import PROBE, Judgement
from mslite_tool.tui.remedies import Remedy


@dataclass(frozen=True)
class Sizes:
    """For the shapes of the loaded sample."""

    survey: Survey
    macs: Mapping[str, int]
    memory: Liveness


@dataclass(frozen=True)
class Written:
    path: Path
    summary: str
    details: tuple[tuple[str, str], ...] = ()  # each with a label
    verdict: Verdict | None = None  # of a model, when it was compared with the reference


@dataclass(frozen=True, eq=False)
class State:
    """Layers go by name, because a what-if and its diagnosis hold copies of those in `graph`."""

    graph: Graph
    layers: Mapping[str, Layer]  # bodies included, in running order
    op_types: Collection[str]
    samples: Samples
    sample: Sample
    sample_rows: Sequence[SampleRow]  # those that can be loaded, worst first
    stepped: Callable[[str], Value]  # raises KeyError for what the debugger has not computed
    position: int
    last_run: str | None
    entered: Mapping[str, int]  # the loops and branches that the run stands in, and the pass of each
    ran: Collection[str]
    what_if: WhatIf
    edits: Sequence[Hint]  # those whose edit is in force
    edited: Graph
    remedy: Remedy | None
    sizes: Sizes | None
    reference: str | None
    runs_our_file: bool  # the reference is a runtime or a device, so a difference is its fault
    judgement: Judgement
    timing: Timing | None
    fit: Fit | None  # what the target makes of the model
    notes: Sequence[str]  # on how the inputs and the reference were read
    written: Written | None  # the last file
    is_busy: bool = False  # a slow job has started since
    closing_in: tuple[int, ...] = ()  # while a device is searched, the number of suspects after each step

    @property
    def headline(self) -> Diagnosis | None:
        return self.judgement.headline

    @property
    def elsewhere(self) -> str:
        """What to do about another signature that does not pass."""
        of_file = self.judgement.of_file
        signature = of_file and of_file is not self.headline and of_file.comparison.graph.signature
        return f"Signature {signature.name!r} does not pass; start with --signature to open it." if signature else ""

    @property
    def diagnosis(self) -> Diagnosis | None:
        return self.judgement.diagnosis

    @property
    def marks(self) -> Mapping[str, Mark]:
        return self.judgement.marks

    @property
    def errors(self) -> Mapping[str, float]:
        return self.judgement.errors

    @property
    def writing(self) -> Writing | None:
        return self.judgement.writing

    @property
    def sample_index(self) -> int:
        return PROBE if self.sample.is_probe else self.sample.index

    def sample_at(self, index: int) -> Sample:
        return self.judgement.probe if index == PROBE and self.judgement.probe else self.samples[index]

    @cached_property
    def problems(self) -> Mapping[str, Problem]:
        """The gravest that the target has with each layer."""
        found = sorted(self.fit.problems if self.fit else (), key=lambda each: -list(targets.Kind).index(each.kind))
        return {each.layer: each for each in found if each.layer}

    def suspecting(self, trail: Sequence[Collection[str]]) -> State:
        """With the marks of a search that has come so far."""
        marks = dict.fromkeys(self.layers, Mark.UNCHECKED) | dict.fromkeys(trail[-1], Mark.SUSPECT)
        return replace(self, judgement=Judgement(marks=marks), closing_in=tuple(map(len, trail)))

    @property
    def why_no_diagnosis(self) -> str:
        if self.closing_in:
            counts = " → ".join(f"{each:,}" for each in self.closing_in)
            return (
                f"The outputs differ. Cut copies of the model now run there. Layers that may hold the fault: {counts}"
            )
        if self.is_busy and self.reference:
            return "The comparison is under way."
        return "Not compared yet. C compares." if self.reference else "There is no reference. R opens one."

    @property
    def why_absent(self) -> str:
        if self.position == len(self.graph.layers):
            return "No value: it is in a body that did not run."
        return "Not run yet. n steps, h runs to here, c continues."

    def value(self, name: str) -> Value:
        """As stepped, or else from the comparison's own run, which has only the last pass of a loop."""
        with suppress(KeyError):
            return self.stepped(name)
        if self.diagnosis and not self.entered:
            return self.diagnosis.comparison.ours[name]
        raise KeyError(name)

    def tensor(self, name: str) -> Tensor:
        return self.graph.tensors[name] if name else Tensor("")

    def type_of(self, tensor: str) -> tuple[str, tuple[Dim, ...] | None]:
        """The dtype's name and the shape: as settled for these inputs, or else as the file declares them."""
        survey = self.sizes.survey if self.sizes else Survey(self.graph, {})
        if tensor in survey.list_lengths:
            return "list", (survey.list_lengths[tensor],)
        known = survey.operands.get(tensor) or self.tensor(tensor)
        return "?" if known.dtype is None else known.dtype.name, known.shape

    @cached_property
    def rows(self) -> Mapping[str, Row]:
        return {row.name: row for row in self.timing.rows if row.kind is Kind.LAYER} if self.timing else {}

    @cached_property
    def costs(self) -> Mapping[str, float]:
        """Each layer's milliseconds, from a benchmark or a profile; until then its MACs. A cold step would mislead."""
        if self.timing:
            return {name: row.ms for name, row in self.rows.items()}
        return self.sizes.macs if self.sizes else {}

    @cached_property
    def greatest_cost(self) -> float:
        return max(self.costs.values(), default=0)

    @cached_property
    def changes(self) -> Mapping[str, str]:
        """In a word, what has been done to each layer that is not as in the file."""
        pairs = zip(self.graph.layers, self.edited.layers, strict=True) if self.edits else ()
        edited = {old.name: "edited" for old, new in pairs if old is not new}
        given = {self.graph.producers[name].name: "given" for name in self.what_if.replacements}
        return edited | given | dict(self.remedy.by_layer if self.remedy else {})


def glyph_of(kind: targets.Kind) -> str:
    return {targets.Kind.RISK: "△", targets.Kind.CPU: "c"}.get(kind, "!")


def tensors_of(layer: Layer) -> list[str]:
    """Its outputs, then its inputs and weights. A layer with none gets the empty name."""
    captured = layer.reads if layer.bodies else ()  # elsewhere the rest are only constants that an importer made
    return list(dict.fromkeys((*layer.outputs, *layer.inputs, *captured))) or [""]
