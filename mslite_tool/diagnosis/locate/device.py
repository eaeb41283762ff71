"""A device shows a few tensors a run. Find the layers at fault there, and prove it on a model of just those."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from mslite_tool.backends import Backend, Crash
from mslite_tool.diagnosis.align import Match, Pair, namesakes
from mslite_tool.diagnosis.causes import Hint, HintKind
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.cuts import best_cuts
from mslite_tool.diagnosis.layers import Culprit, TensorCheck
from mslite_tool.diagnosis.locate.search import Location, can_show, checks_of, close_in, most_suspect
from mslite_tool.diagnosis.rounding import Assessment, Grade
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Layer
from mslite_tool.graph.spans import layers_behind
from mslite_tool.text import plural, some

_DEPTHS = (1, 4)  # of the layers before the suspects that are taken along, if those alone do no wrong


@dataclass(frozen=True)
class Located:
    """What the further runs on a device have found."""

    comparison: Comparison  # with the tensors that it has shown
    culprit: Culprit | None = None
    smallest: Comparison | None = None  # of the cut model that still goes wrong there
    hint: Hint | None = None
    warning: str = ""
    is_steady: bool = True  # the runs fit together, so that other faults may be read from them too


def search_device(outputs: Comparison, checks: Sequence[TensorCheck], device: Backend, settings: Settings) -> Located:
    """`checks` are those of the outputs."""
    if (suspect := most_suspect(checks)) is None:
        return Located(outputs)
    try:
        found = close_in(outputs, suspect, device, settings)
        if found and not found.is_wrong:
            is_settled = found.is_steady and not suspect.has_grade(Grade.WRONG)
            return Located(found.comparison if is_settled else outputs)
        if found and (proof := _proved(found, device, settings)):
            return proof
    except (Crash, UnsupportedError) as error:
        return Located(outputs, warning=f"The search for the layer needs cut copies of the model, but {error}")
    return Located(outputs, warning="The fault does not show in every run, so the search for its layer was given up.")


def _proved(found: Location, device: Backend, settings: Settings) -> Located | None:
    comparison, name = found.comparison, found.check.name
    for layers in _widening(comparison, found.layers, name, device):
        comparison.work.close_in(found.layers)
        comparison.work.report(f"trying {plural(len(layers), 'layer')} alone", 0, 0)
        alone = _run(comparison.part(layers, name), device)
        if any(each.has_grade(Grade.WRONG, Grade.DOUBTFUL) for each in checks_of(alone, settings)):
            culprit, hint = found.culprit, Hint(HintKind.FUSION, found.place, name) if found.hidden else None
            if (
                len(layers) > len(found.layers) and not hint
            ):  # their inputs were seen to be right, so they keep the blame
                own, earlier = (
                    some((x.name for x in layers if (x in found.layers) is each), 3) for each in (True, False)
                )
                text = f"Cut out alone, {own} can be right on the device. The fault shows when {earlier} run first."
                hint = Hint(HintKind.PATTERN, text, name)
            is_first = set(comparison.graph.cut(culprit.span).inputs) <= set(comparison.graph.inputs)
            doubt = "It is the first layer, so check too how the script feeds the inputs and saves the outputs."
            return Located(comparison, culprit, alone, hint, doubt * is_first, found.is_steady)
    return None


def crashing_layer(whole: Comparison, device: Backend, crash: Crash) -> Located:
    """The device fails on the whole model. If it fails on any model, the error is the runner's, and is raised."""
    graph = whole.graph
    suspects = layers_behind(graph, (name for name in graph.outputs if name in graph.producers), lambda name: False)
    name, has_worked, may_show = None, False, partial(can_show, whole, device)
    try:
        ends = [x for x in suspects if x.outputs and may_show(x.outputs[0])]
        for layer in dict.fromkeys((*ends[:1], *ends[-1:])):  # which tells a broken script from a broken layer
            least = next(_widening(whole, (layer,), layer.outputs[0], device))
            has_worked = has_worked or not _crashes(whole.part(least, layer.outputs[0]), device)
        while has_worked and (cuts := best_cuts(suspects, 1, may_show)):
            whole.work.close_in(suspects)
            behind = layers_behind(graph, cuts, lambda name: False)
            if fails := _crashes(whole.part(behind, cuts[0]), device):
                name = cuts[0]
            suspects = tuple(layer for layer in suspects if (layer in behind) == fails)
        name = name if name in suspects[-1].outputs else suspects[-1].outputs[0]
        for layers in _widening(whole, suspects, name, device) if has_worked else ():
            if _crashes(alone := whole.part(layers, name), device) and _crashes(alone, device):  # not by chance
                assessment = Assessment(Grade.WRONG, str(crash))
                pair, shape = Pair(name, Match.NAME, None), whole.ours.shape(name)
                check = TensorCheck(name, graph.producers[name], shape, pair, layers, assessment)
                return Located(whole, Culprit.within(layers, check, is_twin=False), alone)
    except UnsupportedError:
        pass
    raise crash


def _widening(
    comparison: Comparison, suspects: tuple[Layer, ...], name: str, device: Backend
) -> Iterator[tuple[Layer, ...]]:
    """The suspects alone, then with ever more of the layers that lead to them."""
    graph, ours = comparison.graph, comparison.ours

    def can_feed(tensor: str) -> bool:
        return tensor not in graph.producers or tensor not in ours or device.can_cut_at(ours[tensor])

    def makers(tensors: Iterable[str]) -> set[Layer]:
        return set(layers_behind(graph, (each for each in tensors if each in graph.producers), can_feed))

    everything, last = layers_behind(graph, [name], lambda name: False), 0
    taken = {
        *suspects,
        *makers(x for layer in suspects for x in layer.reads if not (graph.is_constant(x) or can_feed(x))),
    }
    for depth in range(max(_DEPTHS) + 1):
        layers = tuple(sorted(taken if depth == 0 else taken.intersection(everything), key=graph.positions.__getitem__))
        if depth == 0 or (depth in _DEPTHS and last < len(layers) < len(everything)):
            yield layers
            last = len(layers)
        taken |= makers(each for layer in taken for each in layer.reads)
    if last < len(everything):
        yield everything


def _run(alone: Comparison, device: Backend) -> Comparison:
    graph = alone.graph
    dump = device.dump(alone.sample, graph.outputs, alone.ours, alone.work)
    return replace(alone, dump=dump, pairs=namesakes(graph, alone.ours, dump, graph.outputs))


def _crashes(alone: Comparison, device: Backend) -> bool:
    try:
        _run(alone, device)
    except Crash:
        return True
    return False
