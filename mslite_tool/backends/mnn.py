"""MNN's converter and CPU runtime."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mslite_tool.backends.base import Crash
from mslite_tool.backends.converting import Conversion, ConvertingRuntime
from mslite_tool.backends.cutting import Opened
from mslite_tool.extras import import_extra
from mslite_tool.graph import Array, Format

_CONVERTED = "model.mnn"


class Mnn(ConvertingRuntime):
    name, title = "mnn", "MNN"
    formats = ("ONNX", "TFLITE")
    packages = {"MNN": "mnn"}  # noqa: RUF012
    fp16_option = "--fp16"

    @staticmethod
    def open(conversion: Conversion) -> Opened:
        """It calls the converter's extension itself, since the `mnnconvert` command sends a usage log."""
        library, tools = import_extra("MNN", "mnn"), import_extra("_tools", "mnn")
        expr = library.expr
        files = "--modelFile", str(conversion.model), "--MNNModel", _CONVERTED, "--bizCode", "MNN"
        tools.mnnconvert(["mnnconvert", "-f", conversion.format.name, *files, *conversion.options])
        if not Path(_CONVERTED).exists():
            raise Crash("its converter refuses the model")
        names = [name for name, _, _ in conversion.inputs]
        layout = expr.NCHW if conversion.format is Format.ONNX else expr.NHWC
        module = library.nn.load_module_from_file(
            _CONVERTED, names, list(conversion.outputs), thread_num=conversion.threads
        )

        def variable(value: Array) -> object:
            wide, kind = (np.float32, expr.float) if value.dtype.kind == "f" else (np.int32, expr.int)
            given = expr.const(np.ascontiguousarray(value, wide), list(value.shape), layout, kind)
            return expr.cast(given, getattr(expr, value.dtype.name)) if value.dtype in (np.int8, np.uint8) else given

        def run(inputs: Sequence[Array]) -> list[Array]:
            results = module.forward(list(map(variable, inputs)))
            if len(results) != len(conversion.outputs):
                raise Crash("it gives no result")
            plain = [expr.convert(each, layout) for each in results]
            return [np.array(each.read()).reshape(each.shape) for each in plain]

        return run
