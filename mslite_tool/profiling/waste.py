"""What makes a model slower than it need be, by its measured times."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from mslite_tool.graph import Graph, Layer
from mslite_tool.graph.spans import pieces
from mslite_tool.profiling.report import Kind, Row
from mslite_tool.runtime.survey import Survey
from mslite_tool.runtime.waste import NAMED, Share, Waste, converts_only, find_waste, moves_only
from mslite_tool.text import plural, some

# What other runtimes call the nodes that they add to a model.
_ADDED_LAYOUT, _ADDED_CONVERSION = re.compile("reorder|transpose", re.I), re.compile("quant", re.I)


def waste_in_run(survey: Survey, rows: Sequence[Row], overhead_ms: float = 0) -> tuple[Waste, ...]:
    """`overhead_ms` of each call may be the profiler's own, and is not held against the model."""
    layers = {layer.name: layer for layer in survey.graph.walk()}
    groups: dict[str, list[Layer]] = {}
    for row in rows:
        if row.kind is Kind.LAYER and row.name in layers:
            groups.setdefault(row.fused_into or row.name, []).append(layers[row.name])

    def cost(row: Row) -> Share:
        share = row.share * max(1 - overhead_ms * row.calls / row.ms, 0)
        if row.kind is Kind.UNPLACED:
            return Share(row.name, share, *(bool(each.search(row.op)) for each in (_ADDED_LAYOUT, _ADDED_CONVERSION)))
        if group := groups.get(row.name):
            return Share(row.name, share, all(map(moves_only, group)), all(map(converts_only, group)))
        return Share(row.name, share, row.kind is Kind.LAYOUT, False)

    return tuple(find_waste(survey, [cost(row) for row in rows if row.ms], "the time"))


def of_pieces(graph: Graph, left: Collection[Layer], accelerator: str) -> Iterator[Waste]:
    """The layers that an accelerator leaves at the model's ends cost no further hand-over."""
    if len(found := pieces(graph, left)) < 2:
        return
    first, last = graph.positions[found[0][0]], max(graph.positions[each] for piece in found for each in piece)
    between = [each for each in graph.layers[first:last] if each in left and graph.varies(each)]
    names, types = tuple(each.name for each in between), ", ".join(dict.fromkeys(each.type for each in between))
    text = (
        f"The model runs in {len(found):,} pieces, since {accelerator} does not take {types}, and each hand-over costs "
        f"time. Replace {'that layer' if len(names) == 1 else 'those ' + plural(len(names), 'layer')} with ops or "
        f"types that it takes: {some(names, NAMED)}."
    )
    yield Waste("pieces", text, names)
