"""ncnn's CPU runtime, and its converter pnnx."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from mslite_tool.backends.base import Crash
from mslite_tool.backends.converting import Conversion, ConvertingRuntime
from mslite_tool.backends.cutting import Opened
from mslite_tool.extras import import_extra
from mslite_tool.graph import Array

_FILES = {
    "ncnnparam": "ncnn.param", "ncnnbin": "ncnn.bin", "ncnnpy": "ncnn.txt",
    "pnnxparam": "pnnx.param", "pnnxbin": "pnnx.bin", "pnnxpy": "pnnx.txt", "pnnxonnx": "pnnx.onnx",
}  # fmt: skip
_NO_BATCH = 233  # ncnn's number for it


class Ncnn(ConvertingRuntime):
    name = title = "ncnn"
    formats = ("ONNX",)
    packages = {"ncnn": "ncnn", "pnnx": "pnnx"}  # noqa: RUF012
    fp16_option = "fp16=1"

    @staticmethod
    def open(conversion: Conversion) -> Opened:
        library, batch_axes = import_extra("ncnn", "ncnn"), _convert(conversion)
        net = library.Net()
        net.opt.num_threads = conversion.threads
        if conversion.is_exact:  # by default, some layers round to float16 on any processor that can
            net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        if net.load_param(_FILES["ncnnparam"]) or net.load_model(_FILES["ncnnbin"]):
            raise Crash("it cannot load the converted model")

        def run(inputs: Sequence[Array]) -> list[Array]:
            results = []
            with net.create_extractor() as extractor:
                for name, value in ((f"in{number}", each) for number, each in enumerate(inputs)):
                    value = np.ascontiguousarray(value, np.float32 if value.dtype.kind == "f" else np.int32)
                    extractor.input(name, library.Mat(value, batch_index=batch_axes.get(name, _NO_BATCH)).clone())
                for name in (f"out{number}" for number in range(len(conversion.outputs))):
                    status, result = extractor.extract(name)
                    if status or result.empty():
                        raise Crash("it gives no result")
                    results.append(np.array(result.numpy(batch_index=batch_axes.get(name, _NO_BATCH))))
            return results

        return run


def _convert(conversion: Conversion) -> dict[str, int]:
    """Returns the batch axis of each input and output, which only the example that pnnx writes tells."""
    spec = find_spec("pnnx")  # to import it would import PyTorch
    assert spec and spec.origin
    Path("model.onnx").write_bytes(conversion.model.read_bytes())  # it writes beside the model
    types = (f"{list(shape)}{dtype.kind}{8 * dtype.itemsize}".replace(" ", "") for _, shape, dtype in conversion.inputs)
    has_scalars = not all(shape for _, shape, _ in conversion.inputs)  # its option has no spelling for those
    shapes = [] if has_scalars else ["inputshape=" + ",".join(types).replace("b8", "bool")]
    files = (f"{key}={name}" for key, name in _FILES.items())
    command = [str(Path(spec.origin).with_name("pnnx")), "model.onnx", *shapes, "fp16=0", *conversion.options, *files]
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it has ONNX Runtime inside
    if subprocess.run(command, check=False).returncode or not Path(_FILES["ncnnpy"]).exists():
        raise Crash("its converter refuses the model")
    found = re.findall(r"\b((?:in|out)\d+)\.numpy\((?:\), )?batch_index=(\d+)", Path(_FILES["ncnnpy"]).read_text())
    return {name: int(axis) for name, axis in found}
