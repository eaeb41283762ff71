"""Post-processed or swapped outputs, and remarks on the outputs that apply whether or not a layer is at fault."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from mslite_tool.diagnosis.align import arrangements
from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import Hint, HintKind, Hypothesis
from mslite_tool.diagnosis.causes.non_finite import birth
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.layers import LayerChecks, TensorCheck, Verdict
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.graph import Array, is_float
from mslite_tool.ops import OPS
from mslite_tool.quantisation.probabilities import last_computation

# Outputs are swapped if another pairing has this many times less error, and a relative error under 1 / _NEARER.
_NEARER = 10
_FUNCTIONS: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "softmax": ("a softmax", OPS["softmax"].reference),
    "sigmoid": ("a sigmoid", OPS["sigmoid"].reference),
    "log_softmax": ("a log softmax", OPS["log_softmax"].reference),
    "l2_normalize": ("an L2 normalisation", OPS["l2_normalize"].reference),
    "exp": ("an exponential", np.exp),
    "log": ("a logarithm", np.log),
    "sort": ("sorting, the largest first,", lambda x: np.flip(np.sort(x), -1)),
}


def in_outputs(experiment: Experiment) -> Iterator[Hypothesis]:
    graph, name = experiment.comparison.graph, experiment.tensor
    if (
        name not in graph.outputs
        or experiment.is_misshapen
        or not experiment.result.ndim
        or not is_float(experiment.result.dtype)
    ):
        return
    last = last_computation(graph, name)
    for op, (text, function) in _FUNCTIONS.items():
        again = "again " if last and last.op == op else ""
        yield Hypothesis.of(
            HintKind.OUTPUT_FUNCTION,
            f"our output {name!r} with {text} applied {again}after the model",
            Edit(after=function),
        )
    tensor, dtype = graph.tensors[name], experiment.comparison.ours[name].dtype
    if tensor.quant and dtype.itemsize == 1:
        wrapped = Edit(after=lambda x: tensor.real((tensor.stored(x, dtype).view(np.uint8) ^ 128).view(dtype)))
        yield Hypothesis.of(
            HintKind.OUTPUT_TYPE, f"our output {name!r} with signed and unsigned bytes confused", wrapped
        )


def misplaced(layers: LayerChecks) -> Hint | None:
    """A hint that the outputs are swapped, if the wrong ones each match another output of the reference far better."""
    comparison, moves = layers.comparison, {}
    failed = [
        each.name for each in layers.checks if each.verdict is Verdict.FAIL and each.name in comparison.graph.outputs
    ]
    for name in failed if len(failed) > 1 else ():
        errors = {other: _error_against(comparison, comparison.plain(name), other) for other in failed}
        best = min(errors, key=errors.__getitem__)
        if best != name and errors[best] < min(errors[name], 1) / _NEARER:
            moves[name] = comparison.pairs[best].theirs
    if len(set(moves.values())) < 2:
        return None
    own, other = (
        {name: alias for alias, name in graph.output_aliases.items()} if graph else {}
        for graph in (comparison.graph, comparison.dump.graph)
    )
    listed = ", ".join(f"our {own.get(x, x)!r} is its {other.get(y, y)!r}" for x, y in moves.items())
    return Hint(HintKind.OUTPUT_ORDER, f"The reference has the outputs in another order: {listed}.", next(iter(moves)))


def _error_against(comparison: Comparison, value: Array, other: str) -> float:
    """The error of `value` against the reference's partner of our output `other`, whose shape may differ."""
    theirs = (
        comparison.target(other)
        if comparison.is_paired(other)
        else comparison.dump.real(comparison.pairs[other].theirs)
    )
    fitting = (each.apply(theirs, value.shape) for each in arrangements(value.shape, theirs.shape))
    return min((measure(value, each).relative_l2 for each in fitting), default=math.inf)


def remarks(layers: LayerChecks, births: Mapping[str, object]) -> Iterator[Hint]:
    """Hints on collapsed, all-zero and non-finite outputs. `births` has the NaN sources that are already reported."""
    comparison = layers.comparison
    yield from (Hint(HintKind.COLLAPSED_RANGE, text, name) for name, text in layers.collapsed.items())
    for check in layers.checks:
        if check.name in comparison.graph.outputs and (metrics := check.accumulated):
            if math.prod(check.shape) > 1 and not (
                metrics.peak or metrics.reference_peak or metrics.nan or metrics.inf
            ):
                text = f"Output {check.name!r} is all zeros on both sides, which proves little: try another input."
                yield Hint(HintKind.ALL_ZERO, text)
            if metrics.nan + metrics.inf and not _is_own(check):
                born = birth(comparison.graph, comparison.ours, check.name)
                if born and born.tensor not in births:
                    where = "on our side" if metrics.non_finite_mismatches else "on both sides"
                    yield Hint(
                        HintKind.NON_FINITE, f"Output {check.name!r} is not finite {where}. {born.hints[0].text}"
                    )


def _is_own(check: TensorCheck) -> bool:
    return bool(check.local and check.local.non_finite_mismatches)
