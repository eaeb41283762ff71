"""The layers to leave in float, by the float model's names and in the form that a quantising tool takes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.errors import InputError
from mslite_tool.graph import Format, Graph, Layer
from mslite_tool.graph.spans import layers_behind
from mslite_tool.quantisation.levels import Levels, quantised_form
from mslite_tool.quantisation.quantisers import Quantiser, Range
from mslite_tool.quantisation.simulation import Form, Setting
from mslite_tool.repair.tools import Tool

_TOOLS = {
    Format.ONNX: (Tool.ONNXRUNTIME,),
    Format.TFLITE: (Tool.TENSORFLOW, Tool.AI_EDGE),
    Format.MSLITE: (Tool.MINDSPORE,),
}
_FIXED_RANGES = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH", "L2_NORMALIZATION")  # by TFLite's specification


def tool_for(quantised: Format, source: Graph, asked: Tool | None) -> Tool:
    """The one that is asked for, or the usual one. Only MindSpore Lite's converter takes a model of another format."""
    tools = _TOOLS[quantised]
    if asked and asked not in tools:
        raise InputError(f"{asked} does not write {quantised.value} models; --quantiser may be {' or '.join(tools)}")
    if source.format is not quantised and quantised is not Format.MSLITE:
        raise InputError(f"--recipe needs the layers' names in the float {quantised.value} model; give that as FLOAT")
    if quantised is Format.ONNX and not _node_names(source):
        raise InputError(f"{source.path}: a recipe goes by the nodes' names, and these have none; use --output")
    return asked or tools[0]


def can_ask(graph: Graph, quantiser: Quantiser, setting: Setting) -> bool:
    """Whether quantising again can make the change."""
    kind = quantiser.layer.type if quantiser.layer else ""
    if not isinstance(quantiser, Range):
        return not (setting is Form.PER_CHANNEL and kind == "ConvInteger")  # `quantize_dynamic` gives it one scale
    if isinstance(setting, Levels):
        return kind not in _FIXED_RANGES
    return {*graph.inputs, *graph.outputs}.isdisjoint(quantiser.tensors)


def names_for(tool: Tool, comparison: Comparison, layers: Sequence[Layer]) -> tuple[list[str], list[str]]:
    """What the tool calls our layers; and our own names of those that it cannot be told about."""
    if tool is Tool.MINDSPORE:  # the converter quantises last, and so knows the layers by their names in its result
        return [layer.name for layer in layers], []
    found, lost = _float_layers(comparison, layers)
    if tool is Tool.TENSORFLOW:
        return [layer.outputs[0] for layer in found], lost
    if tool is Tool.AI_EDGE:
        return [";".join(layer.outputs) for layer in found], lost
    assert comparison.dump.graph
    known = _node_names(comparison.dump.graph)
    # `quantize_dynamic` first makes each Gemm a MatMul of another name.
    renamed = "_MatMul" * any(layer.type == "MatMulInteger" for layer in comparison.graph.layers)
    names = [layer.name + renamed * (layer.type == "Gemm") for layer in found if layer.name in known]
    return names, [*lost, *(layer.name for layer in found if layer.name not in known)]


def _node_names(graph: Graph) -> set[str]:
    """Those in the ONNX file. Every layer has a name, even if its node has none."""
    import onnx  # slow to import, and the other formats do without it

    assert graph.path
    return {node.name for node in onnx.load(graph.path, load_external_data=False).graph.node} - {""}


def _float_layers(comparison: Comparison, layers: Iterable[Layer]) -> tuple[list[Layer], list[str]]:
    """The float model's layers for ours, with the activations that were folded into them; and ours that have none."""
    graph, source = comparison.graph, comparison.dump.graph
    assert source
    paired, found, lost = {pair.theirs for pair in comparison.pairs.values()}, set[Layer](), []
    named = {each.name: each for each in source.layers} if graph.format is Format.ONNX else {}
    for layer in layers:
        names = (each for name in layer.outputs for each in (name, quantised_form(graph, name)))
        theirs = [comparison.pairs[name].theirs for name in names if name in comparison.pairs]
        behind = [
            layers_behind(source, [name], paired.__contains__)
            for name in theirs
            if source.producers.get(name) in source.positions
        ]
        namesake = named.get(layer.name) or named.get(layer.name.removesuffix("_quant").removesuffix("_MatMul"))
        found.update(*behind, filter(None, [namesake]))
        lost += [layer.name] * (not behind and not namesake)
    return sorted(found, key=source.positions.__getitem__), lost


def recipe(tool: Tool, names: Sequence[str], per_channel: bool) -> str:
    if tool is Tool.ONNXRUNTIME:  # keywords of `quantize_static` and `quantize_dynamic`
        return _json({"nodes_to_exclude": names, **({"per_channel": True} if per_channel else {})})
    if tool is Tool.TENSORFLOW:  # keywords of `QuantizationDebugOptions`; it knows a layer by its result
        return _json({"denylisted_nodes": names})
    if tool is Tool.AI_EDGE:  # entries to append to a recipe
        scopes = (f"^{re.escape(name)};?$" for name in names)
        return _json(
            [{"regex": scope, "operation": "*", "algorithm_key": "no_quantize", "op_config": {}} for scope in scopes]
        )
    if unfit := [name for name in names if "," in name or not name.isprintable()]:
        raise InputError(f"the converter's configuration cannot hold the name {unfit[0]!r}")
    listed = f"skip_quant_node={','.join(names)}\n" if names else ""
    return f"[common_quant_param]\n{listed}" + "[full_quant_param]\nper_channel=true\n" * per_channel


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"
