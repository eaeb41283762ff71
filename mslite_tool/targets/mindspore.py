"""MindSpore Lite on a CPU. Its Python package is built for Python 3.7, so these are facts about release 2.0.0."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mslite_tool.graph import Graph, Layer
from mslite_tool.targets.fit import Fit, Kind, Problem
from mslite_tool.targets.mindspore_kernels import KERNELS

NAME, TITLE = "mindspore-lite", "MindSpore Lite 2.0.0"
_DECIDING = ("float32", "float16", "int8", "int32", "bool", "uint8")  # the first input of such a type picks the kernel
_WITHOUT_KERNELS = ("PartialFusion", "Call", "Switch", "Custom")
_INT8_ACTIVATIONS = ("RELU", "RELU6", "HSWISH", "SIGMOID", "LEAKY_RELU", "TANH")
_NO_ACTIVATIONS = ("FAST_GELU", "LINEAR", "RELU1", "SELU", "SOFTSIGN", "THRESHOLDRELU")  # in any type
_UNREAD = ("FormatTranspose", "LeakyRelu", "NonZero")  # they have kernels, but the loader does not know them
_COMPARING = ("ArgMaxFusion", "ArgMinFusion", "Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")
_PRODUCTS = ("Conv2DFusion", "MatMulFusion", "FullConnection")
_POOLS = ("AvgPoolFusion", "MaxPoolFusion")


def assess(graph: Graph) -> Fit:
    problems = (Problem.of(kind, x, text) for x in graph.walk() for kind, text in _problems(graph, x))
    notes = ["This is from a table of that release on x86. Other releases and processors have other kernels."]
    if graph.effects:
        return Fit(NAME, TITLE, notes=("The kernels for training are in another library, which the table lacks.",))
    return Fit(NAME, TITLE, tuple(problems), notes=tuple(notes))


def _problems(graph: Graph, layer: Layer) -> Iterator[tuple[Kind, str]]:
    dtype, activation = _kernel_type(graph, layer), layer.attributes.get("activation_type", "NO_ACTIVATION")
    is_custom = any(node.op == "custom" for node in layer.nodes) or "custom" in (layer.unsupported or "")
    if not dtype or is_custom or layer.type in _WITHOUT_KERNELS:
        return
    if lacking := _lacking(graph, layer, dtype, activation):
        yield Kind.REFUSED, f"it has no {dtype} kernel for {lacking}"
        return
    yield from _faults(graph, layer, dtype, activation)
    yield from _int8_faults(graph, layer, activation) if dtype == "int8" else ()


def _lacking(graph: Graph, layer: Layer, dtype: str, activation: object) -> object:
    if layer.type not in KERNELS.get(dtype, ()) or layer.type in _UNREAD:
        return layer.type
    if layer.type == "Activation":
        is_known = activation in _INT8_ACTIVATIONS if dtype == "int8" else activation not in _NO_ACTIVATIONS
        return None if is_known else activation
    if dtype != "int8":
        return None
    if layer.type in _COMPARING and (result := graph.tensors[layer.outputs[0]].dtype) not in (None, np.int8):
        return f"{layer.type} with a result of {result}"
    return (mode := layer.attributes.get("mode")) in ("ReduceASum", "ReduceL2", "MAXIMUM") and mode


def _kernel_type(graph: Graph, layer: Layer) -> str | None:
    """None where the file does not tell, as for a list. On x86, float16 is widened."""
    types = [None if (dtype := graph.tensors[name].dtype) is None else dtype.name for name in layer.inputs]
    if not types or None in types:
        return None
    if layer.attributes.get("quant_type") in ("QUANT_WEIGHT", "WeightQuant") and types[0] != "bool":
        return "float32"
    found = next((each for each in types if each in _DECIDING), types[0])
    return "float32" if found == "float16" else found


def _faults(graph: Graph, layer: Layer, dtype: str, activation: object) -> Iterator[tuple[Kind, str]]:
    given = layer.attributes
    match layer.type:
        case "SubFusion" | "DivFusion" if activation != "NO_ACTIVATION":
            yield Kind.WRONG, f"it drops the fused {activation}"
        case "StridedSlice" if layer.inputs[3:] and (steps := graph.tensors[layer.inputs[3]].data) is not None:
            if (steps < 0).any():
                yield Kind.RISK, "it mishandles some slices with negative steps"
            elif given.get("ellipsis_mask") and given.get("new_axis_mask"):
                yield Kind.RISK, "it mishandles some slices with an ellipsis and a new axis"
        case "Crop" if isinstance(offsets := given.get("offsets"), tuple) and len(offsets) == 1 and offsets[0]:
            yield Kind.RISK, "it applies a single offset to the first cropped axis alone"
        case "FloorDiv" if dtype == "int32":
            yield Kind.RISK, "it is one off on some integers"
        case kind if kind in _PRODUCTS and given.get("quant_type") == "QUANT_WEIGHT" and not _is_mixed(graph, layer):
            yield Kind.RISK, "its Python package does not load weights that are quantised to a fixed number of bits"
        case "Round":
            yield Kind.RISK, "it rounds ties away from zero in a tensor's last few elements"


def _int8_faults(graph: Graph, layer: Layer, activation: object) -> Iterator[tuple[Kind, str]]:
    given, (first, *others), result = layer.attributes, map(graph.tensors.get, layer.inputs), layer.outputs[0]
    assert first
    match layer.type:
        case "Resize" if given.get("method") == "LINEAR":
            if given.get("coordinate_transform_mode") == "HALF_PIXEL":
                yield Kind.WRONG, "its int8 kernel takes asymmetric coordinates for half-pixel ones"
            if first.quant != graph.tensors[result].quant:
                yield Kind.WRONG, "its int8 kernel ignores the change of scale"
        case "MulFusion" | "AvgPoolFusion" | "MaxPoolFusion" if activation != "NO_ACTIVATION":
            yield Kind.RISK, f"its int8 kernel mishandles the fused {activation}"
        case "AddFusion" if all(x and x.shape and x.shape != graph.tensors[result].shape for x in (first, *others)):
            if graph.tensors[result].shape:
                yield Kind.WRONG, "its int8 kernel is wrong when both inputs broadcast"
        case "Activation" if activation in ("SIGMOID", "LEAKY_RELU"):
            yield Kind.RISK, f"its int8 {activation} is many steps off on some inputs"
        case "Conv2dTransposeFusion":
            yield Kind.RISK, "its int8 kernel is many steps off on some inputs"
        case "ReduceFusion" if given.get("mode") == "ReduceMean" and len(first.shape or ()) == 4:
            if (first.shape or (1,))[0] != 1:
                yield Kind.RISK, "its int8 mean over an image is wrong after the first item of a batch"
    wraps = layer.type in _POOLS or activation == "RELU6" or given.get("mode") == "ReduceMean"
    if wraps and layer.type != "Conv2DFusion" and _can_overflow(graph, layer):
        yield Kind.RISK, "its int8 kernel wraps around where it should saturate"


def _is_mixed(graph: Graph, layer: Layer) -> bool:
    """Or in float. The converter gives weights of fixed bits a scale for each channel."""
    return not (quant := graph.tensors[layer.inputs[1]].quant) or quant.axis is None


def _can_overflow(graph: Graph, layer: Layer) -> bool:
    """Whether its result's range lacks values that its input's has. ReLU6 gives none over 6."""
    if layer.type not in (*_POOLS, "Activation", "ReduceFusion"):
        return False
    quants = [graph.tensors[name].quant for name in (layer.inputs[0], layer.outputs[0])]
    ends = [[each.scales[0] * (end - each.zero_points[0]) for end in (-128, 127)] for each in quants if each]
    if len(ends) < 2 or not quants[1]:
        return False
    ((low, high), (least, most)), step = ends, quants[1].scales[0]
    low, high = (0, min(high, 6)) if layer.type == "Activation" else (low, high)
    return low < least - step or high > most + step
