"""What makes a model slower or larger than it need be, on whichever runtime it runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mslite_tool.graph import Array, Layer, is_float
from mslite_tool.ops import OPS, Trait, has, multiplies
from mslite_tool.runtime.survey import Survey
from mslite_tool.text import format_bytes, plural, some

REAL_SHARE = 0.1  # twice what --max-regression allows by default, so that a gain would show
# A vector product that meets one takes about 150 cycles on an Intel core, in place of a half. With 8 lanes, this
# share of a layer's weights makes it a quarter slower.
_SUBNORMAL_SHARE = 1e-4
_SCANNED_AT_ONCE = 1 << 18  # values, so that the temporaries stay in the cache
_FRACTION_BITS = {"float32": 23, "float64": 52, "bfloat16": 7}
NAMED = 3


@dataclass(frozen=True)
class Gain:
    """Of a change to the file, as it was measured."""

    runtime: str
    ms_before: float
    ms_after: float
    bytes_before: int
    bytes_after: int
    error: float | None  # of the outputs, relative L2; None if their shapes change
    is_kept: bool  # in the file that --output writes


@dataclass(frozen=True)
class Waste:
    kind: str
    text: str
    layers: tuple[str, ...]  # the worst first
    gain: Gain | None = None


@dataclass(frozen=True)
class Share:
    """The share of a layer, or of something that a runtime adds."""

    name: str
    share: float
    is_layout: bool
    is_conversion: bool


def waste_in_file(survey: Survey) -> tuple[Waste, ...]:
    """Without times, a layer's share is that of the bytes that all layers read and write."""
    graph = survey.graph
    moved = {layer: survey.cost(layer).bytes for layer in graph.walk() if graph.varies(layer)}
    total = sum(moved.values()) or 1
    # Around float layers, pairs only mark what a runtime should fuse into integer ones.
    converts = _computes_in_integers(survey)
    costs = [
        Share(layer.name, size / total, moves_only(layer), converts and converts_only(layer))
        for layer, size in moved.items()
    ]
    return tuple(find_waste(survey, costs, "the bytes moved"))


def find_waste(survey: Survey, costs: Sequence[Share], whole: str) -> Iterator[Waste]:
    """`whole` names what the `costs` are shares of."""
    yield from _subnormal_weights(survey)
    yield from _left_in_float(survey)
    for kind, what, chosen in (
        ("layout", "Transposes and layout copies", [each for each in costs if each.is_layout]),
        ("conversions", "Quantising and dequantising", [each for each in costs if each.is_conversion]),
    ):
        if (share := sum(each.share for each in chosen)) >= REAL_SHARE:
            names = tuple(each.name for each in sorted(chosen, key=lambda each: -each.share) if each.share)
            yield Waste(kind, f"{what} take {share:.0%} of {whole}: {some(names, NAMED)}.", names)


def moves_only(layer: Layer) -> bool:
    return bool(layer.nodes) and all(node.op == "transpose" for node in layer.nodes)


def converts_only(layer: Layer) -> bool:
    computing = [node for node in layer.nodes if has(node, Trait.CONVERTS) or not OPS[node.op].raw]
    return bool(computing) and all(has(node, Trait.CONVERTS) for node in computing)


def _weighted(survey: Survey) -> dict[Layer, list[str]]:
    """The layers that multiply by weights, and the matrices or kernels among their constant inputs."""
    graph, known = survey.graph, survey.operands
    found = {
        layer: [name for name in layer.reads if graph.is_constant(name) and name in known and known[name].ndim > 1]
        for layer in graph.walk()
        if graph.varies(layer) and survey.cost(layer).macs
    }
    return {layer: names for layer, names in found.items() if names}


def subnormal_weights(survey: Survey) -> dict[Layer, float]:
    """Their share of each layer's weights, where that is enough to slow it."""
    shares: dict[Layer, float] = {}
    for layer, names in _weighted(survey).items():
        makers = survey.graph.producers  # reading dequantised weights would widen them
        stored = (name for name in names if name not in makers or not converts_only(makers[name]))
        weights = [data for name in stored if (data := survey.operands[name].data) is not None]
        share = sum(map(_count_subnormal, weights)) / (sum(data.size for data in weights) or 1)
        if share >= _SUBNORMAL_SHARE:
            shares[layer] = share
    return shares


def _subnormal_weights(survey: Survey) -> Iterator[Waste]:
    shares = {layer.name: share for layer, share in subnormal_weights(survey).items()}
    if worst := sorted(shares, key=lambda name: -shares[name]):
        text = (
            f"Subnormal (denormal) weights in {plural(len(worst), 'layer')}: {some(worst, NAMED)}; they are "
            f"{100 * shares[worst[0]]:.3g}% of the weights of {worst[0]!r}. Many processors multiply such numbers "
            "tens of times more slowly. Set them to zero, or have the runtime flush them."
        )
        yield Waste("subnormal-weights", text, tuple(worst))


def _count_subnormal(data: Array) -> int:
    """By their bits, as arithmetic on them would be slow too. A subnormal float16 is a normal float32."""
    if data.dtype.name not in _FRACTION_BITS:
        return 0
    bits = data.ravel("K").view(f"u{data.itemsize}")
    least_normal = 2 << _FRACTION_BITS[data.dtype.name]  # with the sign shifted out
    parts = (bits[start : start + _SCANNED_AT_ONCE] << 1 for start in range(0, bits.size, _SCANNED_AT_ONCE))
    return sum(int(np.count_nonzero(part - 1 < least_normal - 1)) for part in parts)  # zero wraps around


def _left_in_float(survey: Survey) -> Iterator[Waste]:
    graph, weighted = survey.graph, _weighted(survey)
    integers = {name for name, tensor in graph.tensors.items() if tensor.quant or tensor.dtype in (np.int8, np.uint8)}
    for layer in graph.layers:
        if not graph.varies(layer) and not integers.isdisjoint(layer.reads):
            integers.update(layer.outputs)
    wide = [layer for layer, names in weighted.items() if integers.isdisjoint(names)]
    if len(wide) == len(weighted):
        return
    left = {*wide, *(_between_conversions(survey) if _computes_in_integers(survey) else ())}
    if not left:
        return
    macs = {layer: survey.cost(layer).macs for layer in graph.walk()}
    names = tuple(layer.name for layer in sorted(filter(left.__contains__, macs), key=lambda layer: -macs[layer]))
    size = sum(survey.operands[name].nbytes for name in {name for layer in wide for name in weighted[layer]})
    share = sum(macs[layer] for layer in left) / sum(macs.values())
    load = f", with {100 * share:.3g}% of the MACs and {format_bytes(size)} of weights" if wide else ""
    text = f"The model is quantised, but has {plural(len(names), 'layer')} left in float{load}: {some(names, NAMED)}."
    yield Waste("left-in-float", text, names)


def _computes_in_integers(survey: Survey) -> bool:
    """Whether some product reads quantised activations as they are."""
    graph = survey.graph
    products = (layer for layer in graph.layers if multiplies(layer))
    return any(graph.tensors[name].quant and not graph.is_constant(name) for x in products for name in x.inputs)


def _between_conversions(survey: Survey) -> set[Layer]:
    """The layers on a path of floats that starts at a dequantisation and ends at a quantisation."""
    graph = survey.graph
    floats = {name for name, known in survey.operands.items() if is_float(known.dtype) and not graph.is_constant(name)}

    def reached(steps: Iterable[tuple[Layer, Sequence[str], Sequence[str]]]) -> set[Layer]:
        found, names = set[Layer](), set[str]()
        for layer, behind, ahead in steps:
            if not (is_conversion := converts_only(layer)) and not names.isdisjoint(behind):
                found.add(layer)
            if is_conversion or layer in found:
                names.update(floats.intersection(ahead))
        return found

    after = reached((layer, layer.reads, layer.outputs) for layer in graph.layers)
    return after & reached((layer, layer.outputs, layer.reads) for layer in reversed(graph.layers))
