"""What to dump, where the evidence leaves a long span."""

from __future__ import annotations

from collections.abc import Sequence

from mslite_tool.diagnosis.comparison import Comparison, computing
from mslite_tool.diagnosis.cuts import best_cuts
from mslite_tool.diagnosis.explain.hints import Hint, HintKind
from mslite_tool.graph import Format, Layer
from mslite_tool.text import some

_CUTS = 4  # few enough to dump by hand


def tensors_to_dump(comparison: Comparison, span: Sequence[Layer]) -> list[str]:
    return best_cuts(span, min(_CUTS, len(computing(span)) - 1), comparison.is_telling)


def dump_these(comparison: Comparison, span: Sequence[Layer], tensor: str | None, command: str) -> Hint | None:
    """`command` compares again, with a file `dump.npz` as the reference."""
    graph = comparison.graph
    if not (cuts := tensors_to_dump(comparison, span)):
        return None
    # Outside ONNX, tensors have long names or none, and layers serve as well.
    what = (
        some(cuts) if graph.format is Format.ONNX else f"the outputs of {some(graph.producers[n].name for n in cuts)}"
    )
    inputs = " and the input" * any(
        name in graph.inputs and not comparison.is_paired(name) for x in span for name in x.reads
    )
    text = f"Dump {what}{inputs} from the reference too, under those names, beside what it has now. Then: {command}"
    return Hint(HintKind.NEXT_STEP, text, tensor)
