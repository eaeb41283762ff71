"""What the code around a model does to its inputs, its outputs and its state."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from mslite_tool.diagnosis import Verdict
from tests.diagnosis.devices import CNN, PICTURE, SAME, Net, diagnose, kinds, normal, told
from tests.diagnosis.mobile import Mobile
from tests.importers.tflite import files
from tests.importers.tflite.test_recurrent import lstm_inputs, sequence

PHOTO = Image.fromarray(np.random.default_rng(5).integers(0, 256, (30, 50, 3), np.uint8))
CLASSIFIER = Net(CNN.layers | {"p": ("Softmax", "y")}, CNN.weights)
MAP = Net({"c": ("Conv", "x w", SAME), "y": ("Tanh", "c")}, {"w": normal(8, 3, 3, 3, seed=0)})


def assert_told(diagnosis, kind, text):
    [hint] = told(diagnosis)
    assert (diagnosis.verdict, hint.kind) == (Verdict.FAIL, kind)
    assert text in hint.text


def test_unsigned_bytes_in_a_signed_input(tmp_path):
    model = Mobile()
    diagnosis = diagnose(model.save(tmp_path / "m.tflite"), model.run("xnnpack", x=model.x ^ -128), model.x)
    assert_told(diagnosis, "input-type", "unsigned bytes")


def test_a_signed_output_read_as_unsigned(tmp_path):
    model = Mobile()
    dump = {name: y.view(np.uint8) for name, y in model.run().items()}
    assert_told(diagnose(model.save(tmp_path / "m.tflite"), dump, model.x), "output-type", "signed and unsigned")


def letterboxed(photo):
    canvas = Image.new("RGB", (10, 12), (114,) * 3)
    canvas.paste(photo.resize((10, 6), Image.Resampling.BILINEAR), (0, 3))
    return canvas


def in_float(photo):
    bands = (band.convert("F").resize((10, 12), Image.Resampling.BILINEAR) for band in photo.split())
    return np.stack(list(bands), -1)


def against_picture(prepare, folder):
    PHOTO.save(folder / "photo.png")
    x = np.moveaxis(np.asarray(prepare(PHOTO), np.float32) / 255, -1, 0)[None]
    return diagnose(CNN.save(folder / "m.onnx"), CNN.but(x=x).dump("y"), folder / "photo.png")


@pytest.mark.parametrize(
    ("prepare", "text"),
    [
        (lambda photo: photo.resize((10, 12), Image.Resampling.NEAREST), "nearest"),
        (lambda photo: photo.resize((10, 12), Image.Resampling.BICUBIC), "bicubic"),
        (letterboxed, "letterbox: it keeps its aspect ratio, and is padded with 114 on both sides"),
    ],
)
def test_a_picture_resized_in_another_way(prepare, text, tmp_path):
    assert_told(against_picture(prepare, tmp_path), "input-resize", text)


def test_a_picture_resized_in_float_passes(tmp_path):
    assert against_picture(in_float, tmp_path).verdict is Verdict.PASS


@pytest.mark.parametrize(
    ("x", "kind", "text"),
    [
        (PICTURE[:, :, ::-1], "input-orientation", "upside down"),
        (PICTURE[..., ::-1], "input-orientation", "mirrored"),
        (PICTURE * 0, "input-mix-up", "never written"),
        (PICTURE / 255, "input-scale", "divided by 255 once more"),
    ],
)
def test_a_frame_that_is_fed_wrongly(x, kind, text, tmp_path):
    assert_told(CNN.against(CNN.but(x=x.copy()).dump("y"), tmp_path), kind, text)


@pytest.mark.parametrize(
    ("net", "op", "text"),
    [
        (CLASSIFIER, "Softmax", "a softmax applied again"),
        (CNN, "Softmax", "a softmax applied after"),
        (CNN, "Sigmoid", "sigmoid"),
    ],
)
def test_a_function_applied_after_the_model(net, op, text, tmp_path):
    [name] = net.outputs
    y = Net({"y": (op, "x")}, x=net.dump(name)[name]).dump()["y"]
    assert_told(net.against({name: y}, tmp_path), "output-function", text)


@pytest.mark.parametrize(
    ("store", "text"),
    [
        (lambda y: y.swapaxes(2, 3), "transposed as [0, 1, 3, 2]"),
        (lambda y: np.moveaxis(y.reshape(2, 4, 12, 10), 1, -1), "NC4HW4"),
        (lambda y: np.pad(y, [(0, 0)] * 3 + [(0, 6)]).ravel()[: y.size], "rows padded to a multiple of"),
    ],
)
def test_the_same_values_in_another_order(store, text, tmp_path):
    y = MAP.dump("y")["y"]
    assert_told(found := MAP.against({"y": store(y).reshape(y.shape)}, tmp_path), "element-order", text)
    assert found.summary == "the reference has the values of output 'y' in another order"


def test_an_order_without_a_rule_is_only_observed(tmp_path):
    y = MAP.dump("y")["y"]
    shuffled = np.random.default_rng(0).permutation(y.ravel()).reshape(y.shape)
    assert_told(MAP.against({"y": shuffled}, tmp_path), "pattern", "the same values")


def test_a_whole_buffer_with_padded_channels_passes_with_a_warning(tmp_path):
    net = MAP.but(w=normal(6, 3, 3, 3))
    padded = np.pad(net.dump("y")["y"][0], [(0, 2), (0, 0), (0, 0)])
    diagnosis = net.against({"y": np.moveaxis(padded.reshape(2, 4, 12, 10), 1, -1).ravel()}, tmp_path)
    assert diagnosis.verdict is Verdict.PASS
    assert "NC4HW4" in diagnosis.warnings[0]


def test_a_converter_may_reorder_the_weights_in_place_of_a_transpose(tmp_path):
    layers = {name: CNN.layers[name] for name in list(CNN.layers)[:-2]}
    layers |= {"t": ("Transpose", "pool", {"perm": [0, 2, 3, 1]}), "flat": ("Flatten", "t"), "y": CNN.layers["y"]}
    weights = CNN.weights["w4"].reshape(8, 6, 5, 10).transpose(1, 2, 0, 3).reshape(240, 10)
    other = Net(layers, CNN.weights | {"w4": weights}).save(tmp_path / "source.onnx")
    assert CNN.against(other, tmp_path).verdict is Verdict.PASS
    assert kinds(CNN.but(w4=weights).against(other, tmp_path)) == ["element-order"]


def after_runs(gains, folder):
    """An LSTM on LiteRT, which has run on multiples of the input before."""
    rng = np.random.default_rng(0)
    inputs = [x := sequence(rng, False), *lstm_inputs(rng, "float", "plain")]
    settings = files.options("UnidirectionalSequenceLSTM", fusedActivationFunction=files.TANH)
    op = files.Op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [files.Tensor(np.float32)], settings)
    (folder / "m.tflite").write_bytes(content := files.packed(files.model(op)))
    device = Interpreter(model_content=content)
    device.allocate_tensors()
    for gain in (*gains, 1):
        device.set_tensor(0, x.value * gain)
        device.invoke()
    return diagnose(folder / "m.tflite", {"y": device.get_tensor(device.get_output_details()[0]["index"])}, x.value)


@pytest.mark.parametrize("runs", [2, 3])
def test_state_left_by_the_runs_before(runs, tmp_path):
    assert_told(after_runs([1] * (runs - 1), tmp_path), "state", f"run {runs} on the same input")


def test_state_left_by_another_input_is_suggested_and_not_claimed(tmp_path):
    assert after_runs([], tmp_path).verdict is Verdict.PASS
    [hint] = after_runs([-1], tmp_path).hints
    assert hint.kind == "next-step"
    assert "reset" in hint.text
