"""Changes to one layer that only its op's schema, or its own inputs and result, tell of. ONNX Runtime is the device."""

from typing import Literal

import numpy as np
import pytest

from mslite_tool.diagnosis.causes.layer import usual_changes
from mslite_tool.diagnosis.causes.layer.changes import Site
from mslite_tool.graph import Format, Graph, Layer, Tensor
from mslite_tool.ops import OPS, Operand, make_node
from mslite_tool.ops.registry import op
from mslite_tool.ops.rules import same_shape
from tests.diagnosis.devices import SAME, Net, causes, diagnose, normal, told
from tests.diagnosis.mobile import Mobile, operand
from tests.importers.onnx.models import ints, on_onnxruntime, parse, saved

X = normal(1, 4, 12, 12, scale=1, seed=1)
W = {
    "first": normal(4, 4, 3, 3, seed=2),
    "w": normal(4, 4, 3, 3, seed=3),
    "b": normal(4, seed=4),
    "last": normal(5, 4, 2, 2, seed=5),
    "gain": 1 + normal(12, seed=6),
    "scales": [1, 1, 2, 2],
}


def around(layer, **weights):
    """`y` is the layer, between two convolutions."""
    layers = {
        "a": ("Conv", "x first", SAME),
        "h": ("Tanh", "a"),
        "y": layer,
        "s": ("Sin", "y"),
        "z": ("Conv", "s last"),
    }
    return Net(layers, W | weights, X)


def answer(ours, theirs, shown, folder):
    reference = theirs.save(folder / "other.onnx") if shown == "model" else theirs.dump(shown)
    diagnosis = ours.against(reference, folder)
    [culprit] = diagnosis.culprits
    return [x.name for x in ((culprit.layer,) if culprit.is_located else culprit.span)], told(diagnosis)


def conv(**attributes):
    return "Conv", "h w b", attributes


CHANGES = {
    "dilations [1, 1] instead of [2, 2]": (conv(dilations=[2, 2], pads=[2] * 4), conv(**SAME)),
    "dilations [2, 2] instead of [1, 1]": (conv(**SAME), conv(dilations=[2, 2], pads=[2] * 4)),
    "kernel [5, 5] instead of [3, 3]": (
        ("MaxPool", "h", {"kernel_shape": [3, 3], **SAME}),
        ("MaxPool", "h", {"kernel_shape": [5, 5], "pads": [2] * 4}),
    ),
    "mode wrap instead of edge": (("Pad", "h pads", {"mode": "edge"}), ("Pad", "h pads", {"mode": "wrap"})),
    "exchanged": (("Sub", "h a"), ("Sub", "a h")),
    "reverse True instead of False": (("CumSum", "h two"), ("CumSum", "h two", {"reverse": 1})),
    "axis 2 instead of 3": (("CumSum", "h three"), ("CumSum", "h two")),
    "left out|transposed as|perm [0, 1, 2, 3]": (
        ("Transpose", "h", {"perm": [0, 1, 3, 2]}),
        ("Transpose", "h", {"perm": [0, 1, 2, 3]}),
    ),
    "minimum instead of maximum|Min 'Y' in its place": (("Max", "h x"), ("Min", "h x")),
    "floor instead of round|Floor 'Y' in its place": (("Round", "a"), ("Floor", "a")),
    "log softmax instead of softmax|LogSoftmax 'Y' in its place": (("Softmax", "h"), ("LogSoftmax", "h")),
    "upper False instead of True": (("Trilu", "h"), ("Trilu", "h", {"upper": 0})),
    "and coordinates asymmetric instead of half_pixel": (
        ("Resize", "h - scales"),
        ("Resize", "h - scales", {"mode": "linear", "coordinate_transformation_mode": "asymmetric"}),
    ),
    "starts [1] instead of [0], and ends [10] instead of [9]": (
        ("Slice", "h zero nine axis"),
        ("Slice", "h one ten axis"),
    ),
    "in place of 'a'|reads 'x'": (("Add", "h a"), ("Add", "h x")),
}
INTEGERS = {"pads": ints(0, 0, 1, 1, 0, 0, 1, 1), "two": np.array(2), "three": np.array(3), "axis": ints(3)}
INTEGERS |= {"one": ints(1), "zero": ints(0), "nine": ints(9), "ten": ints(10)}


@pytest.mark.parametrize("shown", ["z", None, "model"])
@pytest.mark.parametrize("text", CHANGES)
def test_a_change_is_named_against_each_kind_of_reference(text, shown, tmp_path):
    layers, hints = answer(*(around(each, **INTEGERS) for each in CHANGES[text]), shown, tmp_path)
    assert "Y" in layers and len(layers) <= 3
    assert any(hint.kind.is_cause and each in hint.text for hint in hints for each in text.split("|"))


def test_an_attribute_that_is_ignored_in_layers_that_have_other_values(tmp_path):
    def net(rates):
        layers, last = {}, "x"
        for at, rate in enumerate(rates):
            layers[f"c{at}"] = "Conv", f"{last} w", {"dilations": [rate] * 2, "pads": [rate] * 4}
            layers[last := f"t{at}"] = "Tanh", f"c{at}"
        return Net(layers, W, X)

    _, [hint] = answer(net([2, 3, 4]), net([1, 1, 1]), "t2", tmp_path)
    assert "all 3 Conv layers like 'C0' with its dilations ignored" in hint.text


def test_no_setting_is_named_that_changes_nothing(tmp_path):
    """At a whole factor, three ways of placing the pixels are one."""

    def net(**attributes):
        return around(("Resize", "h - scales", attributes))

    ours = net(mode="nearest", coordinate_transformation_mode="asymmetric")
    for theirs in (net(mode="cubic", coordinate_transformation_mode="asymmetric"), net(mode="linear")):
        _, [hint] = answer(ours, theirs, "z", tmp_path)
        assert "half_pixel_symmetric" not in hint.text and "pytorch" not in hint.text


def test_a_wrong_shape_is_evidence(tmp_path):
    def net(ceil_mode):
        return around(("MaxPool", "h", {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": ceil_mode}))

    layers, [hint] = answer(net(1), net(0), "z", tmp_path)
    assert (layers, "ceil_mode False instead of True" in hint.text) == (["Y"], True)


def test_time_taken_for_batch(tmp_path):
    weights = {"w": normal(1, 24, 5), "r": normal(1, 24, 8)}
    net = Net({"y": ("GRU", "x w r", {"hidden_size": 8})}, weights, normal(7, 1, 5, scale=1))
    apart = net.but(x=net.x.swapaxes(0, 1)).dump()["y"].swapaxes(0, 2)
    [hint] = causes(net.against({"y": apart}, tmp_path))
    assert "time and batch axes" in hint.text


def test_the_gates_of_a_gru_in_pytorchs_order(tmp_path):
    weights = {"w": normal(1, 24, 5), "r": normal(1, 24, 8), "b": normal(1, 48)}
    net = Net({"y": ("GRU", "x w r b", {"hidden_size": 8})}, weights, normal(7, 1, 5, scale=1))
    moved = {key: x.reshape(1 + (key == "b"), 3, -1)[:, [1, 0, 2]].reshape(x.shape) for key, x in weights.items()}
    [hint] = told(net.against(net.but(**moved).dump(), tmp_path))
    assert "order rzh instead of zrh" in hint.text


def test_the_other_layout_of_a_rotary_embedding(tmp_path):
    def net(order):
        layers = {}
        for name in "qk":
            layers |= {
                name: ("MatMul", f"x w{name}"),
                f"{name}1": ("Slice", f"{name} start half axis"),
                f"{name}2": ("Slice", f"{name} half end axis"),
                f"{name}3": ("Neg", f"{name}2"),
                f"{name}4": ("Concat", f"{name}3 {name}1", {"axis": 1}),
                f"{name}5": ("Mul", f"{name} cos"),
                f"{name}6": ("Mul", f"{name}4 sin"),
                f"{name}7": ("Add", f"{name}5 {name}6"),
            }
        angles = np.tile(np.arange(6)[:, None] * 0.5 ** np.arange(4), 2)
        weights = {"wq": normal(8, 8, seed=1)[:, order], "wk": normal(8, 8, seed=2)[:, order], "axis": ints(1)}
        weights |= {"start": ints(0), "half": ints(4), "end": ints(8), "cos": np.cos(angles), "sin": np.sin(angles)}
        return Net(layers | {"y": ("Gemm", "q7 k7", {"transB": 1})}, weights, normal(6, 8, scale=1, seed=3))

    _, [hint] = answer(net(np.arange(8)), net([0, 2, 4, 6, 1, 3, 5, 7]), "y", tmp_path)
    assert "adjacent pairs sorted into two halves" in hint.text


def test_a_concatenation_that_does_not_requantise(tmp_path):
    text = """g (float[1, 40] x) => (y) {{
        qa = QuantizeLinear(x, fine, zero) a = DequantizeLinear(qa, {}, zero)
        n = Neg(x) qb = QuantizeLinear(n, coarse, zero) b = DequantizeLinear(qb, coarse, zero)
        [joined] c = Concat<axis=1>(a, b)
        qc = QuantizeLinear(c, coarse, zero) y = DequantizeLinear(qc, coarse, zero) }}"""
    scales, x = (
        {"fine": np.float32(0.02), "coarse": np.float32(0.05), "zero": np.int8(0)},
        {"x": normal(1, 40, scale=1)},
    )
    copied = on_onnxruntime(saved(parse(text.format("coarse"), **scales), tmp_path), x)
    diagnosis = diagnose(saved(parse(text.format("fine"), **scales), tmp_path), copied, x)
    assert diagnosis.culprits[0].layer.name == "joined"
    assert "no requantisation" in causes(diagnosis)[0].text


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        (operand(1, lambda w: np.roll(w, 1)), "shifted on by one place in memory"),
        (operand(1, lambda w: np.concatenate([w[:-4], 0 * w[-4:]])), "the last 4 of the 24 channels"),
        (operand(1, lambda w: w & -32), "their 3 highest bits"),
        (operand(1, lambda w: w.clip(-60, 60)), "its weights"),
    ],
)
def test_integer_weights_are_described_in_the_files_layout(fault, text, tmp_path):
    model = Mobile()
    diagnosis = diagnose(model.save(tmp_path / "m.tflite"), Mobile(faults={2: fault}).run(layers=True), model.x)
    assert [each.layer.name for each in diagnosis.culprits] == ["CONV_2D-2"]
    assert text in told(diagnosis)[0].text


def quantised(w, bits):
    steps = np.abs(w).max((1, 2, 3), keepdims=True) / (2 ** (bits - 1) - 1)
    return np.rint(w / steps) * steps


DAMAGES = {
    "cut off after 100 of its 144": lambda w: w * (np.arange(144) < 100).reshape(w.shape),
    "reversed along axis 1": lambda w: w[:, ::-1],
    "transposed as [0, 2, 3, 1]": lambda w: np.moveaxis(w, 1, -1).reshape(w.shape),
    "rounded to 3 bits (symmetric, by channel)": lambda w: quantised(w, 3),
    "clipped to -0.3 and 0.3": lambda w: w.clip(-0.3, 0.3),
    "plus 0.05": lambda w: w + 0.05,
    "along axis 0 in another order": lambda w: w[[1, 0, 2, 3]],
    "wherever they are no larger than 0.1": lambda w: np.where(np.abs(w) < 0.2, 0, w),
    "a factor for each index along axis 0": lambda w: w * np.float32([1, 2, 0.5, 3])[:, None, None, None],
    "another checkpoint": lambda w: w + normal(*w.shape, scale=0.1, seed=9),
}


@pytest.mark.parametrize("shown", [None, "a h s z", "model"])
@pytest.mark.parametrize("text", DAMAGES)
def test_weights_are_recovered_and_described(text, shown, tmp_path):
    net = around(conv(**SAME))
    net = net.but(s=("Relu", "y"))
    layers, [hint, *_] = answer(net, net.but(w=DAMAGES[text](W["w"])), shown, tmp_path)
    assert layers == ["Y"]
    assert text in hint.text


def test_a_gain_is_recovered_and_claims_no_cause(tmp_path):
    net = around(("LayerNormalization", "h gain"))
    layers, [hint] = answer(net, net.but(gain=W["gain"] + normal(12)), "h s", tmp_path)
    assert (layers, hint.kind, "weights 'gain'" in hint.text) == (["Y"], "pattern", True)


def test_a_step_that_only_the_other_model_has(tmp_path):
    ours = Net({"a": ("Conv", "x first"), "z": ("Conv", "a last")}, W, X)
    theirs = Net({"c": ("Conv", "x first"), "d": ("Conv", "c last"), "e": ("Abs", "d"), "z": ("Sqrt", "e")}, W, X)
    _, [hint] = answer(ours, theirs, "model", tmp_path)
    assert (hint.kind, "Abs 'E' and Sqrt 'Z' after it" in hint.text) == ("missing-step", True)


def test_a_new_op_gets_its_experiments_from_its_signature():
    def tilt(x, offset=None, *, axis=-1, mirrored=False, edge="zero"): ...

    tilt.__annotations__ = {"axis": int, "mirrored": bool, "edge": Literal["zero", "wrap"]}
    try:
        op(shape=lambda x, *_, **__: same_shape(x))(tilt)
        node = make_node("tilt", ["x", "o"], "y", mirrored=True)
        tensors = {name: Tensor(name) for name in "xoy"}
        graph = Graph("g", Format.ONNX, ("x", "o"), ("y",), (Layer("t", "Tilt", ("x", "o"), ("y",), (node,)),), tensors)
        site = Site(graph.layers[0], node, dict.fromkeys("xoy", Operand(np.dtype("f"), (2, 3))), graph)
        texts = [each.text for each in usual_changes(site)]
    finally:
        del OPS["tilt"]
    expected = (
        "mirrored False instead of True",
        "its offset left out",
        "axis 0 instead of -1",
        "edge wrap instead of zero",
    )
    assert {*expected, "the tilt left out", "its two operands exchanged"} <= set(texts)
