"""The interpreter of LiteRT for Microcontrollers, with its reference kernels."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from mslite_tool.backends.base import RunOptions
from mslite_tool.backends.cutting import CuttingRuntime, Opened
from mslite_tool.extras import import_extra
from mslite_tool.graph import Array, Graph

_PACKAGE = "tflite-micro"
_SPARE_BYTES = 1 << 20  # of the arena, for its own records and its kernels' scratch


class TfliteMicro(CuttingRuntime):
    name = _PACKAGE
    formats = ("TFLITE",)

    def __init__(self, graph: Graph, options: RunOptions) -> None:
        super().__init__(graph, options)
        self._library = import_extra("tflite_micro.python.tflite_micro.runtime", _PACKAGE)
        self.title = f"TFLite Micro {version(_PACKAGE)}"

    def open(self, model: Path) -> Opened:
        """The arena has room for every tensor at once, at eight bytes a value."""
        import tflite  # every backend is imported to look one up

        main = tflite.Model.GetRootAs(content := model.read_bytes()).Subgraphs(0)
        values = sum(int(np.prod(main.Tensors(index).ShapeAsNumpy())) for index in range(main.TensorsLength()))
        interpreter = self._library.Interpreter.from_bytes(content, arena_size=8 * values + _SPARE_BYTES)

        def run(inputs: Sequence[Array]) -> list[Array]:
            for index, value in enumerate(inputs):
                interpreter.set_input(value, index)
            interpreter.invoke()
            return [np.array(interpreter.get_output(index)) for index in range(main.OutputsLength())]

        return run
