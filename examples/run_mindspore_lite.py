"""A runner for MindSpore Lite. An ONNX or TFLite model is converted first, so the converter is on trial too.

    mslite-tool calibration-diff model.onnx --input x.npy \
        --runner 'python3.7 examples/run_mindspore_lite.py {model} {inputs} {outputs}'

It needs only NumPy and the mindspore-lite package, whose version 2.0.0 is built for Python 3.7.
"""

import sys
import tempfile
from pathlib import Path

import mindspore_lite as lite
import numpy as np

SOURCES = {".onnx": lite.FmkType.ONNX, ".tflite": lite.FmkType.TFLITE}


def converted(model: Path, feeds: dict, folder: str) -> Path:
    converter = lite.Converter()
    converter.save_type = lite.ModelType.MINDIR_LITE
    converter.input_shape = {name: list(value.shape) for name, value in feeds.items()}
    if model.suffix == ".onnx":
        converter.input_format = lite.Format.NCHW  # or it would want its images turned
    converter.convert(SOURCES[model.suffix], str(model), str(Path(folder, "model")))
    return Path(folder, "model.ms")


def main(model: Path, inputs: Path, outputs: Path) -> None:
    feeds = dict(np.load(inputs))
    context, runtime = lite.Context(), lite.Model()
    context.target = ["cpu"]
    context.cpu.thread_num = 1  # with more, its int8 softmax gives other values in each run
    with tempfile.TemporaryDirectory() as folder:
        path = converted(model, feeds, folder) if model.suffix in SOURCES else model
        runtime.build_from_file(str(path), lite.ModelType.MINDIR_LITE, context)
    tensors = runtime.get_inputs()
    shapes = [list(feeds[each.name].shape) for each in tensors]
    if shapes != [list(each.shape) for each in tensors]:
        runtime.resize(tensors, shapes)
        tensors = runtime.get_inputs()
    for each in tensors:
        each.set_data_from_numpy(feeds[each.name])
    results = runtime.predict(tensors)
    np.savez(outputs / "results.npz", **{each.name: each.get_data_to_numpy() for each in results})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
