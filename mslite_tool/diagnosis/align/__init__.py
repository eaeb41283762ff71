"""Pair the reference's tensors with ours: by the user's map, then by name, then by values."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mslite_tool.backends import Dump, Kind
from mslite_tool.diagnosis.align.copies import copies_in, with_copies
from mslite_tool.diagnosis.align.healing import healed
from mslite_tool.diagnosis.align.layouts import Arrangement, arrangements, channel_axis
from mslite_tool.diagnosis.align.modules import by_modules
from mslite_tool.diagnosis.align.names import by_names, left_out, mapped
from mslite_tool.diagnosis.align.pairs import Alignment, Match, Pair, Partners
from mslite_tool.diagnosis.align.rivals import check_no_rival
from mslite_tool.diagnosis.align.sketches import Sketches
from mslite_tool.diagnosis.metrics import sketch
from mslite_tool.errors import InputError
from mslite_tool.graph import Format, Graph, is_float
from mslite_tool.quantisation.levels import declared_levels, quantised_form
from mslite_tool.runtime.trace import Tensors
from mslite_tool.runtime.work import Work
from mslite_tool.text import format_shape, some

__all__ = ["Alignment", "Match", "Pair", "align", "arrangements", "channel_axis", "left_out", "namesakes"]

# Float32 values are equal within _ROUNDING, and it takes _TELLING distinct ones to rule out chance.
_ROUNDING, _TELLING = 1e-5, 16


def align(graph: Graph, ours: Tensors, dump: Dump, overrides: Sequence[str], work: Work) -> Alignment:
    """Each of `overrides` is OURS=THEIRS, for a tensor or layer of ours, or NAME= to leave one of either side out.

    State is paired by the input that it feeds, since pairing by values would hide swapped or lost state.
    """
    state = {name: (x, Match.NAME) for name, x in dump.carried.items() if name in ours and x in dump.values}
    chosen, waived = state | mapped(graph, ours, dump, overrides), left_out(graph, overrides)
    chosen = {name: pair for name, pair in chosen.items() if name not in waived}
    if spare := waived - {theirs for theirs, _ in chosen.values()}:
        dump = dump.without(spare)
    sketches = Sketches(graph, ours.without(waived) if waived else ours, dump)
    found = by_names(sketches, chosen)
    if dump.kind is Kind.MODULE:
        found, sketches = by_modules(sketches, chosen)
    if dump.kind is not Kind.SAME_MODEL:
        sketches.copies = copies_in(sketches, found)
        found = with_copies(sketches, healed(sketches, _past_quantisers(sketches, found), work))
    if dump.kind is Kind.STORED and all(name in graph.inputs for name in found):
        found |= dict(itertools.islice(_of_another_size(sketches, found), 1))
    found = {name: found[name] for name in ours if name in found}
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
    """Pair tensors that a runtime was asked for by name."""
    sketches = Sketches(graph, ours, dump)
    return {name: sketches.pair(name, name, Match.NAME) for name in names}


def _of_another_size(sketches: Sketches, found: Partners) -> Iterator[tuple[str, tuple[str, Match]]]:
    """Pair an output with a buffer of another length, if the two hold mostly the same values."""
    values, taken = sketches.dump.values, {theirs for theirs, _ in found.values()}
    for name, theirs in itertools.product(sketches.graph.outputs, (each for each in values if each not in taken)):
        if name in sketches.ours and is_float(sketches.ours[name].dtype) and is_float(values[theirs].dtype):
            short, long = sorted((sketches.ours[name], values[theirs]), key=np.size)
            wanted, held = np.unique(sketch(short)), np.sort(long, None)
            nearest = held.take(held.searchsorted(wanted - _ROUNDING * np.abs(wanted)), mode="clip") if held.size else 0
            if wanted.size >= _TELLING and np.mean(np.abs(nearest - wanted) <= _ROUNDING * np.abs(wanted)) > 3 / 4:
                yield name, (theirs, Match.VALUES)


def _past_quantisers(sketches: Sketches, found: Partners) -> Partners:
    """Between a float model and its QDQ twin, a layer's result is what its quantiser gives.

    ONNX Runtime's quantiser drops a Relu, leaves its work to the range, and gives its name to the tensor before.
    """
    graph, dump, moved = sketches.graph, sketches.dump, Partners()
    for name, (theirs, match) in found.items():
        if match is not Match.MAP and dump.other_model:
            name, theirs = _settled(graph, sketches.ours, name), _settled(dump.other_model, dump.values, theirs)
        elif match is not Match.MAP and (later := _settled(graph, sketches.ours, name)) not in found:
            lost_relu = declared_levels(graph, name).starts_at_zero and sketches.ours[name].min(initial=0) < 0
            name = later if lost_relu and dump.values[theirs].min(initial=0) >= 0 else name
        moved.setdefault(name, (theirs, match))
    return moved


def _settled(graph: Graph, present: Tensors, name: str) -> str:
    form = name if name in graph.outputs or name in graph.inputs else quantised_form(graph, name)
    return form if form in present else name


def _laid_out(sketches: Sketches, found: Partners) -> Alignment:
    """Choose each pair's layout. Where a fault leaves the values ambiguous, use the layout of the other images."""
    may_transpose = _may_transpose(sketches, found)
    options = {name: sketches.layouts(name, theirs, may_transpose) for name, (theirs, _) in found.items()}
    votes = Counter(each[0].label for name, each in options.items() if len(each) == 1 and _is_image(sketches, name))
    shown = {each[0].label for name, each in options.items() if name not in sketches.graph.outputs and len(each) == 1}
    for name in (name for name in sketches.graph.outputs if name in found):
        options[name] = _output_layouts(sketches, name, found[name][0], options[name], shown)
    return {
        name: sketches.pair(name, *partner, sorted(options[name], key=lambda each: -votes[each.label]))
        for name, partner in found.items()
    }


def _output_layouts(
    sketches: Sketches, name: str, theirs: str, best: list[Arrangement], shown: set[str]
) -> list[Arrangement]:
    """Those of `best` for which there is evidence other than that they fit well: an output that is transposed is wrong.

    Evidence is a change of format, the shape, or the layout that inner tensors have `shown`.
    """
    graph, dump, shape = sketches.graph, sketches.dump, sketches.ours.shape(name)
    fitting, stored = sketches.arrangements(name, theirs), dump.values.shape(theirs)
    plain = [each for each in fitting if each.is_plain]
    other = dump.other_model.format if dump.other_model else Format.ONNX if dump.kind is Kind.MODULE else None
    if other and (other is Format.ONNX) == (graph.format is Format.ONNX):  # only ONNX, as PyTorch, has channels first
        return plain

    def is_borne_out(each: Arrangement) -> bool:
        if each.block and math.prod(shape[:-1]) == 1 and not math.prod(stored) % shape[-1]:
            # One row and its padding look like the results of several runs.
            return len(np.unique(dump.values[theirs].ravel()[shape[-1] :])) == 1 or (1, *stored[-1:]) == stored
        if each.block:
            return each.label in shown or math.prod(stored) != math.prod(shape) or len(stored) > len(shape)
        moves_channels = len(shape) < 4 or (each.label == "channels last") == (graph.format is Format.ONNX)
        is_told = not plain and (len(stored) != len(shape) or stored == each.stored_shape(shape))
        return each.is_plain or ((other or each.label in shown) and moves_channels) or is_told

    return list(filter(is_borne_out, best)) or list(filter(is_borne_out, fitting))


def _is_image(sketches: Sketches, name: str) -> bool:
    return sum(extent > 1 for extent in sketches.ours.shape(name)) > 2


def _may_transpose(sketches: Sketches, found: Partners) -> bool:
    """False if every image whose shape shows its layout has our layout. A transposed tensor is then a fault."""
    # Exporters to ONNX keep PyTorch's layout.
    if sketches.dump.kind is Kind.MODULE and sketches.graph.format is Format.ONNX:
        return False
    inner = ((name, theirs) for name, (theirs, _) in found.items() if name not in sketches.graph.outputs)
    options = [sketches.arrangements(*pair) for pair in inner if _is_image(sketches, pair[0])]
    certain = [each[0] for each in options if len(each) == 1]
    return not certain or not all(each.is_plain for each in certain)
