"""Small ONNX models for the screens and the pages."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from PIL import Image

CLASSES = ("across", "down", "slant")


def model_of(layers, shape, weights):
    """Each layer is (name, op, inputs, attributes), and writes NAME.out. The input is x."""
    graph = helper.make_graph(
        [helper.make_node(op, inputs, [f"{name}.out"], name, **attributes) for name, op, inputs, attributes in layers],
        "net",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(f"{layers[-1][0]}.out", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def write_stripes(folder):
    """A classifier of 24 pictures of stripes. int8.onnx was calibrated on 0 to 255, and they are fed as 0 to 1."""
    y, x = np.mgrid[:8, :8]
    patterns = np.array([y % 2, x % 2, (x + y) % 2])
    for number in range(24):
        (home := folder / "pictures" / CLASSES[number % 3]).mkdir(parents=True, exist_ok=True)
        pixels = patterns[number % 3] * (40 + 5 * number) + (x * 5 + y * 3 + number) % 7
        Image.fromarray(pixels.astype(np.uint8)).save(home / f"{number:02}.png")
    raw = (128 * patterns.reshape(3, 64) - 64).astype(np.int8)
    flat, fc = ("flat", "Flatten", ["x"], {}), ("fc", "Gemm", ["flat.out", "w"], {"transB": 1})
    onnx.save(model_of([flat, fc], [1, 1, 8, 8], {"w": raw / np.float32(256)}), folder / "float.onnx")
    layers = [
        ("w.real", "DequantizeLinear", ["w", "w.scale"], {}),
        ("x.quantised", "QuantizeLinear", ["x", "x.scale", "x.zero"], {}),
        ("x.real", "DequantizeLinear", ["x.quantised.out", "x.scale", "x.zero"], {}),
        ("flat", "Flatten", ["x.real.out"], {}),
        ("fc", "Gemm", ["flat.out", "w.real.out"], {"transB": 1}),
    ]
    weights = {"w": raw, "w.scale": np.float32(1 / 256), "x.scale": np.float32(1), "x.zero": np.uint8(0)}
    onnx.save(model_of(layers, [1, 1, 8, 8], weights), folder / "int8.onnx")
    return folder


def oracle_scores(folder, model):
    """ONNX Runtime's outputs, by the picture's name."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    runtime = onnxruntime.InferenceSession(folder / model, options)
    return {
        f"{path.parent.name}/{path.name}": runtime.run(None, {"x": pixels_of(path)})[0][0]
        for path in sorted(folder.glob("pictures/*/*.png"))
    }


def pixels_of(path):
    return np.asarray(Image.open(path), np.float32)[None, None] / 255
