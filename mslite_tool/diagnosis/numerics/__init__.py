"""Stage 2: what arithmetic each side used, and so how far rounding alone may move a result."""

from __future__ import annotations

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.numerics import probes
from mslite_tool.diagnosis.numerics.arithmetic import OWN, Arithmetic, has_int8_activations, requantisations
from mslite_tool.diagnosis.numerics.declared import declared_precision
from mslite_tool.diagnosis.numerics.description import Numerics, hidden_bounds, in_float
from mslite_tool.diagnosis.numerics.judge import NOT_FINITE, Judge, Ruling, Standing
from mslite_tool.diagnosis.numerics.noise import noisy
from mslite_tool.diagnosis.numerics.precision import FP16, FP32, PRECISIONS, Evidence, Precision
from mslite_tool.diagnosis.numerics.storage import storage_of
from mslite_tool.quantisation.floating import quantised_activations

__all__ = [
    "FP16",
    "FP32",
    "NOT_FINITE",
    "OWN",
    "PRECISIONS",
    "Arithmetic",
    "Evidence",
    "Judge",
    "Numerics",
    "Precision",
    "Ruling",
    "Standing",
    "describe",
    "hidden_bounds",
    "in_float",
    "noisy",
    "requantisations",
]


def describe(comparison: Comparison, flag: Precision | None) -> Numerics:
    """`flag` is the precision that the user has stated."""
    graph, dump = comparison.graph, comparison.dump
    storage = {name: storage_of(comparison, name) for name in comparison.pairs if comparison.is_paired(name)}
    precision, evidence = (flag, Evidence.FLAG) if flag else declared_precision(comparison, storage)
    coarse = ((name, each.grid) for name, each in storage.items() if each.grid and each.grid.bits < precision.bits)
    numerics = Numerics(
        precision,
        evidence,
        storage,
        coarse_layers={layer: grid for name, grid in coarse for layer in comparison.span(name)},
        hidden=hidden_bounds(comparison) if precision.integer_bits and quantised_activations(graph) else None,
    )
    if dump.graph and not dump.has_our_names:  # our own executor has run it
        return numerics
    if has_int8_activations(graph):
        numerics = probes.with_int8_activations(comparison, numerics)
    if numerics.is_twin and not flag and not dump.graph:
        numerics = probes.with_own_quantisation(comparison, numerics)
    if not numerics.is_twin and any(each.same_steps for each in storage.values()):
        return probes.with_requantisation(comparison, numerics)
    if precision.bits <= FP16.bits and not numerics.is_twin:
        return probes.with_narrow_sums(comparison, numerics)
    if numerics.evidence is Evidence.DEFAULT and precision is FP32 and not dump.graph:
        return probes.with_short_products(comparison, numerics)
    return numerics
