"""What makes a model slower than it need be, by its measured times."""

from __future__ import annotations

import re
from collections.abc import Sequence

from mslite_tool.graph import Layer
from mslite_tool.profiling.report import Kind, Row
from mslite_tool.runtime.survey import Survey
from mslite_tool.runtime.waste import Share, Waste, converts_only, find_waste, moves_only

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
