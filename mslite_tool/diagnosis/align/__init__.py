"""Stage 1: which of the reference's tensors is which of ours. By the user's map, by name, then by values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from mslite_tool.backends import Dump
from mslite_tool.diagnosis.align.copies import copies_in, with_copies
from mslite_tool.diagnosis.align.healing import healed
from mslite_tool.diagnosis.align.layouts import arrangements, channel_axis
from mslite_tool.diagnosis.align.modules import by_modules
from mslite_tool.diagnosis.align.names import by_names
from mslite_tool.diagnosis.align.pairs import Alignment, Match, Pair, Partners
from mslite_tool.diagnosis.align.rivals import check_no_rival
from mslite_tool.diagnosis.align.sketches import Sketches
from mslite_tool.errors import InputError
from mslite_tool.graph import Format, Graph
from mslite_tool.quantisation.levels import declared_levels, quantised_form
from mslite_tool.runtime.trace import Tensors
from mslite_tool.runtime.work import Work
from mslite_tool.text import format_shape, some

__all__ = ["Alignment", "Match", "Pair", "align", "arrangements", "channel_axis", "namesakes"]


def align(graph: Graph, ours: Tensors, dump: Dump, overrides: Sequence[str], work: Work) -> Alignment:
    """Each of `overrides` is OURS=THEIRS, for a tensor or layer of ours, or OURS= for no partner."""
    sketches = Sketches(graph, ours, dump)
    found = by_names(sketches, overrides)
    if dump.outputs:
        found, sketches = by_modules(sketches, {name: each for name, each in found.items() if each[1] is Match.MAP})
    if not dump.has_our_names:
        sketches.copies = copies_in(sketches, found)
        found = with_copies(sketches, healed(sketches, _past_quantisers(sketches, found), work))
    found = {name: found[name] for name in ours if name in found and found[name][0]}
    check_no_rival(sketches, found)
    if all(name in graph.inputs for name in found):
        listed = (f"{name} {format_shape(dump.values.shape(name))}" for name in dump.values)
        outputs = (f"{name} {format_shape(ours.shape(name))}" for name in graph.outputs if name in ours)
        raise InputError(
            f"the reference matches no tensor of the model by name, shape or values. It has {some(listed)}, "
            f"and the model's outputs are {some(outputs)}. Pair them with --map OURS=THEIRS"
        )
    return _laid_out(sketches, found)


def namesakes(graph: Graph, ours: Tensors, dump: Dump, names: Iterable[str]) -> Alignment:
    """For tensors that a runtime was asked for by name."""
    sketches = Sketches(graph, ours, dump)
    return {name: sketches.pair(name, name, Match.NAME) for name in names}


def _past_quantisers(sketches: Sketches, found: Partners) -> Partners:
    """Between a float model and its QDQ twin, a layer's result is what its quantiser gives.

    ONNX Runtime's quantiser drops a Relu, leaves its work to the range, and gives its name to the tensor before.
    """
    graph, dump, moved = sketches.graph, sketches.dump, Partners()
    for name, (theirs, match) in found.items():
        if match is not Match.MAP and dump.graph:
            name, theirs = _settled(graph, sketches.ours, name), _settled(dump.graph, dump.values, theirs)
        elif match is not Match.MAP and (later := _settled(graph, sketches.ours, name)) not in found:
            lost_relu = declared_levels(graph, name).starts_at_zero and sketches.ours[name].min(initial=0) < 0
            name = later if lost_relu and dump.values[theirs].min(initial=0) >= 0 else name
        moved.setdefault(name, (theirs, match))
    return moved


def _settled(graph: Graph, present: Tensors, name: str) -> str:
    form = name if name in graph.outputs or name in graph.inputs else quantised_form(graph, name)
    return form if form in present else name


def _laid_out(sketches: Sketches, found: Partners) -> Alignment:
    """Where a fault has left values that tell no layout from another, a tensor has that of the other images."""
    may_transpose = _may_transpose(sketches, found)
    options = {name: sketches.layouts(name, theirs, may_transpose) for name, (theirs, _) in found.items()}
    votes = Counter(each[0].label for name, each in options.items() if len(each) == 1 and _is_image(sketches, name))
    return {
        name: sketches.pair(name, *partner, sorted(options[name], key=lambda each: -votes[each.label]))
        for name, partner in found.items()
    }


def _is_image(sketches: Sketches, name: str) -> bool:
    return sum(extent > 1 for extent in sketches.ours.shape(name)) > 2


def _may_transpose(sketches: Sketches, found: Partners) -> bool:
    """No, if all the images whose shapes tell their layout have ours: a transposed one is then a fault."""
    if sketches.dump.calls and sketches.graph.format is Format.ONNX:  # its exporters keep PyTorch's layout
        return False
    inner = ((name, theirs) for name, (theirs, _) in found.items() if name not in sketches.graph.outputs)
    options = [sketches.arrangements(*pair) for pair in inner if _is_image(sketches, pair[0])]
    certain = [each[0] for each in options if len(each) == 1]
    return not certain or not all(each.is_plain for each in certain)
