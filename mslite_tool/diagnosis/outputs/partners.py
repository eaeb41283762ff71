"""The outputs of either side that nothing was compared with."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from mslite_tool.diagnosis.align import Match, left_out
from mslite_tool.diagnosis.align.rivals import are_copies
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.graph import Array
from mslite_tool.tensorio.tensor_set import Entry


@dataclass(frozen=True)
class Unpartnered:
    ours: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()  # the reference's outputs that the model lacks
    spare: tuple[str, ...] = ()  # stored results that may be such outputs


def without_partners(first: Comparison, state: Collection[str], pairs: Sequence[str]) -> Unpartnered:
    """The unpaired outputs of both sides. An output that is only fed back as `state` needs no partner."""
    graph, dump, waived = first.graph, first.dump, left_out(first.graph, pairs)
    unpaired = [name for name in graph.outputs if name not in first.pairs and name not in waived]
    numbered = (x.name for x in dump.entries.values() if x.index is not None and not (x.named or x.node or x.is_loose))
    taken = waived | {first.pairs[name].theirs for name in graph.outputs if name in first.pairs}
    lost = [name for name in (*dump.outputs, *numbered) if name not in taken and name in dump.values]
    spare = [name for name in _spare_results(first) if name not in taken]
    ours = tuple(name for name in unpaired if name not in state)
    is_state = len(lost or spare) <= len(unpaired) - len(ours)
    return Unpartnered(ours) if is_state else Unpartnered(ours, tuple(lost), tuple(spare))


def _spare_results(first: Comparison) -> list[str]:
    """Stored tensors that may be extra outputs.

    Copies of inputs or results, in any layout, do not count. A file with inner tensors gives none.
    """
    graph, dump, used = first.graph, first.dump, {each.theirs for each in first.pairs.values()}
    if dump.outputs or not {*graph.inputs, *graph.outputs}.issuperset(first.pairs):
        return []
    known = [dump.values[name] for name in used if name in dump.values]
    known += (first.sample.real(graph.tensors[name]) for name in graph.inputs if name in first.ours)

    chosen = {dump.values[x.theirs].size for x in first.pairs.values() if x.match is Match.MAP}  # among rivals

    def is_known(values: Array) -> bool:
        return values.size in chosen or any(
            are_copies(np.sort(values, None), np.sort(x, None)) for x in known if x.size == values.size
        )

    def is_remark(name: str, entry: Entry) -> bool:
        """A log has many numbers beside the results, such as times."""
        shape = dump.values.shape(name)
        return entry.is_loose and (not entry.named or shape in ((), (1,))) and files[entry.file] > 1

    files = Counter(each.file for each in dump.entries.values())
    names = (name for name, each in dump.entries.items() if name in dump.values and not is_remark(name, each))
    return [name for name in names if name not in used and not is_known(dump.values[name])]
