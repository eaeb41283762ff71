"""Write a float16 ONNX model with some of its layers in float32."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from onnx import TensorProto, helper

from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Array, Graph, Layer
from mslite_tool.writers.onnx_editor import OnnxEditor


def with_float32_layers(
    graph: Graph, layers: Collection[Layer], halves: Collection[str], originals: Mapping[str, Array]
) -> bytes:
    """The model with `layers` in float32.

    `halves` names the float16 tensors. Weights are cast up from float16, unless `originals` has their float32 values.
    """
    (editor := OnnxEditor(graph)).check_size()
    if inner := [each for each in layers if each.outputs[0] not in editor.makers]:
        raise UnsupportedError(f"{inner[0].label} lies within a function, and cannot be changed alone; write a recipe")
    chosen, wide, nodes = {each.outputs[0] for each in layers}, dict[str, str](), list[Any]()
    results = set[str]()

    def cast(source: str, target: str, to: int) -> None:
        nodes.append(helper.make_node("Cast", [source], [target], editor.new_name(f"{target}_cast"), to=to))

    def widened(name: str) -> str:
        if name not in wide and name in originals:
            wide[name] = editor.constant(originals[name])
        elif name not in wide:
            cast(name, wide.setdefault(name, editor.new_name(f"{name}_float32")), TensorProto.FLOAT)
        return wide[name]

    for node in editor.nodes:
        is_chosen = not chosen.isdisjoint(node.output)
        if is_chosen or (node.op_type == "Cast" and node.input[0] in results and node.output[0] not in halves):
            node.input[:] = [widened(name) if name in halves else name for name in node.input]
        nodes.append(node)
        for at, name in enumerate(node.output) if is_chosen else ():
            if name in halves:
                node.output[at] = wide[name] = editor.new_name(f"{name}_float32")
                cast(wide[name], name, TensorProto.FLOAT16)
                results.add(name)
        for each in node.attribute if is_chosen and node.op_type == "Cast" else ():
            each.i = TensorProto.FLOAT if (each.name, each.i) == ("to", TensorProto.FLOAT16) else each.i
    editor.nodes = nodes
    return editor.finished()
