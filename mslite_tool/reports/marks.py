"""How each layer stands in a diagnosis, as one sign."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum

from mslite_tool.diagnosis import Diagnosis, TensorCheck, Verdict
from mslite_tool.diagnosis.rounding import Grade
from mslite_tool.quantisation.levels import quantised_form


class Mark(IntEnum):
    """The gravest comes last."""

    UNCHECKED = 0
    PASS = 1
    ROUNDING = 2
    SUSPECT = 3
    HARMFUL = 4
    FAIL = 5

    @property
    def glyph(self) -> str:
        return "·✓≈?~✗"[self]

    @property
    def word(self) -> str:
        return self.name.lower()

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    Mark.UNCHECKED: "The reference has nothing to check it by",
    Mark.PASS: "Rounding explains its own error",
    Mark.ROUNDING: "Rounding only, which may be what spoils the results",
    Mark.SUSPECT: "It may hold a fault",
    Mark.HARMFUL: "Quantising it harms the outputs",
    Mark.FAIL: "It is at fault",
}


def compared_form(diagnosis: Diagnosis, name: str) -> str:
    """The tensor, or its quantised form if only that has been compared."""
    if name in diagnosis.checks or not name:
        return name
    form = quantised_form(diagnosis.comparison.graph, name)
    return form if form in diagnosis.checks else name


def layer_marks(diagnosis: Diagnosis) -> dict[str, Mark]:
    """By name. A layer is not cleared by only rounding where rounding may be what spoils the results."""
    graph = diagnosis.comparison.graph
    blames_rounding = diagnosis.verdict is not Verdict.PASS and (
        not diagnosis.culprits or any(each.effect for each in diagnosis.quantisation)
    )
    of_verdict = {Verdict.FAIL: Mark.FAIL, Verdict.PASS: Mark.ROUNDING if blames_rounding else Mark.PASS}
    marks = {layer.name: of_verdict.get(diagnosis.verdict_on(layer), Mark.UNCHECKED) for layer in graph.walk()}
    for name, layer in graph.producers.items():  # a float result is judged by what is made of it when it is quantised
        if marks[layer.name] is Mark.UNCHECKED and (judged := graph.producers.get(compared_form(diagnosis, name))):
            is_cleared = marks[judged.name] is of_verdict[Verdict.PASS]  # a fault is for the culprits to place
            marks[layer.name] = marks[judged.name] if is_cleared else Mark.UNCHECKED
    suspects = [layer for each in diagnosis.culprits if not each.is_located for layer in each.span]
    suspects += [each.layer for each in diagnosis.tensors if each.layer and each.has_grade(Grade.DOUBTFUL)]
    harmful = [each.layer for each in diagnosis.quantisation if each.keep_float]
    for mark, layers in ((Mark.SUSPECT, suspects), (Mark.HARMFUL, harmful)):
        marks |= {layer.name: max(mark, marks[layer.name]) for layer in layers}
    return marks


def check_mark(check: TensorCheck, marks: Mapping[str, Mark]) -> Mark:
    """That of the layers behind the tensor, unless their fault shows in another tensor."""
    if check.verdict is Verdict.FAIL:
        return Mark.FAIL
    if check.verdict is Verdict.UNCHECKED:
        return Mark.SUSPECT if check.has_grade(Grade.DOUBTFUL) else Mark.UNCHECKED
    behind = (marks[layer.name] for layer in check.span)
    return max((each for each in behind if each in (Mark.ROUNDING, Mark.HARMFUL)), default=Mark.PASS)
