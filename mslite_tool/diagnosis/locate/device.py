"""A device shows a few tensors a run. Find the layers at fault there, and prove it on a model of just those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mslite_tool.backends import Backend, Crash
from mslite_tool.diagnosis.align import Match, Pair, namesakes
from mslite_tool.diagnosis.causes import Hint, HintKind
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.cuts import best_cuts
from mslite_tool.diagnosis.layers import Culprit, TensorCheck
from mslite_tool.diagnosis.locate.search import Sighting, checks_of, close_in, most_suspect
from mslite_tool.diagnosis.rounding import Ruling, Standing
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Layer
from mslite_tool.graph.spans import layers_behind
from mslite_tool.text import some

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
            is_settled = found.is_steady and not suspect.stands(Standing.WRONG)
            return Located(found.comparison if is_settled else outputs)
        if found and (proof := _proved(found, device, settings)):
            return proof
    except (Crash, UnsupportedError) as error:
        return Located(outputs, warning=f"The search for the layer needs cut copies of the model, but {error}")
    return Located(outputs, warning="The fault does not show in every run, so the search for its layer was given up.")


def _proved(found: Sighting, device: Backend, settings: Settings) -> Located | None:
    comparison, name = found.comparison, found.check.name
    for layers in _widening(comparison, found.layers, name):
        comparison.work.report(f"trying {len(layers):,} layers alone", 0, 0)
        alone = _run(comparison.part(layers, name), device)
        if any(each.stands(Standing.WRONG, Standing.DOUBTFUL) for each in checks_of(alone, settings)):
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
    name, has_worked = None, False
    try:
        ends = [x for x in suspects if x.outputs and whole.is_telling(x.outputs[0])]
        for layer in dict.fromkeys((*ends[:1], *ends[-1:])):  # which tells a broken script from a broken layer
            has_worked = has_worked or not _crashes(whole.part([layer], layer.outputs[0]), device)
        while has_worked and (cuts := best_cuts(suspects, 1, whole.is_telling)):
            whole.work.report(f"closing in among {len(suspects):,} layers", 0, 0)
            behind = layers_behind(graph, cuts, lambda name: False)
            if fails := _crashes(whole.part(behind, cuts[0]), device):
                name = cuts[0]
            suspects = tuple(layer for layer in suspects if (layer in behind) == fails)
        name = name if name in suspects[-1].outputs else suspects[-1].outputs[0]
        for layers in _widening(whole, suspects, name) if has_worked else ():
            if _crashes(alone := whole.part(layers, name), device) and _crashes(alone, device):  # not by chance
                ruling = Ruling(Standing.WRONG, str(crash))
                pair, shape = Pair(name, Match.NAME, None), whole.ours.shape(name)
                check = TensorCheck(name, graph.producers[name], shape, pair, layers, ruling)
                return Located(whole, Culprit.within(layers, check, is_twin=False), alone)
    except UnsupportedError:
        pass
    raise crash


def _widening(comparison: Comparison, suspects: tuple[Layer, ...], name: str) -> Iterator[tuple[Layer, ...]]:
    """The suspects alone, then with ever more of the layers that lead to them."""
    graph, taken, last = comparison.graph, set(suspects), suspects
    everything = layers_behind(graph, [name], lambda name: False)
    yield suspects
    for depth in range(1, max(_DEPTHS) + 1):
        taken |= {graph.producers[each] for layer in taken for each in layer.reads if each in graph.producers}
        layers = tuple(layer for layer in everything if layer in taken)
        if depth in _DEPTHS and len(last) < len(layers) < len(everything):
            yield (last := layers)
    if len(last) < len(everything):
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
