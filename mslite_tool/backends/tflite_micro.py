"""The interpreter of LiteRT for Microcontrollers, with its reference kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mslite_tool.backends.base import RunOptions
from mslite_tool.backends.cutting import CuttingRuntime, Opened
from mslite_tool.errors import InputError
from mslite_tool.extras import import_extra
from mslite_tool.graph import Array, Graph, Shape, Value
from mslite_tool.text import format_shape

_PACKAGE = "tflite-micro"
_SPARE_BYTES = 1 << 28  # of the arena, for its records and its kernels' scratch; what is not used costs nothing


def stored_shapes(graph: Graph) -> dict[str, Shape]:
    """Those of the inputs. A file has numbers even for the extents that it marks as dynamic."""
    import tflite  # every backend is imported to look one up

    assert graph.path
    main = tflite.Model.GetRootAs(graph.path.read_bytes()).Subgraphs(graph.subgraph)
    tensors = (main.Tensors(main.Inputs(at)) for at in range(main.InputsLength()))
    return {name: tuple(map(x.Shape, range(x.ShapeLength()))) for name, x in zip(graph.inputs, tensors, strict=False)}


def check_shapes(inputs: Mapping[str, Value], stored: Mapping[str, Shape]) -> None:
    for name, shape in stored.items():
        if (given := np.asarray(inputs[name]).shape) != shape:
            raise InputError(
                f"a microcontroller cannot resize a model: input {name!r} is {format_shape(shape)} in the file, and "
                f"{format_shape(given)} here. Give it that shape, or convert the model with the one that you need"
            )


class TfliteMicro(CuttingRuntime):
    name = _PACKAGE
    formats = ("TFLITE",)

    def __init__(self, graph: Graph, options: RunOptions) -> None:
        super().__init__(graph, options)
        self._library = import_extra("tflite_micro.python.tflite_micro.runtime", _PACKAGE)
        self.title, self._shapes = f"TFLite Micro {version(_PACKAGE)}", stored_shapes(graph)

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        check_shapes(inputs, self._shapes)
        return super().run(inputs, names)

    def open(self, model: Path) -> Opened:
        interpreter, outputs = self._interpreter(model.read_bytes())

        def run(inputs: Sequence[Array]) -> list[Array]:
            for index, value in enumerate(inputs):
                interpreter.set_input(value, index)
            interpreter.invoke()
            return [np.array(interpreter.get_output(index)) for index in range(outputs)]

        return run

    def print_allocations(self, arena_bytes: int | None) -> None:
        """It tells them only on stderr. Too small an arena is refused, or crashes it."""
        from mslite_tool.writers.tflite import TfliteCutter

        content = TfliteCutter(self.graph).first() if self.graph.subgraph else self.path.read_bytes()
        with self.refusals():
            self._interpreter(content, arena_bytes)[0].print_allocations()

    def _interpreter(self, content: bytes, arena_bytes: int | None = None) -> tuple[Any, int]:
        """And the number of outputs. By default, the arena has room for every tensor at eight bytes a value."""
        import tflite

        model = tflite.Model.GetRootAs(content)
        graphs = [model.Subgraphs(index) for index in range(model.SubgraphsLength())]
        tensors = (each.Tensors(index) for each in graphs for index in range(each.TensorsLength()))
        arena_bytes = arena_bytes or 8 * sum(int(np.prod(each.ShapeAsNumpy())) for each in tensors) + _SPARE_BYTES
        return self._library.Interpreter.from_bytes(content, arena_size=arena_bytes), graphs[0].OutputsLength()
