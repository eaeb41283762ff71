"""The verdict in one sentence."""

from __future__ import annotations

from collections.abc import Sequence

from mslite_tool.diagnosis.results import Culprit, Hint, TensorCheck, Verdict
from mslite_tool.graph import Graph
from mslite_tool.text import plural


def failure(culprits: Sequence[Culprit], hints: Sequence[Hint]) -> str:
    first = culprits[0]
    kinds = {hint.kind for hint in hints if hint.tensor == first.tensor}
    if "output-order" in kinds:
        return "the reference has the outputs in another order"
    if any(kind.startswith("input-") for kind in kinds):
        text = "the reference had its input prepared in another way"
    elif first.layer is None:
        text = f"input {first.tensor!r} is not the one that the reference had"
    elif "collapsed-range" in kinds:
        text = f"output {first.tensor!r} loses channels to quantisation"
    elif len(culprits) > 1:
        return f"{len(culprits):,} faults, first in {first.layer.label if first.is_located else repr(first.tensor)}"
    elif first.is_located:
        text = f"{first.layer.label} differs from the reference"
    else:
        text = f"tensor {first.tensor!r} is the first to differ from the reference"
    return text + (f", the first of {len(culprits):,} faults" if len(culprits) > 1 else "")


def success(graph: Graph, checks: Sequence[TensorCheck], unchecked: Sequence[str], standard: str) -> str:
    passed = [check.name for check in checks if check.layer and check.verdict is Verdict.PASS]
    skipped = len(set(unchecked) & set(graph.outputs))
    if unchecked and set(passed) <= set(graph.outputs):
        others = f"{plural(skipped, 'output')} and the layers" if skipped else "layers"
        return f"{plural(len(passed), 'output')} {standard}; {others} unchecked"
    text = f"{plural(len(passed), 'tensor')} {standard}" + (f"; {len(unchecked):,} unchecked" if unchecked else "")
    return text + (f", {plural(skipped, 'output')} among them" if skipped else "")
