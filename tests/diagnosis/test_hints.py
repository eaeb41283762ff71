import numpy as np
import pytest

from tests.diagnosis.devices import CNN, PICTURE, SAME, Net, attention, blamed, causes, diagnose, kinds, normal, told
from tests.importers.onnx.models import on_onnxruntime, parse, saved

W = CNN.weights
MEAN, STD = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
SCRAMBLED = np.moveaxis(PICTURE, 1, -1).reshape(PICTURE.shape)


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (SCRAMBLED, PICTURE, ["input-layout"]),
        (PICTURE, SCRAMBLED, ["input-layout"]),
        (PICTURE[:, ::-1], PICTURE, ["input-channel-order"]),
        (PICTURE * 255, PICTURE, ["input-scale"]),
        (PICTURE, PICTURE * 2 - 1, ["input-scale"]),
        ((PICTURE - MEAN) / STD, PICTURE * 255, ["input-scale"]),
        (PICTURE[:, ::-1] * 255, (PICTURE - MEAN) / STD, ["input-channel-order", "input-scale"]),
    ],
)
def test_inputs_prepared_in_another_way(ours, theirs, expected, tmp_path):
    assert kinds(CNN.but(x=ours.copy()).against(CNN.but(x=theirs).dump("y"), tmp_path)) == expected


@pytest.mark.parametrize("names", [None, "y"])
@pytest.mark.parametrize(
    ("change", "layer", "text"),
    [
        ({"gate": ("HardSigmoid", "left", {"alpha": 0.25})}, "GATE", "alpha 0.25 instead of 0.2"),
        ({"norm": (*CNN.layers["norm"][:2], {"epsilon": 1e-3})}, "NORM", "epsilon 0.001 instead of 1e-05"),
        ({"left": ("Conv", "act w2 b2", {"pads": [0, 0, 2, 2]})}, "LEFT", "padding [[0, 2], [0, 2]]"),
        ({"act": ("Identity", "norm")}, "ACT", "ReLU left out"),
        ({"act": ("Gelu", "norm")}, "ACT", "GELU instead of ReLU"),
        ({"pool": ("AveragePool", "mix", CNN.layers["pool"][2] | {"count_include_pad": 1})}, "POOL", "count_pads True"),
        ({"w2": W["w2"].mT}, "LEFT", "kernel transposed"),
        ({"b2": np.zeros(8)}, "LEFT", "bias left out"),
        ({"w2": W["w2"] * 1.07}, "LEFT", "weights times 1.07"),
    ],
)
def test_a_changed_layer_is_found_even_from_the_output(change, layer, text, names, tmp_path):
    diagnosis = CNN.against(CNN.but(**change).dump(names), tmp_path)
    [culprit], [hint] = diagnosis.culprits, told(diagnosis)
    assert (culprit.layer.name, culprit.is_located) == (layer, True)
    assert text in hint.text


def test_the_same_mistake_in_every_layer_of_a_kind(tmp_path):
    def net(alpha):
        leaky = {"alpha": alpha}
        return Net(
            {
                "a": ("Conv", "x w1"),
                "b": ("LeakyRelu", "a", leaky),
                "c": ("Conv", "b w2"),
                "y": ("LeakyRelu", "c", leaky),
            },
            W,
        )

    [hint] = told(net(0.3).against(net(0.15).dump("y"), tmp_path))
    assert "all 2 LeakyRelu layers like 'B' with alpha 0.15 instead of 0.3" in hint.text


def test_softmax_axis(tmp_path):
    [hint] = told(Net({"y": ("Softmax", "x")}).against(Net({"y": ("Softmax", "x", {"axis": 1})}).dump(), tmp_path))
    assert "axis 1 instead of" in hint.text


def test_resize_coordinates(tmp_path):
    def net(coordinates):
        attributes = {"mode": "linear", "coordinate_transformation_mode": coordinates}
        return Net({"y": ("Resize", "x - scales", attributes)}, {"scales": [1, 1, 2, 3]})

    [hint] = told(net("half_pixel").against(net("align_corners").dump(), tmp_path))
    assert "align_corners instead of half_pixel" in hint.text


def bordered(y):
    y[..., -1] *= 0.5
    return y


@pytest.mark.parametrize(
    ("spoil", "kind", "text"),
    [
        (lambda y: y * 3, "factor", "times 3."),
        (lambda y: y + 0.25, "offset", "plus 0.25."),
        (lambda y: y + normal(8, 1, 1), "offset", "Each channel"),
        (lambda y: np.minimum(y, 0.4), "clipping", "above 0.4"),
        (lambda y: y * np.float32(np.arange(8) != 5)[:, None, None], "channels", "1 of 8 channels only: 5."),
        (bordered, "border", "1 deep"),
        (np.zeros_like, "all-zero", "reference is all zeros"),
        (lambda y: np.where(y > 0.5, np.nan, y), "non-finite", "we have none"),
    ],
)
def test_the_shape_of_the_error(spoil, kind, text, tmp_path):
    net = Net({"c": ("Conv", "x w1", SAME), "y": ("Sin", "c")}, W)
    [hint] = told(net.against({"y": spoil(net.dump()["y"])}, tmp_path))
    assert hint.kind == kind
    assert text in hint.text


def test_an_error_without_a_pattern_gets_no_hint(tmp_path):
    dump = CNN.dump("act left")
    diagnosis = CNN.against(dump | {"left": dump["left"] + normal(*dump["left"].shape)}, tmp_path)
    assert (blamed(diagnosis), kinds(diagnosis)) == (["left"], [])


def test_swapped_outputs(tmp_path):
    net = Net({"a": ("Exp", "x"), "b": ("Tanh", "x")}, outputs=["a", "b"])
    assert kinds(net.against(dict(zip("ba", net.dump().values(), strict=True)), tmp_path)) == ["output-order"]


def test_nan_is_traced_to_its_birth(tmp_path):
    net = Net({"c": ("Conv", "x w1"), "log": ("Log", "c"), "y": ("Abs", "log")}, W)
    y = net.dump()["y"]
    one_side, both = net.against({"y": np.nan_to_num(y)}, tmp_path), net.against({"y": y}, tmp_path)
    assert (blamed(one_side), kinds(one_side)) == (["log"], ["non-finite"])
    assert (both.passed, kinds(both)) == (True, ["non-finite"])
    assert "'LOG'" in both.hints[0].text


@pytest.mark.parametrize("names", [None, "y"])
def test_half_precision_overflow(names, tmp_path):
    net = Net({"a": ("Mul", "x k"), "power": ("Exp", "a"), "y": ("Log", "power")}, {"k": 14.5})
    diagnosis = net.against(net.dump(names, half=True), tmp_path)
    assert (blamed(diagnosis), kinds(diagnosis)) == (["power"], ["fp16-overflow"])


def test_zeros_on_both_sides_pass_with_a_warning(tmp_path):
    net = Net({"y": ("Floor", "x")})
    diagnosis = net.against(net.dump(), tmp_path)
    assert (diagnosis.passed, kinds(diagnosis)) == (True, ["all-zero"])


@pytest.mark.parametrize(("scale", "expected"), [(900, ["collapsed-range"]), (4, [])])
def test_channels_lost_to_a_shared_scale(scale, expected, tmp_path):
    net = Net({"y": ("Mul", "x scales")}, {"scales": [scale, scale, 1]}, PICTURE.reshape(1, -1, 3))
    step = np.float32(scale / 255)
    diagnosis = net.against({"y": np.rint(net.dump()["y"] / step) * step}, tmp_path)
    assert (diagnosis.passed, kinds(diagnosis)) == (not expected, expected)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(
    ("change", "layer", "text"),
    [
        ({"masked1": ("Identity", "scaled1")}, "MASKED1", "'mask' left out"),
        ({"root": 4.0}, "P0", "beta 0.5 instead of 1. It also matches all 3 Div layers like 'SCALED0'"),
    ],
)
def test_mistakes_in_attention_are_found_from_the_output(change, layer, text, half, tmp_path):
    net = attention()
    diagnosis = net.against(net.but(**change).dump("out2", half), tmp_path)
    [culprit], [hint] = diagnosis.culprits, told(diagnosis)
    assert culprit.layer.name == layer
    assert text in hint.text


def test_an_overflowing_mask_is_not_taken_for_the_fault(tmp_path):
    net = attention(1)
    diagnosis = net.against(net.but(root=4.0).dump("scores0 masked0", half=True), tmp_path)
    assert (blamed(diagnosis), kinds(diagnosis)) == (["masked0"], ["attribute"])


def test_the_tanh_form_of_a_spelled_out_gelu(tmp_path):
    net = attention(1)
    device = net.but(gelu0=("Gelu", "v0", {"approximate": "tanh"}))
    dump = device.dump("v0 gelu0")
    [hint] = told(net.against(dump | {"gelu0": 2 * dump["gelu0"]}, tmp_path))
    assert "'ERF0' (Erf) with the tanh form of GELU" in hint.text


def test_a_softmax_of_an_older_opset(tmp_path):
    old = Net(
        {"rows": ("Flatten", "x"), "p": ("Softmax", "rows"), "y": ("Reshape", "p s")}, {"s": np.array(PICTURE.shape)}
    )
    [hint] = told(Net({"y": ("Softmax", "x", {"axis": 1})}).against(old.dump("y"), tmp_path))
    assert "all axes from 1 on" in hint.text


def test_the_gates_of_an_lstm_in_another_order(tmp_path):
    weights = {"w": normal(1, 16, 3), "r": normal(1, 16, 4)}
    net = Net({"y": ("LSTM", "x w r", {"hidden_size": 4})}, weights, normal(5, 2, 3, scale=1))
    moved = {name: each.reshape(4, -1)[[0, 2, 3, 1]].reshape(each.shape) for name, each in weights.items()}
    [hint] = told(net.against(net.but(**moved).dump(), tmp_path))
    assert "stored in the order ifco" in hint.text


def test_an_input_that_was_scaled_twice(tmp_path):
    once = PICTURE * 2 - 1
    assert kinds(CNN.but(x=once).against(CNN.but(x=once * 2 - 1).dump("y"), tmp_path)) == ["input-scale"]


def test_a_saturated_output_confirms_no_hint(tmp_path):
    net = Net(
        {"a": ("Relu", "x"), "z": ("MatMul", "a w"), "y": ("Softmax", "z")}, {"w": np.eye(2)}, np.float32([[-20, 0]])
    )
    diagnosis = net.against({"y": np.float32([[1e-15, 1]])}, tmp_path)
    assert (diagnosis.passed, kinds(diagnosis)) == (False, [])


def test_swapped_outputs_of_different_shapes(tmp_path):
    net = Net(CNN.layers, W, outputs=["gate", "y"])
    swapped = dict(zip(["y", "gate"], net.dump("gate y").values(), strict=True))
    assert kinds(net.against(swapped, tmp_path)) == ["output-order"]


@pytest.mark.parametrize(("names", "culprit"), [("y", "root"), (None, "shifted")])
def test_the_birth_of_a_nan_is_told_whatever_its_cause(names, culprit, tmp_path):
    net = Net({"shifted": ("Sub", "x k"), "root": ("Sqrt", "shifted"), "y": ("Neg", "root")}, {"k": 0.5})
    diagnosis = net.against(net.but(k=-0.5).dump(names), tmp_path)
    [birth] = [hint.text for hint in diagnosis.hints if hint.kind == "non-finite"]
    assert (blamed(diagnosis), "first appears in layer 'ROOT'" in birth) == ([culprit], True)


@pytest.mark.parametrize(("gains", "expected"), [((1.2, 1.2), ["weights"]), ((1.2, 1.1), []), ((1.2, 1), [])])
def test_a_cause_must_hold_for_a_second_sample(gains, expected, tmp_path):
    net, samples = Net({"y": ("MatMul", "x w")}, {"w": normal(16, 40)}, normal(1, 16)), []
    (results := tmp_path / "results").mkdir()
    for index, gain in enumerate(gains):
        samples.append({"x": (x := normal(1, 16))})
        np.savez(results / f"{index}.npz", y=x @ net.weights["w"] * np.float32(gain))
    diagnosis = diagnose(net.save(tmp_path / "model.onnx"), results, samples)
    assert (blamed(diagnosis), [each.kind for each in causes(diagnosis)]) == (["y"], expected)


@pytest.mark.parametrize(("epsilon", "is_bound"), [(1e-3, False), (1e-12, True)])
def test_a_number_that_the_data_cannot_pin_down_is_given_as_a_bound(epsilon, is_bound, tmp_path):
    def net(epsilon):
        layers = {"h": ("Relu", "x"), "y": ("LayerNormalization", "h scale", {"epsilon": epsilon})}
        return Net(layers, {"scale": np.ones(10)})

    [hint] = told(net(1e-2).against(net(epsilon).dump(), tmp_path))
    assert "epsilon" in hint.text
    assert ("any value nearer to zero" in hint.text) == is_bound


def test_a_twins_cause_holds_for_a_second_sample_that_its_ranges_clip(tmp_path):
    text = "g (float[1,64] x) => (y) {{ {} }}"
    quantised = "h = LeakyRelu<alpha=0.6>(x) q = QuantizeLinear(h, step, zero) y = DequantizeLinear(q, step, zero)"
    twin = saved(parse(text.format(quantised), step=np.float32(0.02), zero=np.int8(0)), tmp_path)
    (folder := tmp_path / "float").mkdir()
    source = saved(parse(text.format("y = LeakyRelu<alpha=0.1>(x)")), folder)
    diagnosis = diagnose(twin, source, [{"x": normal(1, 64, scale=3)} for _ in range(2)])
    assert ["alpha 0.1 instead of 0.6" in hint.text for hint in told(diagnosis)] == [True]


@pytest.mark.parametrize("size", [1, 11])
def test_padding_that_hangs_on_the_size_holds_for_a_sample_of_another(size, tmp_path):
    text, w = "g (float[1,3,H,W] x) => (y) {{ y = Conv<strides=[2,2], {}>(x, w) }}", normal(8, 3, 3, 3)
    (results := tmp_path / "results").mkdir()
    device = saved(parse(text.format('auto_pad="SAME_UPPER"'), w=w), tmp_path)
    samples = [{"x": normal(1, 3, n, n)} for n in (10, size)]
    for index, sample in enumerate(samples):
        np.savez(results / f"{index}.npz", **on_onnxruntime(device, sample))
    model = saved(parse(text.format("pads=[1,1,1,1]"), w=w), tmp_path)
    assert [each.kind for each in causes(diagnose(model, results, samples))] == ["attribute"]
