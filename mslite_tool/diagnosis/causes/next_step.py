"""What to dump, where the evidence leaves a long span."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.causes.hints import Hint, HintKind
from mslite_tool.diagnosis.comparison import Comparison, computing
from mslite_tool.diagnosis.cuts import best_cuts
from mslite_tool.graph import Format, Layer
from mslite_tool.text import some

_CUTS = 4  # This many tensors are few enough to dump by hand.


def tensors_to_dump(comparison: Comparison, span: Sequence[Layer]) -> list[str]:
    """Evenly spread tensors, each moved to where few are live, since a skip connection would carry a fault past it."""
    even = best_cuts(span, min(_CUTS, len(computing(span)) - 1), comparison.is_telling)
    places = {name: place for place, layer in enumerate(span[:-1]) for name in layer.outputs}
    last_read = {name: place for place, layer in enumerate(span) for name in layer.reads}
    options = [name for name in places if name in last_read and comparison.is_telling(name)]
    changes = Counter(places[name] for name in options)
    changes.subtract(last_read[name] for name in options)
    live = list(itertools.accumulate(changes[place] for place in range(len(span))))
    reach = len(span) / (2 * len(even) + 2)

    def narrowest(cut: str) -> str:
        near = (name for name in options if abs(places[name] - places[cut]) < reach)
        return min(near, key=lambda name: (live[places[name]], abs(places[name] - places[cut])), default=cut)

    return list(dict.fromkeys(narrowest(cut) if cut in places else cut for cut in even))


def dump_these(comparison: Comparison, span: Sequence[Layer], tensor: str | None, command: str) -> Hint | None:
    """Advice on which tensors to dump; None for a module, which has no more to show.

    `command` is the command line that compares again with `dump.npz`.
    """
    graph = comparison.graph
    if comparison.dump.kind is Kind.MODULE or not (cuts := tensors_to_dump(comparison, span)):
        return None
    # Outside ONNX, tensors have long names or none, and layers serve as well.
    what = (
        some(cuts) if graph.format is Format.ONNX else f"the outputs of {some(graph.producers[n].name for n in cuts)}"
    )
    inputs = " and the input" * any(
        name in graph.inputs and not comparison.is_paired(name) for x in span for name in x.reads
    )
    text = f"Dump {what}{inputs} from the reference too, under those names, and keep the other tensors. Then: {command}"
    return Hint(HintKind.NEXT_STEP, text, tensor)
