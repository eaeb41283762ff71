"""Each suspect's cure, as an edit of an ONNX file. One that does not suit a file is found out when that is run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from mslite_tool.graph import Graph
from mslite_tool.profiling.slowness.suspects import SCORE_THRESHOLD, Suspect, copies_in, listed_weights
from mslite_tool.writers.onnx_editor import OnnxEditor, become

_PRODUCTS = ("QLinearConv", "QLinearMatMul", "QGemm")
_WEIGHTS = range(3, 6)  # their places among such a product's inputs, with their scale and zero point


def cured(graph: Graph, suspect: Suspect) -> bytes:
    editor = OnnxEditor(graph)
    editor.check_size()
    _CURES[suspect.kind](editor, graph, suspect)
    return editor.finished()


def _nodes(editor: OnnxEditor, suspect: Suspect) -> Iterator[Any]:
    return (editor.makers[each.outputs[0]] for each in suspect.layers)


def _weights_as_inputs(editor: OnnxEditor, graph: Graph, suspect: Suspect) -> None:
    editor.fix_weights(listed_weights(graph))


def _signed_activations(editor: OnnxEditor, graph: Graph, suspect: Suspect) -> None:
    """The integers and their zero points all go up by 128, which changes no real value."""
    for node in editor.nodes:
        converts = node.op_type in ("QuantizeLinear", "DequantizeLinear")
        if not (node.op_type.startswith("QLinear") or node.op_type in _PRODUCTS or converts):
            continue
        if converts and graph.is_constant(node.input[0]):
            continue
        has_weights = node.op_type in _PRODUCTS and graph.is_constant(node.input[_WEIGHTS[0]])
        for place, name in enumerate(node.input):
            is_signed = name and graph.is_constant(name) and graph.tensors[name].dtype == np.int8
            if is_signed and not (has_weights and place in _WEIGHTS):
                node.input[place] = editor.constant(editor.value(name).astype(np.int16) + 128, np.uint8)


def _accuracy_level(editor: OnnxEditor, graph: Graph, suspect: Suspect) -> None:
    for node in _nodes(editor, suspect):
        others = [each for each in node.attribute if each.name != "accuracy_level"]
        del node.attribute[:]
        node.attribute.extend([*others, helper.make_attribute("accuracy_level", 4)])


def _dynamic_convolutions(editor: OnnxEditor, graph: Graph, suspect: Suspect) -> None:
    """In float, from the quantiser's input to the product with both scales."""
    for node in _nodes(editor, suspect):
        quantiser, (cast,) = editor.makers[node.input[0]], editor.readers[node.output[0]]
        (scaling,) = editor.readers[cast.output[0]]
        (scales,) = (editor.makers[name] for name in scaling.input if name != cast.output[0])
        (scale,) = (editor.value(name) for name in scales.input if name not in quantiser.output)
        whole = editor.value(node.input[1]).astype(np.float32)
        zero = editor.value(node.input[3]) if any(node.input[3:]) else np.zeros(1)
        zero, scale = (each.reshape(-1, *[1] * (whole.ndim - 1)) for each in (zero, scale))
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        become(scaling, "Conv", [quantiser.input[0], editor.constant((whole - zero) * scale, np.float32)], **attributes)


def _float16(editor: OnnxEditor, graph: Graph, suspect: Suspect) -> None:
    """The model's inputs and outputs keep their types."""
    ends = {name for name in (*graph.inputs, *graph.outputs) if graph.tensors[name].dtype == np.float16}
    wide = {name: editor.new_name(f"{name}_float32") for name in ends}
    for name, tensor in graph.tensors.items():
        if name in editor.readers and name not in editor.makers and tensor.data is not None and tensor.dtype == "f2":
            wide[name] = editor.constant(tensor.data, np.float32)
    for node in editor.nodes:
        node.input[:], node.output[:] = ([wide.get(x, x) for x in names] for names in (node.input, node.output))
        for each in node.attribute:
            if each.name in ("to", "dtype") and each.i == TensorProto.FLOAT16:
                each.i = TensorProto.FLOAT
            elif each.t.data_type == TensorProto.FLOAT16:
                each.t.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(each.t).astype(np.float32)))
    for name in ends:
        if name in graph.inputs:
            editor.nodes.insert(0, helper.make_node("Cast", [name], [wide[name]], to=TensorProto.FLOAT))
        else:
            editor.nodes.append(helper.make_node("Cast", [wide[name]], [name], to=TensorProto.FLOAT16))


def _subnormal_weights(editor: OnnxEditor, graph: Graph, suspect: Suspect) -> None:
    for node in _nodes(editor, suspect):
        for place, name in enumerate(node.input):
            if name and graph.is_constant(name) and (values := editor.value(name)).dtype.kind == "f":
                node.input[place] = editor.constant(values * (np.abs(values) >= np.finfo(values.dtype).tiny))


def _tied_weights(editor: OnnxEditor, graph: Graph, suspect: Suspect) -> None:
    for copy, source in copies_in(graph).items():
        if not np.array_equal(editor.value(copy), editor.value(source)):
            turned = helper.make_node("Transpose", [source], [editor.new_name(f"{source}_transposed")])
            editor.nodes.insert(editor.nodes.index(editor.readers[copy][0]), turned)
            source = turned.output[0]
        for node in editor.readers[copy]:
            node.input[:] = [source if name == copy else name for name in node.input]


def _suppression(editor: OnnxEditor, graph: Graph, suspect: Suspect) -> None:
    for node in _nodes(editor, suspect):
        node.input[:] = [*[*node.input, "", ""][:4], editor.constant([SCORE_THRESHOLD], np.float32)]


def _all_logits(editor: OnnxEditor, graph: Graph, suspect: Suspect) -> None:
    (head,) = _nodes(editor, suspect)
    bounds = (editor.constant([each], np.int64) for each in (-1, np.iinfo(np.int64).max, 1))
    last = helper.make_node("Slice", [head.input[0], *bounds], [editor.new_name("last_position")])
    editor.nodes.insert(editor.nodes.index(head), last)
    head.input[0] = last.output[0]
    editor.forget_output_shapes()


_CURES = {
    "weights-as-inputs": _weights_as_inputs,
    "signed-activations": _signed_activations,
    "accuracy-level": _accuracy_level,
    "dynamic-convolutions": _dynamic_convolutions,
    "float16": _float16,
    "subnormal-weights": _subnormal_weights,
    "tied-weights": _tied_weights,
    "suppression": _suppression,
    "all-logits": _all_logits,
}
