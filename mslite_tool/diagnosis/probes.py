"""Inputs of other shapes and values than the user's, on which an export may have frozen or lost something."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.causes import Peers
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.comparisons import Comparisons
from mslite_tool.diagnosis.evidence import Examination, Probing
from mslite_tool.diagnosis.examining import examine
from mslite_tool.diagnosis.experiments.variations import (
    ENLARGED,
    other_indices,
    other_integers,
    other_shapes,
    other_text_inputs,
    other_values,
    probe_of,
    real_inputs,
)
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.diagnosis.outputs import Results, measure_results
from mslite_tool.diagnosis.rounding import FP32, Numerics
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.errors import Error, LimitError, ModelError, UnsupportedError
from mslite_tool.graph import Array, Graph, is_float
from mslite_tool.ops import Trait, downstream_of, has
from mslite_tool.runtime.survey import survey
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.text import format_shape

_PLAINLY = 4  # A probe is examined only if its error is over this many times that of the user's worst sample.
_LEAST_ERROR = 1e-3  # Unusual inputs amplify float32 rounding, but not to this error.


def probe(comparisons: Comparisons, results: Results, numerics: Numerics, settings: Settings) -> Probing:
    """Try generated inputs, and stop at the first that fails."""
    first, random = comparisons.first, np.random.default_rng(settings.seed)
    graph, sample, found = first.graph, first.sample, Probing()
    shapes = list(other_shapes(graph, sample))
    has_range = numerics.precision.bits >= FP32.bits
    values = list(other_values(graph, sample, has_range, random)) if _is_float(graph, numerics) else []
    values += other_text_inputs(graph, sample)
    values += other_integers(sizes := survey(graph, sample.values), sample, random)
    values += other_indices(sizes, sample, comparisons.reference.is_device, random)
    peers = Peers(comparisons, results.errors, {})
    limit = max(_PLAINLY * max(results.errors), _LEAST_ERROR)
    for done, each in enumerate((*shapes, *values)):
        first.work.report("trying other inputs", done, len(shapes) + len(values))
        error = _error_on(comparisons, each)
        if isinstance(error, str):
            return replace(found, failed=each, failure=f"the reference runs and the model does not: {error}")
        if error is None:
            found = replace(found, refused=found.refused + 1)
            continue
        if error > limit and (done < len(shapes) or _is_beyond_rounding(comparisons, each, numerics, random)):
            examination = examine(_compared(comparisons, each), comparisons.reference, settings, peers)
            if not has_range and each.name.startswith(ENLARGED) and not _blames_activation(examination):
                continue
            if examination.explanation.culprits:
                return replace(found, failed=each, examination=examination)
            if misfit := next(_misfits(first, examination.comparison), None):
                return replace(found, failed=each, failure=misfit)
        is_shape = done < len(shapes)
        found = replace(found, shapes=found.shapes + is_shape, values=found.values + (not is_shape))
    return found


def _blames_activation(examination: Examination) -> bool:
    """Large values may overflow anywhere in a low precision, so only another activation, or another cap, is a fault."""

    def activations(graph: Graph) -> list[tuple[str, Mapping[str, object]]]:
        return [(x.op, x.attrs) for layer in graph.layers for x in layer.nodes if has(x, Trait.ACTIVATION)]

    graph, edits = examination.comparison.graph, (each.edit for each in examination.explanation.hints)
    return any(activations(each.applied(graph)) != activations(graph) for each in edits if each and each.rule)


def _error_on(comparisons: Comparisons, sample: Sample) -> float | str | None:
    """The outputs' error on a probe.

    It is an error message if only our model fails, and None if the probe is unusable.
    """
    first, crash = comparisons.first, ""
    try:
        ours = comparisons.our_outputs(sample)
    except (LimitError, UnsupportedError):  # those are our executor's limits, and not the model's
        return None
    except ModelError as error:
        if first.dump.kind is Kind.SAME_MODEL or comparisons.reference.is_device:  # it would get the same file
            return None
        ours, crash = first.ours, str(error).removeprefix(f"{first.graph.path}: ")
    try:
        dump = comparisons.their_outputs(sample, ours)
    except Error:
        return None
    has_masks = any(np.isneginf(first.target(name)).any() for name in first.graph.outputs if first.is_paired(name))
    judged = ours if comparisons.reference.runs_our_file else dump.values  # the file says what is right for a runtime
    reals = (np.maximum(each, 0) if has_masks else each for each in judged.values() if is_float(each.dtype))
    if not all(np.isfinite(each).all() for each in reals):
        return None
    return crash or measure_results(iter([replace(first, sample=sample, ours=ours, dump=dump)])).errors[0]


def _is_beyond_rounding(
    comparisons: Comparisons, probe: Sample, numerics: Numerics, random: np.random.Generator
) -> bool:
    """Whether an output's error is noticeable, and larger than what rounding the inputs alone would cause.

    Large values can make a model chaotic. On zeros, a normalisation divides the biases' rounding by almost nothing,
    so all-zero inputs are nudged by the rounding of the user's own values.
    """
    first, nudged = comparisons.first, dict[str, Array]()
    graph, unit = first.graph, numerics.precision.unit
    for name, x in real_inputs(graph, probe).items():
        size = x if x.any() else _PLAINLY * (np.nanmax(np.abs(first.meant(name)), initial=0) or 1)
        nudged[name] = x + size * random.uniform(-unit, unit, x.shape)
    if numerics.is_twin or not nudged:
        return True
    found, moved = comparisons.on(probe), comparisons.our_outputs(probe_of(graph, probe, "", nudged))

    def is_off(name: str) -> bool:
        ours = found.plain(name)
        if not (found.is_paired(name) and is_float(ours.dtype) and moved.shape(name) == ours.shape):
            return not found.is_paired(name) or bool((ours != found.target(name)).any())
        gap, wobble = measure(ours, found.target(name)), measure(ours, graph.tensors[name].real(moved[name]))
        usual = measure(first.plain(name), first.plain(name)).peak
        return gap.non_finite_mismatches > 0 or gap.max_abs > max(_PLAINLY * wobble.max_abs, _LEAST_ERROR * usual)

    return any(is_off(name) for name in graph.outputs if name in first.present and name in found.ours)


def _compared(comparisons: Comparisons, probe: Sample) -> Comparison:
    """The comparison on a probe.

    It keeps the first sample's inner pairs, since odd values pair badly. The outputs are paired anew, since other
    extents may reveal another layout.
    """
    first, found = comparisons.first, comparisons.aligned_on(probe)
    outputs, as_before = first.graph.outputs, replace(found, pairs=first.pairs, constants=first.constants)
    inner = {name: pair for name, pair in first.pairs.items() if name not in outputs and as_before.is_paired(name)}
    pairs = inner | {name: pair for name, pair in found.pairs.items() if name in outputs}
    return replace(as_before, pairs={name: pairs[name] for name in found.ours if name in pairs})


def _misfits(first: Comparison, probed: Comparison) -> Iterator[str]:
    """A message for each output whose shapes no longer agree, unless its shape depends on the values."""
    graph, theirs = first.graph, probed.dump.values
    filtered = downstream_of(graph, Trait.SELECTS | Trait.FILTERS)
    for name in (name for name in graph.outputs if first.is_paired(name) and not probed.is_paired(name)):
        if name not in filtered and (partner := first.pairs[name].theirs) in theirs:
            ours, right = (format_shape(each) for each in (probed.ours.shape(name), theirs.shape(partner)))
            yield f"output {name!r} is {ours}, and the reference's {right}"


def _is_float(graph: Graph, numerics: Numerics) -> bool:
    """Whether neither side is quantised. A quantised model is calibrated for real data only."""
    return not numerics.is_twin and not graph.has_quantised_tensors
