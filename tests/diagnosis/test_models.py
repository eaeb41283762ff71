"""One model against another: conversions and quantised twins."""

import itertools

import numpy as np
import pytest
from onnxruntime import quantization

from mslite_tool import samples
from mslite_tool.backends import RunOptions, open_runtime
from mslite_tool.importers import read_model
from mslite_tool.tensorio.dumps import write_dump
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.samples import first_sample
from tests.diagnosis.devices import CNN, Net, blamed, diagnose, kinds, normal
from tests.importers.tflite import files


def on_litert():
    graph = read_model(samples.TFLITE.model)
    feeds = first_sample(graph, FeedSpec((str(samples.TFLITE.input),))).values
    return graph, feeds, open_runtime("litert", graph, RunOptions(plain_kernels=True)).run(feeds, graph.layer_outputs)


def quantised(net, path, layout):
    class Reader(quantization.CalibrationDataReader):
        feeds = iter([{"x": net.x}])

        def get_next(self):
            return next(self.feeds, None)

    # Without VNNI, ONNX Runtime's default session saturates on weights of all eight bits.
    options = {"quant_format": quantization.QuantFormat[layout], "reduce_range": True}
    quantization.quantize_static(net.save(path), path, Reader(), **options)
    return path


@pytest.mark.parametrize("layout", ["QDQ", "QOperator"])
def test_a_quantised_twin_passes_unless_it_is_faulty(layout, tmp_path):
    healthy = CNN.against(twin := quantised(CNN, tmp_path / "twin.onnx", layout), tmp_path)
    assert (healthy.passed, healthy.numerics.precision.name) == (True, "int8")
    np.save(tmp_path / "x.npy", CNN.x)
    assert diagnose(twin, tmp_path / "model.onnx", tmp_path / "x.npy").verdict == "pass"
    assert diagnose(twin, "onnxruntime", tmp_path / "x.npy").verdict == "pass"
    faulty = quantised(CNN.but(w2=CNN.weights["w2"].mT), tmp_path / "faulty.onnx", layout)
    assert blamed(CNN.against(faulty, tmp_path))[0] == "left"


@pytest.mark.parametrize("view", ["named", "numbered", "half"])
def test_the_float_tensors_of_a_qdq_model_pass(view, tmp_path):
    graph = read_model(quantised(CNN, tmp_path / "twin.onnx", "QDQ"))
    dump = open_runtime("onnxruntime", graph).run({"x": CNN.x}, graph.layer_outputs)
    floats = {name: dump[name] for name in graph.layer_outputs if name in dump and dump[name].dtype == np.float32}
    if view == "numbered":
        floats = {f"t{i}": value for i, value in enumerate(floats.values())}
    np.savez(tmp_path / "dump.npz", **{k: v.astype("e" if view == "half" else "f") for k, v in floats.items()})
    diagnosis = diagnose(graph, tmp_path / "dump.npz", {"x": CNN.x})
    assert (diagnosis.passed, diagnosis.unmatched) == (True, ())


@pytest.mark.parametrize("names", [None, "y"])
def test_a_quantised_embedding_table_passes(names, tmp_path):
    layers = {"rows": ("Gather", "table ids"), "y": ("Add", "rows x")}
    net = Net(layers, {"table": normal(50, 16), "ids": np.arange(6)}, normal(6, 16))
    np.savez(tmp_path / "float.npz", x=net.x, **net.dump(names))
    quantization.quantize_dynamic(net.save(tmp_path / "twin.onnx"), tmp_path / "twin.onnx")
    diagnosis = diagnose(tmp_path / "twin.onnx", tmp_path / "float.npz", tmp_path / "float.npz")
    assert (diagnosis.passed, diagnosis.numerics.precision.name) == (True, "int8")
    assert diagnosis.checks["y"].accumulated.relative_l2 > 1e-3


def test_the_layer_with_an_outlying_weight_is_the_noisiest(tmp_path):
    weights = CNN.weights["w3"].copy()
    net = CNN.but(w3=weights, shift=np.where(np.arange(8) == 0, -50, CNN.weights["shift"]))
    weights[:, 0] = 30  # meets a channel that is always zero, and only widens the scale
    first, *others = net.against(quantised(net, tmp_path / "twin.onnx", "QOperator"), tmp_path).quantisation
    assert first.layer.name == "RIGHT"
    assert first.share + sum(each.share for each in others) == pytest.approx(1)


@pytest.mark.parametrize(("second", "passed"), [(3 * 1.1 / 1.2, True), (3, False)])
def test_tensors_that_only_look_alike_are_not_paired(second, passed, tmp_path):
    ours = Net({"a": ("Mul", "x u"), "b": ("Mul", "a v"), "y": ("Sin", "b")}, {"u": 1.1, "v": 3})
    theirs = Net({"p": ("Mul", "x u"), "q": ("Mul", "p v"), "z": ("Sin", "q")}, {"u": 1.2, "v": second})
    assert blamed(ours.against(theirs.save(tmp_path / "other.onnx"), tmp_path)) == ([] if passed else ["a"])


def test_the_samples_across_formats():
    assert diagnose(samples.TFLITE.model, samples.ONNX.model, samples.TFLITE.input).verdict == "pass"
    assert diagnose(samples.TFLITE.model, "litert", samples.TFLITE.input).verdict == "pass"
    faulty = diagnose(samples.FAULTY.model, samples.TFLITE.model, samples.FAULTY.input)
    assert faulty.culprits[0].layer.name == samples.FAULTY_LAYER


def test_a_converter_that_drops_a_slope(shared_cases):
    case = shared_cases / "ms/ppocr_cls"
    forward = diagnose(case / "model.ms", case / "source.onnx")
    assert [culprit.layer.name for culprit in forward.culprits] == [f"HardSigmoid@{i}" for i in range(9)]
    assert "alpha 0.2 instead of 0.1667" in forward.hints[0].text
    backward = diagnose(case / "source.onnx", case / "model.ms")
    assert [culprit.layer.name for culprit in backward.culprits] == [f"HardSigmoid@{i}" for i in range(9)]


@pytest.mark.parametrize(
    ("model", "reference", "precision"),
    [
        ("ms/resnet8/model.ms", "ms/resnet8/source.tflite", "fp32"),
        ("ms/resnet8_fp16/model.ms", "ms/resnet8/source.tflite", "fp16"),
        ("ms/resnet8_w5_packed/model.ms", "ms/resnet8/source.tflite", "int5"),
        ("tflite/mlperf_resnet8_i8/model.tflite", "tflite/mlperf_resnet8_f32/model.tflite", "int8"),
        ("tflite/mlperf_kws_f32/model.tflite", "tflite/mlperf_kws_i8/model.tflite", "int8"),
    ],
)
def test_healthy_twins_pair_every_layer(model, reference, precision, shared_cases):
    diagnosis = diagnose(shared_cases / model, shared_cases / reference)
    assert (diagnosis.culprits, diagnosis.numerics.precision.name, diagnosis.unchecked) == ((), precision, ())
    assert diagnosis.verdict == ("inconclusive" if precision == "int5" else "pass")  # 5 bits change this one answer


def test_a_model_with_quantised_weights_is_held_to_its_own_dump(tmp_path):
    names = ["x", "a", "b", "y"]
    layers, weights = {}, {"step": 0.002}
    for source, name in itertools.pairwise(names):
        layers |= {f"{name}w": ("DequantizeLinear", f"{name}q step"), name: ("MatMul", f"{source} {name}w")}
        weights[f"{name}q"] = np.clip(normal(16, 16, scale=50), -127, 127).astype(np.int8)
    net = Net(layers, weights, normal(4, 16))
    assert net.against(net.dump("a b y"), tmp_path).verdict == "pass"
    dump = net.dump("a b y")
    assert blamed(net.against(dump | {"y": dump["y"] * 1.002}, tmp_path)) == ["y"]


@pytest.mark.parametrize(("steps", "passed"), [(1, True), (2, False)])
def test_a_fused_activation_earns_no_second_step(steps, passed, tmp_path):
    graph, feeds, dump = on_litert()
    layer = next(layer for layer in graph.layers if {"conv", "clip"} <= {node.op for node in layer.nodes})
    source, name = layer.inputs[0], layer.outputs[0]
    moved = np.where(dump[name] > 0, dump[name] - steps, dump[name])
    np.savez(tmp_path / "dump.npz", **{source: dump[source], name: moved})
    assert diagnose(graph, tmp_path / "dump.npz", feeds, pairs=("probabilities=",)).passed == passed


def test_a_dump_folder_gives_the_input_that_its_first_node_took(tmp_path):
    graph = read_model(CNN.save(tmp_path / "model.onnx"))
    (folder := tmp_path / "dump").mkdir()
    write_dump(folder, "STEM", "input", 0, np.moveaxis(CNN.x, 1, -1), "NHWC")
    write_dump(folder, "Y", "output", 0, CNN.dump()["y"], "NHWC")
    assert diagnose(graph, folder, []).verdict == "pass"


@pytest.mark.parametrize("gain", [1, 1.04])
def test_a_bit_exact_device_is_owed_little_inside_a_span(gain, tmp_path):
    graph, feeds, dump = on_litert()
    sparse = {name: dump[name] for index in (0, 1, 2, 3, 10, 12) for name in graph.layers[index].outputs}
    [last] = graph.layers[12].outputs
    zero = graph.tensors[last].quant.zero_point
    sparse[last] = np.rint((sparse[last].astype(float) - zero) / gain + zero).astype(np.int8)
    np.savez(tmp_path / "dump.npz", **sparse)
    assert blamed(diagnose(graph, tmp_path / "dump.npz", feeds)) == [last] * (gain != 1)


def test_outputs_are_paired_by_the_names_in_their_signatures(tmp_path):
    def save(name, aliases, types):
        x = files.fed(np.float32([1, 2, 3]))
        ops = [files.Op(kind, [x], [files.Tensor(np.float32, (3,))]) for kind in types]
        made = files.model(files.Net(ops, outputs=[op.outputs[0] for op in ops]))
        files.signed(made, "serve", 0, ["x"], aliases)
        (tmp_path / name).write_bytes(files.packed(made))
        return tmp_path / name

    ours, x = save("a.tflite", ["sin", "cos"], ["SIN", "COS"]), np.float32([1, 2, 3])
    assert diagnose(ours, save("b.tflite", ["cos", "sin"], ["COS", "SIN"]), x).verdict == "pass"
    assert diagnose(ours, {"cos": np.cos(x), "sin": np.sin(x)}, x).verdict == "pass"
    assert kinds(diagnose(ours, {"sin": np.cos(x), "cos": np.sin(x)}, x)) == ["output-order"]


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_zero_point_that_is_found_at_run_time_hides_no_fault(noise, tmp_path):
    net = Net({"y": ("MatMul", "x w")}, {"w": normal(32, 64)}, normal(14, 32))
    quantization.quantize_dynamic(net.save(tmp_path / "twin.onnx"), tmp_path / "twin.onnx")
    other = net.but(w=net.weights["w"] + noise * normal(32, 64)).save(tmp_path / "float.onnx")
    assert diagnose(tmp_path / "twin.onnx", other, net.x).passed == (not noise)
