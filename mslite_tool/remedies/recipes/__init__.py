"""What to tell the tool that quantised a model, so that it makes the repaired one.

order         what the tool must make, whichever it is
names         the float model's layers for ours
onnx_runtime, ai_edge, tensorflow, mindspore   each tool's `Recipe` for an order
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from mslite_tool.errors import InputError
from mslite_tool.graph import Format, Graph, Layer
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.quantisers import Quantiser, Range
from mslite_tool.remedies.recipes import ai_edge, mindspore, onnx_runtime, tensorflow
from mslite_tool.remedies.recipes.names import lacking
from mslite_tool.remedies.recipes.order import Order, Recipe, as_json
from mslite_tool.remedies.schemes import Mode, Scheme
from mslite_tool.remedies.steps import Kind
from mslite_tool.remedies.tools import Tool

_TOOLS = {
    Format.ONNX: {Tool.ONNXRUNTIME: onnx_runtime.recipe},
    Format.TFLITE: {Tool.TENSORFLOW: tensorflow.recipe, Tool.AI_EDGE: ai_edge.recipe},
    Format.MSLITE: {Tool.MINDSPORE: mindspore.recipe},
}
_OBSTACLES = {Tool.TENSORFLOW: tensorflow.obstacle, Tool.AI_EDGE: ai_edge.obstacle}


def check_request(quantised: Format, source: Graph, asked: Tool | None) -> None:
    """Only MindSpore Lite's converter takes a model of another format."""
    tools = _TOOLS[quantised]
    if asked and asked not in tools:
        raise InputError(f"{asked} does not write {quantised.value} models; --quantiser may be {' or '.join(tools)}")
    if source.format is not quantised and quantised is not Format.MSLITE:
        raise InputError(
            f"a recipe needs the layers' names in the float {quantised.value} model; compare with that model"
        )
    if quantised is Format.ONNX and not onnx_runtime.node_names(source):
        raise InputError(
            f"{source.path}: a recipe needs the nodes' names, and this model's have none; write the model itself"
        )


def tool_for(quantised: Format, schemes: Mapping[Layer, Scheme], asked: Tool | None) -> Tool:
    """The one that is asked for, or the first that can make a model of this form."""
    if all(each.mode is Mode.FLOAT for each in schemes.values()):
        raise InputError("a recipe lists layers, and no layer of this model is quantised")
    reasons = []
    for tool in [asked] if asked else _TOOLS[quantised]:
        if not (obstacle := _OBSTACLES[tool](schemes) if tool in _OBSTACLES else None):
            return tool
        reasons.append(obstacle)
    raise InputError(f"a recipe could not reproduce this model: {'; '.join(reasons)}")


def can_ask(graph: Graph, quantiser: Quantiser, kind: Kind) -> bool:
    """Whether quantising again can make the change: to calibrate again, to go by channel, or to leave layers out."""
    if isinstance(quantiser, Range):
        is_inner = {*graph.inputs, *graph.outputs}.isdisjoint(quantiser.tensors)
        return kind is Kind.RANGE or (kind is Kind.FLOAT and is_inner)
    # Of MindSpore Lite's quantisers, only the full one has a switch for channels.
    has_switch = graph.format is not Format.MSLITE or graph.tensors[quantiser.layer.outputs[0]].quant is not None
    can_split = has_switch and quantiser.layer.type != onnx_runtime.ONE_SCALE_ONLY
    return kind is Kind.FLOAT or (kind is Kind.PER_CHANNEL and can_split)


def recipe(tool: Tool, order: Order) -> Recipe:
    text, remarks = _TOOLS[order.graph.format][tool](order)
    if any(isinstance(each, Levels) for each in order.changes.values()):
        remarks.append("A recipe holds no ranges: calibrate on these samples, by their minimum and maximum.")
        remarks += [ai_edge.BY_EXTREMES] * (tool is Tool.AI_EDGE)
    return Recipe(text, remarks)


def for_float16(graph: Graph, source: Graph, layers: Sequence[Layer]) -> Recipe:
    """The layers that a conversion to float16 must leave in float32."""
    is_onnx = graph.format is Format.ONNX and source.format is Format.ONNX
    known = onnx_runtime.node_names(source) if is_onnx else {each.name for each in layers}
    if not (names := [each.name for each in layers if each.name in known]):
        raise InputError("the float model has no layers of these names for a recipe to list; write the model itself")
    remarks = [*lacking(each for each in layers if each.name not in known), *[onnx_runtime.TO_FLOAT16] * is_onnx]
    return Recipe(as_json({"node_block_list": names}), remarks)
