"""Do the reference's 8-bit products saturate, as those of ONNX Runtime and OpenVINO do on x86 without VNNI?"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.causes.layer.changes import Step, chain, with_input
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.rounding import Grade
from mslite_tool.graph import Format, Kernels, Node, Tensor
from mslite_tool.graph.rewrite import Draft
from mslite_tool.ops import Operand, make_node
from mslite_tool.ops.quantized.operands import WHOLE, quant_of
from mslite_tool.ops.quantized.saturation import SATURATING, could_saturate, weight_pairs
from mslite_tool.planner.schedule import schedule
from mslite_tool.quantisation.levels import quantised_form

_CHANGE = (
    "products that saturate when added in 16 bits, as on x86 CPUs without VNNI. Quantise with reduce_range, "
    "or give ONNX Runtime the session option session.x64quantprecision=1"
)
_SLOWNESS = 20  # A saturating product in NumPy is about this many times slower than our kernels.


@dataclass(frozen=True)
class _Factors:
    """A product's input and weights as they are stored. In a QDQ model, it reads them dequantised."""

    x: Tensor
    w: Operand


def saturated_sums(experiment: Experiment) -> Iterator[Hypothesis]:
    """Hypotheses of saturation. They are skipped if rounding could explain the error, which is then harmless."""
    graph = experiment.source.graph
    if (
        graph.format is not Format.ONNX
        or experiment.numerics.is_twin
        or experiment.culprit.check.has_grade(Grade.LOOSE)
    ):
        return
    weights = {name: each for name, each in experiment.survey.operands.items() if each.quant and each.data is not None}
    weights |= schedule(graph, frozenset(), frozenset(graph.outputs)).dequantized
    layers = {node: layer for layer in experiment.culprit.span for node in layer.nodes if node.op in ("conv", "matmul")}
    factors = {node: found for node in layers if (found := _factors(experiment, node, weights.get(node.inputs[1])))}
    has_odd_channels = any(node.op == "conv" and each.w.shape[1] % 2 for node, each in factors.items())
    for kernels in SATURATING[: 1 + has_odd_channels]:
        if not (exposed := {node: each for node, each in factors.items() if _could_saturate(node, each.w, kernels)}):
            continue
        changed = tuple(dict.fromkeys(layers[node] for node in exposed))
        experiment.budget.left -= _SLOWNESS * sum(experiment.survey.cost(layer).macs for layer in changed)
        edit = Edit(frozenset(exposed), partial(_saturating, exposed, kernels))
        if len(changed) == 1:
            yield Hypothesis(((HintKind.SATURATION, f"{changed[0].label} with {_CHANGE}"),), edit, changed, _CHANGE)
        else:  # some of them may lose nothing on this input, so none is blamed
            yield Hypothesis.of(HintKind.SATURATION, f"the 8-bit layers with {_CHANGE}", edit)


def _could_saturate(node: Node, w: Operand, kernels: Kernels) -> bool:
    return bool(could_saturate(weight_pairs(node.op, w.value, kernels, **node.attrs)).any())


def _factors(experiment: Experiment, node: Node, w: Operand | None) -> _Factors | None:
    """The stored operands; None unless the saturating instruction could be used for this product."""
    known, whole = experiment.survey.operands, experiment.comparison.graph
    given = known.get(node.inputs[0])
    if w is None or w.dtype != np.int8 or given is None or given.data is not None:
        return None
    x = whole.tensors[quantised_form(whole, node.inputs[0])]
    if x.dtype not in (np.int8, np.uint8) or not x.quant or x.quant.axis is not None:
        return None
    if node.op == "conv":
        is_plain, channel_axis = given.shape[-1 if node.attrs["channels_last"] else 1] == w.shape[1], 0
    else:
        is_plain, channel_axis = w.ndim == 2, 1 - node.attrs["transpose_b"]
    axis = quant_of(w).axis
    return _Factors(x, w) if is_plain and (axis is None or axis % w.ndim == channel_axis) else None


def _saturating(stored_as: Mapping[Node, _Factors], kernels: Kernels, node: Node, draft: Draft) -> list[Node]:
    (source, _, *bias), y, factors = node.inputs, node.outputs[0], stored_as[node]
    w_quant = replace(quant_of(factors.w), kernels=kernels)
    if draft.tensors[source].quant:
        return [with_input(node, 1, draft.constant(factors.w.value, w_quant))]
    x_quant = factors.x.quant
    assert x_quant is not None
    stored, steps = (
        draft.like(source, dtype=factors.x.dtype, quant=quant) for quant in (x_quant, replace(x_quant, scales=(1.0,)))
    )
    w = draft.constant(factors.w.value, replace(w_quant, scales=(1.0,) * len(w_quant.scales)))
    sums, real = draft.like(y, dtype=np.dtype(np.int32), quant=WHOLE), draft.like(y)
    by_channel = (-1,) + (1,) * (factors.w.ndim - 2) * (not node.attrs.get("channels_last"))
    scales = (x_quant.scale * np.array(w_quant.scales)).astype(np.float32).reshape(by_channel)
    scaled = draft.like(y) if any(bias) else y
    nodes = [
        make_node("convert", [source], stored),
        make_node("identity", [stored], steps),
        replace(node, inputs=(steps, w), outputs=(sums,)),
        make_node("convert", [sums], real),
        make_node("mul", [real, draft.constant(scales)], scaled),
    ]
    if not any(bias):
        return nodes
    offsets = draft.like(bias[0], shape=None)
    shaping: Step = ("reshape", np.array(by_channel), {}) if node.op == "conv" else ("identity", None, {})
    return [*nodes, *chain(bias[0], offsets, draft, shaping), make_node("add", [scaled, offsets], y)]
