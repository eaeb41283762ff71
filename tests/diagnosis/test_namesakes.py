"""Tensors of one name in a twin and its source, when quantisation has left their values far apart."""

import numpy as np
import onnx
from onnxruntime.quantization import quantize_dynamic

import mslite_tool
from tests.quantisation.models import parsed


def test_a_bias_shows_that_equal_names_are_no_chance(tmp_path):
    """One input is an outlier that no weight reads, so the first quantiser rounds all the others to zero."""
    random = np.random.default_rng(0)
    layers = " ".join(f"[m_{n}] p{n} = MatMul(x{n}, w{n}) [a_{n}] x{n + 1} = Add(p{n}, b{n})" for n in range(4))
    weights = {f"w{n}": random.normal(size=(32, 32)) / 6 for n in range(4)}
    weights |= {f"b{n}": random.normal(size=32) / 50 for n in range(4)}
    weights["w0"][0] = 0
    onnx.save(parsed(f"g (float[8, 32] x0) => (float[8, 32] x4) {{ {layers} }}", weights), tmp_path / "float.onnx")
    quantize_dynamic(tmp_path / "float.onnx", tmp_path / "int8.onnx")
    x = random.normal(size=(8, 32)).astype(np.float32)
    x[:, 0] = 1000
    report = mslite_tool.compare(tmp_path / "int8.onnx", tmp_path / "float.onnx", {"x0": x}).to_dict()
    pairs = {each["name"]: (each["reference_name"], each["matched_by"]) for each in report["tensors"]}
    assert [pairs.get(f"p{n}") for n in range(4)] == [(f"p{n}", "name") for n in range(4)]
