"""What arithmetic each side used, and so how far rounding alone may move a result."""

from __future__ import annotations

from collections.abc import Iterable

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.rounding import reruns
from mslite_tool.diagnosis.rounding.arithmetic import OWN, Arithmetic, has_int8_activations, requantisations
from mslite_tool.diagnosis.rounding.declared import declared_precision, is_quantised
from mslite_tool.diagnosis.rounding.description import Numerics, in_float, on_reals, unrounded
from mslite_tool.diagnosis.rounding.judge import NOT_FINITE, Assessment, Grade, Judge
from mslite_tool.diagnosis.rounding.noise import noisy
from mslite_tool.diagnosis.rounding.precision import FP16, FP32, PRECISIONS, Precision, Source
from mslite_tool.diagnosis.rounding.storage import storage_of
from mslite_tool.graph import Graph
from mslite_tool.quantisation.floating import quantised_activations

__all__ = [
    "FP16",
    "FP32",
    "NOT_FINITE",
    "OWN",
    "PRECISIONS",
    "Arithmetic",
    "Assessment",
    "Grade",
    "Judge",
    "Numerics",
    "Precision",
    "Source",
    "describe",
    "in_float",
    "noisy",
    "on_reals",
    "requantisations",
    "unrounded",
]


def describe(comparison: Comparison, flag: Precision | None, others: Iterable[Comparison] = ()) -> Numerics:
    """Infer both sides' arithmetic.

    `flag` is the precision that the user stated, and `others` are more samples, which are read only if needed.
    """
    graph, dump = comparison.graph, comparison.dump
    graphs = filter(None, (graph, dump.other_model))
    storage = {name: storage_of(comparison, name) for name in comparison.pairs if comparison.is_paired(name)}
    precision, source = (flag, Source.FLAG) if flag else declared_precision(comparison, storage)
    coarse = ((name, each.grid) for name, each in storage.items() if each.grid and each.grid.bits < precision.bits)
    numerics = Numerics(
        precision,
        source,
        storage,
        coarse_layers={layer: grid for name, grid in coarse for layer in comparison.span(name)},
        hidden=comparison.constants.hidden if precision.integer_bits and quantised_activations(graph) else None,
        has_float_source=bool(
            precision.integer_bits and dump.outputs and not flag and not is_quantised(dump.other_model)
        ),
        has_narrow_activations=dump.kind is not Kind.SAME_MODEL and any(map(_has_narrow_activations, graphs)),
    )
    if dump.other_model:  # our own executor has run it
        return numerics
    if has_int8_activations(graph):
        numerics = reruns.with_int8_activations(comparison, numerics)
    if numerics.is_twin and not flag and not dump.kind.is_model:
        numerics = reruns.with_own_quantisation(comparison, numerics)
    if not numerics.is_twin and any(each.same_steps for each in storage.values()):
        return reruns.with_requantisation(comparison, numerics)
    if precision.bits <= FP16.bits and not numerics.is_twin:
        return reruns.with_narrow_sums(comparison, numerics)
    if numerics.source is Source.DEFAULT and precision is FP32 and not dump.kind.is_model:
        return reruns.with_short_products(comparison, numerics, others)
    return numerics


def _has_narrow_activations(graph: Graph) -> bool:
    types = (graph.tensors[name].dtype for name in graph.layer_outputs if not graph.is_constant(name))
    return any(each is not None and each.kind == "V" and "int" in each.name for each in types)
