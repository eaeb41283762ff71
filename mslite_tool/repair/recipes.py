"""The layers to leave in float, by the float model's names and in the form that a quantising tool takes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.errors import InputError
from mslite_tool.graph import Format, Layer
from mslite_tool.graph.spans import layers_behind
from mslite_tool.quantisation.levels import quantised_form
from mslite_tool.repair.tools import Tool

_USUAL = {Format.ONNX: Tool.ONNXRUNTIME, Format.TFLITE: Tool.TENSORFLOW, Format.MSLITE: Tool.MINDSPORE}


def usual_tool(quantised: Format) -> Tool:
    return _USUAL[quantised]


def float_layers(comparison: Comparison, layers: Iterable[Layer]) -> tuple[list[Layer], list[Layer]]:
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
        namesake = named.get(layer.name) or named.get(layer.name.removesuffix("_quant"))
        found.update(*behind, filter(None, [namesake]))
        lost += [layer] * (not behind and not namesake)
    return sorted(found, key=source.positions.__getitem__), lost


def recipe(tool: Tool, layers: Sequence[Layer], source: Format, per_channel: bool) -> str:
    if tool is Tool.ONNXRUNTIME:  # keywords of `quantize_static` and `quantize_dynamic`
        return _json(
            {"nodes_to_exclude": [layer.name for layer in layers], **({"per_channel": True} if per_channel else {})}
        )
    if tool is Tool.TENSORFLOW:  # keywords of `QuantizationDebugOptions`; it knows a layer by its result
        return _json({"denylisted_nodes": [layer.outputs[0] for layer in layers]})
    if tool is Tool.AI_EDGE:  # entries to append to a recipe
        scopes = (f"^{re.escape(';'.join(layer.outputs))};?$" for layer in layers)
        return _json(
            [{"regex": scope, "operation": "*", "algorithm_key": "no_quantize", "op_config": {}} for scope in scopes]
        )
    names = [layer.outputs[0] if source is Format.TFLITE else layer.name for layer in layers]
    if unfit := [name for name in names if "," in name or not name.isprintable()]:
        raise InputError(f"the converter's configuration cannot hold the name {unfit[0]!r}")
    listed = f"skip_quant_node={','.join(names)}\n" if names else ""
    return f"[common_quant_param]\n{listed}" + "[full_quant_param]\nper_channel=true\n" * per_channel


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"
