"""LiteRT's interpreter, with XNNPACK or with its reference kernels."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from mslite_tool.backends.base import Backend, RunOptions
from mslite_tool.errors import UnsupportedError
from mslite_tool.extras import import_extra
from mslite_tool.graph import Graph, Layer, Value

_PACKAGE = "ai-edge-litert"
_OUTPUTS_SLOT = 8  # of SubGraph.outputs in the table's vtable


class LiteRT(Backend):
    name = "litert"
    formats = ("TFLITE",)
    exposes = optimises = keeps_state = True
    accelerator = "XNNPACK"

    def __init__(self, graph: Graph, options: RunOptions) -> None:
        from mslite_tool.writers.tflite import TfliteCutter  # every backend is imported to look one up

        super().__init__(graph, options)
        self._library = import_extra("ai_edge_litert.interpreter", _PACKAGE)
        self.title = f"LiteRT {version(_PACKAGE)}" + (" (reference kernels)" if options.plain_kernels else "")
        self._schema = import_extra("ai_edge_litert.schema_py_generated", _PACKAGE)
        if graph.weight_files:
            raise UnsupportedError(f"{self.title} cannot run this model: its interpreter reads no external buffers")
        with self.refusals():
            cutter = TfliteCutter(graph)
            # The interpreter runs the first subgraph.
            self._content = cutter.first() if graph.subgraph else self.path.read_bytes()
        self._layers = cutter.layers
        self._inputs = {name: cutter.keys[name] for name in graph.inputs}
        self._indices = {
            name: key for name, key in cutter.keys.items() if name not in self._inputs or name in graph.outputs
        }
        self._shown: Sequence[str] | None = None
        self._interpreter: Any = None
        self._shapes: list[tuple[int, ...]] | None = None

    def visible(self) -> Iterable[str]:
        return self._indices

    def restart(self) -> None:
        """The interpreter cannot reset resource variables."""
        if self.graph.is_stateful:
            self._shown = None

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        shown = self.graph.outputs if names is None else tuple(name for name in names if name in self._indices)
        if shown != self._shown:
            self._open(shown)
        interpreter, arrays = self._interpreter, [np.asarray(inputs[name], order="C") for name in self._inputs]
        with self.refusals():
            if (shapes := [array.shape for array in arrays]) != self._shapes:
                for index, shape in zip(self._inputs.values(), shapes, strict=True):
                    interpreter.resize_tensor_input(index, shape)
                interpreter.allocate_tensors()
                self._shapes = shapes
            for index, array in zip(self._inputs.values(), arrays, strict=True):
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            return {name: interpreter.get_tensor(self._indices[name]) for name in shown}

    def left_to_cpu(self, inputs: Mapping[str, Value]) -> list[Layer]:
        """A delegate's node lists only its ends. The nodes between those are the ones that it has replaced."""
        self.run(inputs)
        nodes = self._interpreter._get_ops_details()
        makers = {key: each for each in nodes if each["op_name"] != "DELEGATE" for key in each["outputs"]}
        taken = set[int]()
        for delegate in (each for each in nodes if each["op_name"] == "DELEGATE"):
            wanted, given = list(delegate["outputs"]), set(delegate["inputs"])
            for key in wanted:  # grows while it is read
                if key in makers and key not in given and makers[key]["index"] not in taken:
                    taken.add(makers[key]["index"])
                    wanted += makers[key]["inputs"].tolist()
        return [layer for place, layer in self._layers.items() if place not in taken]

    def _open(self, shown: Sequence[str]) -> None:
        resolvers, content = self._library.OpResolverType, self._content
        if shown and shown != self.graph.outputs:
            main = self._schema.Model.GetRootAs(content).Subgraphs(0)
            content = _with_outputs(content, main, list(dict.fromkeys(self._indices[name] for name in shown)))
        has_blocks = any(each.quant and each.quant.block for each in self.graph.tensors.values())
        plain = resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES if has_blocks else resolvers.BUILTIN_REF  # which lack those
        with self.loading():
            self._interpreter = self._library.Interpreter(
                model_content=content,
                num_threads=self.threads,
                experimental_op_resolver_type=plain if self.options.plain_kernels else resolvers.AUTO,
            )
        self._shown, self._shapes = shown, None


def _with_outputs(content: bytes, main: Any, outputs: Sequence[int]) -> bytes:
    """Point the subgraph at a new list of outputs, appended to the file.

    Unlike the interpreter's `preserve_all_tensors`, this also reaches the tensors inside XNNPACK.
    """
    patched = bytearray(content + bytes(-len(content) % 4))
    field = main._tab.Pos + main._tab.Offset(_OUTPUTS_SLOT)
    struct.pack_into("<I", patched, field, len(patched) - field)
    return bytes(patched + struct.pack(f"<I{len(outputs)}i", len(outputs), *outputs))
