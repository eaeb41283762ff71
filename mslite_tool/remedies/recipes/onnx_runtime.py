"""Keywords for ONNX Runtime's quantisers. Types and formats are Python objects there, so they are given in a remark."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mslite_tool.graph import Graph, Tensor
from mslite_tool.ops import multiplies
from mslite_tool.quantisation.dynamic import integer_lookups
from mslite_tool.remedies.recipes.names import lacking, left_out
from mslite_tool.remedies.recipes.order import Order, Recipe, as_json, bits_of, is_signed, is_symmetric, quant_of
from mslite_tool.remedies.schemes import Mode
from mslite_tool.text import some

ONE_SCALE_ONLY = "ConvInteger"  # `quantize_dynamic` never goes by channel for it
TO_FLOAT16 = (
    "Give the recipe to the method OnnxModel(model).convert_float_to_float16. "
    "The plain function of that name still casts to float16 between the listed layers."
)


def recipe(order: Order) -> Recipe:
    (layers, lost), known = left_out(order), node_names(order.source)
    # `quantize_dynamic` first makes each Gemm a MatMul of another name.
    renamed = "_MatMul" * _is_dynamic(order)
    keywords: dict[str, object] = {
        "nodes_to_exclude": [x.name + renamed * (x.type == "Gemm") for x in layers if x.name in known]
    }
    remarks = [*lacking([*lost, *(x for x in layers if x.name not in known)]), _call(order)]
    coarse = [each.name for each in order.by_tensor if each.type != ONE_SCALE_ONLY]
    if order.by_channel and coarse:
        remarks.append(
            f"Keep the settings that quantise {some(coarse, 3)} per tensor, and the other layers per channel."
        )
    elif order.by_channel:
        keywords["per_channel"] = True
    return Recipe(as_json(keywords), remarks)


def node_names(graph: Graph) -> set[str]:
    """The nodes' names in the ONNX file. Our layers all have names, even where their nodes have none."""
    import onnx  # slow to import, and the other formats do without it

    assert graph.path
    return {node.name for node in onnx.load(graph.path, load_external_data=False).graph.node} - {""}


def _is_dynamic(order: Order) -> bool:
    return order.modes <= {Mode.DYNAMIC, Mode.WEIGHT_ONLY} and (
        Mode.DYNAMIC in order.modes or bool(integer_lookups(order.graph))
    )


def _call(order: Order) -> str:
    """The function that made the model, and those of its keywords that the model shows."""
    weights = [each for layer, each in order.weights.items() if multiplies(layer)]
    if _is_dynamic(order):
        function, keywords = "quantize_dynamic", [*_weight_keywords(weights)]
    elif order.modes == {Mode.WEIGHT_ONLY}:
        function, keywords = "the quantiser of the weights alone", [*_block_keywords([*order.weights.values()])]
    else:
        function, keywords = "quantize_static", [*_static_keywords(order), *_weight_keywords(weights)]
    shown = f", with {', '.join(keywords)}" * bool(keywords)
    return f"Add the recipe to the call that made the model, and keep its other arguments: {function}{shown}."


def _static_keywords(order: Order) -> Iterator[str]:
    yield f"quant_format=QuantFormat.{'QOperator' if Mode.STATIC in order.modes else 'QDQ'}"
    yield from _type_keyword("activation_type", [x.activations for x in order.schemes.values() if x.activations])
    if order.has_symmetric_ranges:
        yield "extra_options={'ActivationSymmetric': True}"


def _weight_keywords(weights: list[Tensor]) -> Iterator[str]:
    yield from _type_keyword("weight_type", weights)
    if weights and all(map(_has_seven_bits, weights)):
        yield "reduce_range=True"


def _block_keywords(weights: list[Tensor]) -> Iterator[str]:
    """As `MatMulNBitsQuantizer` has them."""
    for name, values in (
        ("bits", set(map(bits_of, weights))),
        ("block_size", {quant_of(each).block for each in weights} - {0}),
        ("is_symmetric", {all(map(is_symmetric, weights))}),
    ):
        yield from [f"{name}={' and '.join(map(str, sorted(values)))}"] * bool(values)


def _type_keyword(name: str, tensors: list[Tensor]) -> Iterator[str]:
    types = sorted({f"QuantType.Q{'' if is_signed(each) else 'U'}Int{bits_of(each)}" for each in tensors})
    if types:
        yield f"{name}={types[0]}" if len(types) == 1 else f"your overrides that mix {' and '.join(types)}"


def _has_seven_bits(weights: Tensor) -> bool:
    if weights.data is None or bits_of(weights) != 8:
        return False
    return bool(np.abs(weights.data.astype(np.int16)).max(initial=0) <= (64 if is_signed(weights) else 128))
