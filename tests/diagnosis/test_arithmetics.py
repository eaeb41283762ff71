"""Healthy devices pass, and the report names the arithmetic that they use."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16

from mslite_tool.diagnosis import Verdict
from tests.diagnosis.devices import CNN, Net, attention, blamed, diagnose, kinds, normal
from tests.diagnosis.mobile import IMAGE, Mobile, multiplier, on_litert, operand, source
from tests.importers.tflite import files


def tying_layer():
    """Its multiplier is an eighth, so one sum in eight is a tie, and each rounding breaks those in its own way."""
    rng = np.random.default_rng(0)
    x = files.fed(rng.integers(-20, 20, (1, 12, 12, 8)).astype(np.int8), (1.0, 0))
    w = files.constant(rng.integers(-4, 5, (8, 1, 1, 8)).astype(np.int8), (1.0, 0))
    bias = files.constant(np.zeros(8, np.int32), (1.0, 0))
    settings = files.options("Conv2D", strideW=1, strideH=1)
    return files.Op("CONV_2D", [x, w, bias], [files.Tensor(np.int8, (1, 12, 12, 8), (8.0, 0))], settings)


@pytest.mark.parametrize(
    ("kernels", "name"), [("reference", "the format's reference"), ("xnnpack", "XNNPACK's"), ("ruy", "ruy's")]
)
def test_each_of_literts_kernels_is_known_bit_for_bit(kernels, name, tmp_path):
    op = tying_layer()
    (tmp_path / "m.tflite").write_bytes(content := files.packed(files.model(op)))
    diagnosis = diagnose(tmp_path / "m.tflite", on_litert(content, op.inputs[0].value, kernels), op.inputs[0].value)
    assert (diagnosis.summary, diagnosis.could_miss) == (f"1 tensor bit-exact with {name} rounding", 0)


def test_a_whole_model_is_bit_exact_with_xnnpack(tmp_path):
    model = Mobile()
    diagnosis = diagnose(model.save(tmp_path / "m.tflite"), model.run("xnnpack", layers=True), model.x)
    assert diagnosis.summary == "9 tensors bit-exact with XNNPACK's rounding"


@pytest.mark.parametrize("layers", [False, True])
def test_an_accelerator_with_short_multipliers_passes(layers, tmp_path):
    model, device = Mobile(), Mobile(faults={i: multiplier(1 + (-1) ** i * 2**-11) for i in range(7)})
    diagnosis = diagnose(model.save(tmp_path / "m.tflite"), device.run(layers=layers), model.x)
    assert (diagnosis.verdict, kinds(diagnosis)) == (Verdict.PASS, [])
    assert "consistent with int8 noise" in diagnosis.summary


@pytest.mark.parametrize(("dtype", "name"), [(np.int8, "int8"), (np.int16, "int16")])
def test_an_integer_twin_passes_either_way_round_unless_it_is_faulty(dtype, name, tmp_path):
    net = source(softmax=True)
    twin, floats = Mobile(dtype, softmax=True).save(tmp_path / "twin.tflite"), net.save(tmp_path / "float.onnx")
    for diagnosis in (diagnose(twin, floats, IMAGE), diagnose(floats, twin, net.x)):
        assert diagnosis.summary.startswith(f"10 tensors consistent with {name} noise")
    Mobile(dtype, softmax=True, faults={2: operand(2, np.zeros_like)}).save(twin)
    assert (blamed(diagnose(twin, floats, IMAGE)), blamed(diagnose(floats, twin, net.x))) == (["mobile/r2"], ["r2"])


def test_a_float_model_passes_against_the_dump_of_an_int16_device(tmp_path):
    graph, device = source(), Mobile(np.int16)
    scales = {op.outputs[0].fields["name"]: op.outputs[0].quant[0] for op in device.ops}
    dump = {name.removeprefix("mobile/"): y * np.float32(scales[name]) for name, y in device.run(layers=True).items()}
    assert graph.against(dump, tmp_path).summary.startswith("9 tensors consistent with int16 noise")


@pytest.mark.parametrize(("masked", "passed"), [(2, True), (3, False)])
def test_a_half_precision_twin_may_have_a_smaller_mask(masked, passed, tmp_path):
    net = attention(1)
    twin = net.but(hidden=np.where(np.arange(6) < 6 - masked, 0, -65504.0))
    half = convert_float_to_float16(twin.proto(net.outputs), max_finite_val=65504, keep_io_types=True)
    onnx.save(half, tmp_path / "half.onnx")
    assert net.against(tmp_path / "half.onnx", tmp_path).passed == passed
    assert diagnose(tmp_path / "half.onnx", tmp_path / "model.onnx", net.x).passed == passed


def with_short_products(net):
    """Each layer alone on ONNX Runtime, with the factors of products rounded to TF32."""

    def short(values):
        return ((np.float32(values).view(np.uint32) + 0x1000) & np.uint32(0xFFFFE000)).view(np.float32)

    known = {**net.weights, "x": net.x}
    for name, (op, inputs, *attributes) in net.layers.items():
        first, *others = inputs.split()
        operands = {each: known[each] for each in others}
        if op in ("Conv", "MatMul"):
            operands[others[0]] = short(operands[others[0]])
        x = short(known[first]) if op in ("Conv", "MatMul") else known[first]
        known |= Net({name: (op, " ".join(["x", *others]), *attributes)}, operands, x).dump()
    return {name: known[name] for name in net.layers}


def test_tf32_is_recognised_and_hides_no_fault(tmp_path):
    assert CNN.against(with_short_products(CNN), tmp_path).summary == "10 tensors consistent with TF32 noise"
    assert blamed(CNN.against(with_short_products(CNN.but(w2=CNN.weights["w2"] * 1.02)), tmp_path)) == ["left"]


def four_bit(net, path, accuracy_level=0, swapped=False):
    """The net's first layer as a MatMulNBits, in blocks of 32."""
    blocks = net.weights["w"].T.reshape(64, -1, 32)
    scales = np.abs(blocks).max(-1) / 7
    levels = (np.rint(blocks / scales[..., None]) + 8).astype(np.uint8)
    low, high = levels[..., int(swapped) :: 2], levels[..., 1 - swapped :: 2]
    model, settings = net.proto(net.outputs), {"K": 128, "N": 64, "bits": 4, "block_size": 32}
    node = helper.make_node("MatMulNBits", "xqs", "h", "H", None, "com.microsoft", accuracy_level=accuracy_level)
    node.attribute.extend(helper.make_attribute(*each) for each in settings.items())
    model.graph.node[0].CopyFrom(node)
    del model.graph.initializer[:]
    model.graph.initializer.extend(map(numpy_helper.from_array, (low | high << 4, scales.ravel()), "qs"))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    return path


WIDE = Net({"h": ("MatMul", "x w"), "y": ("Relu", "h")}, {"w": normal(128, 64, seed=0)}, normal(4, 128, seed=1))


@pytest.mark.parametrize("swapped", [False, True])
def test_a_four_bit_twin_passes_unless_its_nibbles_are_swapped(swapped, tmp_path):
    twin, floats = four_bit(WIDE, tmp_path / "twin.onnx", swapped=swapped), WIDE.save(tmp_path / "float.onnx")
    for diagnosis in (diagnose(twin, floats, WIDE.x), diagnose(floats, twin, WIDE.x)):
        assert (diagnosis.numerics.precision.name, blamed(diagnosis)) == ("int4", ["h"] * swapped)


def test_onnx_runtimes_int8_activations_pass(tmp_path):
    twin = four_bit(WIDE, tmp_path / "twin.onnx", accuracy_level=4)
    assert diagnose(twin, "onnxruntime", WIDE.x).verdict is Verdict.PASS


def test_a_hybrid_layer_is_not_excused_the_noise_of_weights_that_both_sides_share(tmp_path):
    rng = np.random.default_rng(0)
    x, nibbles = files.fed(normal(4, 64)), rng.integers(0, 256, 32 * 32).astype(np.uint8)
    w = files.constant(nibbles, (0.05, 0), type=files.schema.TensorType.INT4, shape=(32, 64))
    op = files.Op("FULLY_CONNECTED", [x, w, None], [files.Tensor(np.float32)], files.options("FullyConnected"))
    (tmp_path / "m.tflite").write_bytes(files.packed(files.model(op)))
    levels = np.stack([(nibbles << 4).view(np.int8) >> 4, nibbles.view(np.int8) >> 4], -1).reshape(32, 64)
    diagnosis = diagnose(tmp_path / "m.tflite", {"t2": x.value @ levels.T * np.float32(0.05)}, x.value)
    assert (diagnosis.summary, diagnosis.could_miss < 0.05) == ("1 tensor consistent with int8 noise", True)


def test_the_rounding_of_one_huge_product_is_no_gain(tmp_path):
    x, w = normal(40, 16), normal(16, 16)
    x[:, 0], w[0, 0] = 250 + normal(40), 1 + 0.49 * 2**-10
    net = Net({"y": ("MatMul", "x w")}, {"w": w}, x)
    diagnosis = net.against({"y": (x @ np.float16(w)).astype(np.float16)}, tmp_path)
    assert (diagnosis.verdict, kinds(diagnosis)) == (Verdict.PASS, [])


@pytest.mark.parametrize("seed", range(4))
def test_three_times_the_error_of_four_bit_rounding_is_no_noise(seed, tmp_path):
    """The inputs are positive, so that weights which all moved alike would add up."""
    net = WIDE.but(x=np.abs(normal(4, 128, seed=seed)), w=normal(128, 64, seed=seed + 10))
    twin, floats = four_bit(net, tmp_path / "twin.onnx"), net.save(tmp_path / "float.onnx")
    assert blamed(diagnose(twin, floats, net.x)) == []
    model = onnx.load(twin)
    scales = numpy_helper.to_array(model.graph.initializer[1])
    model.graph.initializer[1].CopyFrom(
        numpy_helper.from_array(scales * np.resize(np.float32([0.72, 1.28]), scales.size), "s")
    )
    onnx.save(model, twin)
    assert blamed(diagnose(twin, floats, net.x)) == ["h"]
