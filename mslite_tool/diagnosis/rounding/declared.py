"""The precision that the models' types show or, failing that, the spacing of the reference's values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.rounding.precision import BF16, FP16, FP32, PRECISIONS, Precision, Source
from mslite_tool.diagnosis.rounding.storage import Storage
from mslite_tool.graph import Graph, Node
from mslite_tool.ops import Trait, has
from mslite_tool.quantisation.floating import quantised_activations

_TABLE_SAMPLE = 4096  # This many weights are enough to reveal a lookup table of 256 values.


def declared_precision(comparison: Comparison, storage: Mapping[str, Storage]) -> tuple[Precision, Source]:
    graph, dump = comparison.graph, comparison.dump
    graphs = [graph, dump.other_model] if dump.other_model else [graph]
    found = _float_type(graphs, weights=dump.kind is not Kind.SAME_MODEL)
    source = Source.DEFAULT if found is FP32 else Source.TYPES
    if dump.precision and PRECISIONS[dump.precision].bits < found.bits:
        found, source = PRECISIONS[dump.precision], Source.RUNTIME
    votes = Counter(each.grid for each in storage.values() if each.grid)
    common = max(votes, key=votes.__getitem__, default=FP32)
    if found is FP32 and common is not FP32:
        found, source = common, Source.VALUES

    stepped = [each for each in storage.values() if each.levels.step]
    alike = bool(stepped) and all(each.same_steps for each in stepped)
    # Each runtime quantises the inputs of a hybrid layer in its own way.
    is_same_model = dump.kind is Kind.SAME_MODEL or (
        not dump.kind.is_model and _holds_our_integers(comparison, storage)
    )
    same = is_same_model and not any(n.op == "tflite_dynamic_quantize" for x in graph.layers for n in x.nodes)
    widths = [bits for each in graphs if (bits := _integer_bits(each))] + _table_bits(comparison)
    if alike and widths:
        return replace(found, name=f"int{max(widths[0], 8)}", integer_bits=None), Source.TYPES
    if same or not widths:
        return found, source
    if is_same_model:
        return replace(found, name="int8", integer_bits=8, same_weights=True), Source.TYPES
    rounds_as_it_runs = _scales_at_run_time(graph) - {"dequantize"}
    is_described = len(widths) == 1 and _integer_bits(graph) and not common.integer_bits and not rounds_as_it_runs
    found = replace(found, weight_bits=min((bits for each in graphs for bits in _widths(each)), default=8))
    return replace(
        found, name=f"int{min(widths)}", integer_bits=min(widths), unknown_grids=not is_described
    ), Source.TYPES


def is_quantised(graph: Graph | None) -> bool:
    return graph is not None and _integer_bits(graph) is not None


def _holds_our_integers(comparison: Comparison, names: Iterable[str]) -> bool:
    """Whether the reference has the integers of a dynamic quantiser or of its product, which a float model lacks."""
    graph, pairs = comparison.graph, comparison.pairs

    def makes_integers(node: Node) -> bool:
        """A float model may have products of plain integers too, such as masks."""
        has_scales = any(graph.tensors[name].quant for name in node.inputs if name)
        return has(node, Trait.RUN_TIME_SCALES) or (has(node, Trait.MULTIPLIES) and has_scales)

    def is_ours(name: str) -> bool:
        nodes = graph.producers[name].nodes if name in graph.producers and not graph.tensors[name].quant else ()
        if pairs[name].match.is_guess or not any(map(makes_integers, nodes)):
            return False
        return (
            comparison.ours[name].dtype.kind in "iu" and comparison.dump.values[pairs[name].theirs].dtype.kind in "iu"
        )

    return any(map(is_ours, names))


def _float_type(graphs: list[Graph], weights: bool) -> Precision:
    types = {
        tensor.dtype.name
        for graph in graphs
        for tensor in graph.tensors.values()
        if tensor.dtype is not None and (weights or not graph.is_constant(tensor.name))
    }
    rounds = any(node.op == "round_to_half" for layer in graphs[0].layers for node in layer.nodes)
    return BF16 if "bfloat16" in types else FP16 if "float16" in types or rounds else FP32


def _scales_at_run_time(graph: Graph) -> set[str]:
    """The graph's ops that compute their scales at run time."""
    return {node.op for layer in graph.walk() for node in layer.nodes if has(node, Trait.RUN_TIME_SCALES)}


def _integer_bits(graph: Graph) -> int | None:
    """The model's nominal width: 16 if its activations are int16, otherwise that of its narrowest quantised tensor."""
    if not (widths := _widths(graph)):
        return 8 if _scales_at_run_time(graph) else None
    if (activations := quantised_activations(graph)) and all(graph.tensors[n].dtype == np.int16 for n in activations):
        return 16
    return min(*widths, 16)


def _widths(graph: Graph) -> list[int]:
    """The bits of each quantised tensor."""
    tensors = graph.tensors.values()
    return [each.quant.bits or 8 * each.dtype.itemsize for each in tensors if each.quant and each.dtype is not None]


def _table_bits(comparison: Comparison) -> list[int]:
    """The index width of the lookup table, if either model's largest float weights were decoded from one."""
    partners = comparison.constants.partners if comparison.dump.other_model else {}
    own = max(partners, key=lambda each: each.rounded.size, default=None)
    if own is None or own.stored.quant or not (partner := partners[own]) or partner.is_rounded:
        return []
    stride = max(own.rounded.size // _TABLE_SAMPLE, 1) | 1
    few, many = sorted(np.unique(each.flat[::stride]).size for each in (own.rounded, partner.original))
    return [max((few - 1).bit_length(), 2)] if 2 < few <= 256 < many / 4 and partner.is_related(own.rounded) else []
