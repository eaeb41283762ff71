"""Keywords for TensorFlow's `QuantizationDebugOptions`, which is its one way to leave single layers out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from mslite_tool.diagnosis.experiments.simulation import Form
from mslite_tool.graph import Layer
from mslite_tool.remedies.recipes.names import lacking, left_out
from mslite_tool.remedies.recipes.order import Order, Recipe, as_json, type_of
from mslite_tool.remedies.schemes import Mode, Scheme
from mslite_tool.text import some


def obstacle(schemes: Mapping[Layer, Scheme]) -> str | None:
    """The debugger makes static int8 models, whatever its converter is set to."""
    for layer, (mode, *tensors) in schemes.items():
        others = [type_of(each) for each in tensors if each and type_of(each) != "int8"]
        if others or mode not in (Mode.FLOAT, Mode.STATIC):
            form = others[0] if others else "float activations"
            return f"tensorflow can skip layers only if the model is int8 throughout, and {layer.label} has {form}"
    return None


def recipe(order: Order) -> Recipe:
    layers, lost = left_out(order)
    keywords: dict[str, object] = {"denylisted_nodes": [layer.outputs[0] for layer in layers]}
    ends = [order.graph.tensors[name] for name in order.comparison.graph.inputs + order.comparison.graph.outputs]
    types = {type_of(each) for each in ends if each.quant}
    if types:
        keywords["fully_quantize"] = True
    remarks = [*lacking(lost), *_on_scales(order)]
    if types - {"int8"}:
        remarks.append("TensorFlow's debugger makes the inputs and outputs int8, unlike this model's.")
    return Recipe(as_json(keywords), remarks)


def _on_scales(order: Order) -> Iterator[str]:
    """The converter has one switch for all the layers."""
    switch = "the converter's _experimental_disable_per_channel"
    if not order.by_channel and order.by_tensor:
        yield f"Keep one scale for each layer's weights: set {switch}."
    elif order.by_tensor:
        yield f"The weights of {some((x.name for x in order.by_tensor), 3)} will get a scale for each channel too."
    elif Form.PER_CHANNEL in order.changes.values():
        yield f"The weights need a scale for each channel: do not set {switch}."
