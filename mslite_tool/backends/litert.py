"""LiteRT's interpreter, with XNNPACK or with its reference kernels."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from mslite_tool.backends.base import Backend, RunOptions, import_extra
from mslite_tool.graph import Graph, Value

_PACKAGE = "ai-edge-litert"
_OUTPUTS_SLOT = 8  # of SubGraph.outputs in the table's vtable


class LiteRT(Backend):
    name = "litert"
    formats = ("TFLITE",)
    exposes = optimises = keeps_state = True

    def __init__(self, graph: Graph, options: RunOptions) -> None:
        super().__init__(graph, options)
        self._library = import_extra("ai_edge_litert.interpreter", _PACKAGE)
        self.title = f"LiteRT {version(_PACKAGE)}" + (" (reference kernels)" if options.plain_kernels else "")
        self._schema = schema = import_extra("ai_edge_litert.schema_py_generated", _PACKAGE)
        with self.refusals():
            self._content = self.path.read_bytes()
            self._main = main = schema.Model.GetRootAs(self._content).Subgraphs(graph.subgraph)
            # Tensor names may be empty or repeated, so everything is matched by position.
            self._inputs = dict(zip(graph.inputs, map(main.Inputs, range(main.InputsLength())), strict=True))
            outputs = zip(graph.outputs, map(main.Outputs, range(main.OutputsLength())), strict=True)
            self._indices = _layer_outputs(graph, main) | dict(outputs)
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

    def _open(self, shown: Sequence[str]) -> None:
        resolvers, content, main = self._library.OpResolverType, self._content, self._main
        if self.graph.subgraph:  # the interpreter runs the first
            from mslite_tool.writers.tflite import TfliteCutter  # every backend is imported to look one up

            content = TfliteCutter(self.graph).first()
            main = self._schema.Model.GetRootAs(content).Subgraphs(0)
        if shown and shown != self.graph.outputs:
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


def _layer_outputs(graph: Graph, main: Any) -> dict[str, int]:
    """The index of each activation that a layer makes. A layer's name ends in its operator's index."""
    found: dict[str, int] = {}
    for layer in graph.layers:
        operator = main.Operators(int(layer.name.rpartition("-")[2].partition("#")[0]))
        indices = (index for index in map(operator.Outputs, range(operator.OutputsLength())) if index >= 0)
        found.update(zip(layer.outputs, indices, strict=False))
    return {name: index for name, index in found.items() if not graph.is_constant(name)}


def _with_outputs(content: bytes, main: Any, outputs: Sequence[int]) -> bytes:
    """Point the subgraph at a new list of outputs, appended to the file.

    Unlike the interpreter's `preserve_all_tensors`, this also reaches the tensors inside XNNPACK.
    """
    patched = bytearray(content + bytes(-len(content) % 4))
    field = main._tab.Pos + main._tab.Offset(_OUTPUTS_SLOT)
    struct.pack_into("<I", patched, field, len(patched) - field)
    return bytes(patched + struct.pack(f"<I{len(outputs)}i", len(outputs), *outputs))
