"""Group the checks that do not pass into independent faults."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

from mslite_tool.diagnosis.align import Match
from mslite_tool.diagnosis.comparison import computing
from mslite_tool.diagnosis.layers.checks import TensorCheck, Verdict
from mslite_tool.diagnosis.rounding import Assessment, Grade
from mslite_tool.graph import Layer, Origin

_CLEAR = 3  # A fault this many times over its allowance is ranked before marginal ones, even earlier ones.


@dataclass(frozen=True)
class Culprit:
    """One fault, independent of the others."""

    layer: Layer | None  # None if an input of the model is what differs
    tensor: str
    span: tuple[Layer, ...]  # all the layers that could hold the fault
    check: TensorCheck  # the first comparison that shows it
    is_located: bool  # the fault is in `layer` itself, and not just somewhere in `span`
    module: str | None = None  # The module's path from a PyTorch reference, which overrides the file's.
    source: str = ""  # The line of code, likewise.
    is_reordered: bool = False  # a stored output has the right values in another order, so no computation is at fault

    @classmethod
    def within(cls, span: tuple[Layer, ...], check: TensorCheck, is_twin: bool) -> Culprit:
        """Against a twin, the quantisers around a layer are part of it."""
        span = computing(span) if is_twin else span
        return cls(span[-1] if span else check.layer, check.name, span, check, is_located=len(span) < 2)

    @classmethod
    def of_layer(cls, layer: Layer | None, check: TensorCheck, reason: str, tensor: str | None = None) -> Culprit:
        """For a fault that another stage has found. `check` is the first tensor that the layer leads to."""
        check = replace(check, assessment=Assessment(Grade.WRONG, reason, None, 2.0))
        return cls(layer, tensor or (layer.outputs[0] if layer else check.name), (layer,) if layer else (), check, True)

    @property
    def origin(self) -> Origin:
        """Its place in the user's code. For a span, the innermost module that holds all its layers."""
        origins = [layer.origin for layer in computing(self.span)]
        if self.is_located and self.layer:
            origins = [self.layer.origin]
        shared = [names[0] for names in zip(*(each.holders for each in origins), strict=False) if len(set(names)) == 1]
        sources = {each.source for each in origins}
        module = "".join(shared[-1:]) if self.module is None else self.module
        return Origin(module, self.source or (sources.pop() if len(sources) == 1 else ""))

    @property
    def label(self) -> str:
        """For a sentence: the user's own code first, and then the layer, or else the tensor that shows the fault."""
        origin = self.origin
        own = self.layer.label if self.layer and self.is_located else f"tensor {self.tensor!r}"
        if not origin.module:
            return own
        source = f" ({PureWindowsPath(origin.source).name})" if origin.source else ""  # it splits at either slash
        return f"{'module ' * origin.module[0].isdecimal()}{origin.module}{source}, at {own}"


@dataclass
class _Fault:
    first: TensorCheck
    span: set[Layer]  # the layers behind all of its symptoms
    suspects: set[Layer]  # those of them that no passing check has run through


def culprits(checks: Sequence[TensorCheck], is_twin: bool) -> list[Culprit]:
    """The independent faults, the likeliest first. Failing checks that share a suspect layer count as one fault."""
    failed = [each for each in checks if each.verdict is Verdict.FAIL]
    cleared = {layer for each in checks if each.verdict is Verdict.PASS for layer in each.span}
    # A gross fault leaves later pairs to their shapes alone. Those that then fail may well be paired wrongly.
    blind = {each.name for each in failed if each.pair.match is Match.ORDER_AND_SHAPE}
    faults: list[_Fault] = []
    for check in [each for each in failed if each.excess > 1] or failed[:1]:
        span = computing(check.span) if is_twin else check.span
        suspects = {layer for layer in span if layer is span[-1] or layer not in cleared}
        if same := next((fault for fault in faults if fault.suspects & suspects), None):
            same.span &= set(span)
            same.suspects &= suspects
        elif not faults or blind.isdisjoint((check.name, *(name for layer in check.span for name in layer.reads))):
            faults.append(_Fault(check, set(span), suspects))
    faults.sort(key=lambda fault: fault.first.excess < _CLEAR)
    return [Culprit.within(tuple(x for x in each.first.span if x in each.span), each.first, is_twin) for each in faults]
