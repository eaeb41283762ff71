import itertools

import numpy as np
import pytest

from mslite_tool.diagnosis import PRECISIONS, Thresholds, Verdict
from mslite_tool.errors import InputError
from tests.diagnosis.devices import CNN, Net, blamed, kinds, normal, numbered

FAULTY = CNN.but(w2=CNN.weights["w2"] * 1.03)


def channels_last(value):
    return np.moveaxis(value, 1, -1) if value.ndim == 4 else value


def bfloat(value):
    return ((value.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)


def int8(value):
    step = np.float32((max(value.max(), 0) - min(value.min(), 0)) / 255)
    return np.rint(value / step) * step


def each(convert):
    return lambda net: {name: convert(value) for name, value in net.dump().items()}


VIEWS = {
    "full": (Net.dump, "fp32"),
    "half": (lambda net: net.dump(half=True), "fp16"),
    "stored as half": (each(np.float16), "fp16"),
    "channels last": (each(channels_last), "fp32"),
    "flat": (each(np.ravel), "fp32"),
    "numbered": (lambda net: numbered(net.dump()), "fp32"),
    "numbered and sparse": (lambda net: numbered(net.dump("act left right y")), "fp32"),
    "numbered, half, channels last": (lambda net: numbered(each(lambda v: channels_last(v).astype("e"))(net)), "fp16"),
    "layer names": (lambda net: {name.upper(): value for name, value in net.dump().items()}, "fp32"),
    "four decimals": (each(lambda value: value.round(4)), "4-decimal text"),
}


@pytest.mark.parametrize("view", VIEWS)
def test_only_the_faulty_layer_is_blamed(view, tmp_path):
    dump, precision = VIEWS[view]
    healthy = CNN.against(dump(CNN), tmp_path)
    assert (healthy.passed, healthy.numerics.precision.name, healthy.hints, healthy.unmatched) == (
        True,
        precision,
        (),
        (),
    )
    faulty = CNN.against(dump(FAULTY), tmp_path)
    assert blamed(faulty) == ["left"]
    assert faulty.checks["y"].accumulated.relative_l2 > faulty.checks["y"].local.relative_l2


@pytest.mark.parametrize(("convert", "precision"), [(bfloat, "bf16"), (int8, "int8")])
def test_coarse_grids_are_recognised(convert, precision, tmp_path):
    healthy = CNN.against(each(convert)(CNN), tmp_path)
    assert (healthy.passed, healthy.numerics.precision.name) == (True, precision)
    assert blamed(CNN.against(each(convert)(CNN.but(w2=CNN.weights["w2"].mT)), tmp_path)) == ["left"]


def test_raw_integers_get_a_scale_fitted(tmp_path):
    raw = each(lambda v: np.rint((v - min(v.min(), 0)) / (v.max() - min(v.min(), 0)) * 255).astype(np.uint8))(CNN)
    diagnosis = CNN.against(raw, tmp_path)
    assert diagnosis.verdict == "pass"
    assert str(diagnosis.checks["left"].pair) == "name, scale fitted"


def test_the_flag_overrules_the_grid(tmp_path):
    assert not CNN.against(CNN.dump(half=True), tmp_path, precision=PRECISIONS["fp32"]).passed


def test_outputs_alone_leave_the_layers_unchecked(tmp_path):
    diagnosis = CNN.against(CNN.dump("y", half=True), tmp_path)
    assert diagnosis.summary == "1 output consistent with fp16 noise; layers unchecked"
    assert diagnosis.unchecked == tuple(CNN.layers)[:-1]


def test_independent_faults_are_reported_apart(tmp_path):
    dump = FAULTY.but(b1=np.zeros(8), w4=CNN.weights["w4"] * 2).dump()
    assert blamed(CNN.against(dump, tmp_path)) == ["stem", "left", "y"]


def test_one_hidden_fault_is_reported_once_with_its_span(tmp_path):
    diagnosis = CNN.against(CNN.but(mean=normal(8)).dump("stem gate right y"), tmp_path)
    [culprit] = diagnosis.culprits
    assert (culprit.tensor, [layer.name for layer in culprit.span]) == ("gate", ["NORM", "ACT"])
    assert not culprit.is_located


def test_one_wrong_element_is_found(tmp_path):
    dump = CNN.dump("act right", half=True)
    dump["right"][0, 3, 4, 5] += 0.0625
    diagnosis = CNN.against(dump, tmp_path)
    assert diagnosis.culprits[0].check.worst[0].index == (0, 3, 4, 5)


def test_cancellation_is_no_fault(tmp_path):
    net = Net({"a": ("Add", "x big"), "b": ("Sub", "a big"), "y": ("Tanh", "b")}, {"big": 100.5})
    diagnosis = net.against(net.dump("y", half=True), tmp_path)
    assert diagnosis.verdict == "pass"
    assert diagnosis.checks["y"].local.relative_l2 > 0.01


@pytest.mark.parametrize("half", [False, True])
def test_an_attention_mask_hides_no_fault_and_raises_no_alarm(half, tmp_path):
    mask = np.where(np.arange(10) < 4, 0, np.finfo(np.float32).min)
    layers = {"scores": ("MatMul", "x w"), "masked": ("Add", "scores mask"), "y": ("Softmax", "masked")}
    net = Net(layers, {"w": normal(10, 10), "mask": mask})
    assert net.against(net.dump("masked y", half), tmp_path).verdict == "pass"
    assert blamed(net.against(net.but(w=net.weights["w"] * 1.03).dump("masked y", half), tmp_path)) == ["masked"]


def test_a_device_that_sums_in_half_precision(tmp_path):
    weights = {name: normal(1024, 1024, scale=1 / 32) for name in "uvw"}
    net = Net({"a": ("MatMul", "x u"), "b": ("MatMul", "a v"), "y": ("MatMul", "b w")}, weights, normal(1, 1024))

    def on_device(weights):
        values = [net.x.astype(np.float16)]
        for w in weights.values():
            values.append(np.add.accumulate(values[-1].T * w.astype(np.float16))[-1:])
        return dict(zip("aby", values[1:], strict=True))

    assert net.against(on_device(weights), tmp_path).summary == "3 tensors consistent with fp16 (sums too) noise"
    assert blamed(net.against(on_device(weights | {"v": weights["v"] * 1.1}), tmp_path)) == ["b"]


def test_a_few_small_faults_are_not_taken_for_half_precision_sums(tmp_path):
    names = ["x", *(f"t{i}" for i in range(6))]
    layers = {name: ("MatMul", f"{source} {name}w") for source, name in itertools.pairwise(names)}
    net = Net(layers, {f"{name}w": normal(512, 512, scale=1 / 22) for name in layers}, normal(1, 512))
    faulty = net.but(**{name: net.weights[name] * 1.008 for name in ("t0w", "t2w", "t4w")})
    assert blamed(net.against(faulty.dump(half=True), tmp_path)) == ["t0", "t2", "t4"]


def test_a_wrong_shape_fails(tmp_path):
    dump = CNN.dump()
    [culprit] = CNN.against(dump | {"pool": dump["pool"][..., :-1]}, tmp_path).culprits
    assert culprit.check.reason == "its shape is [1, 8, 6, 5], not [1, 8, 6, 4]"


def test_a_stored_input_is_checked_too(tmp_path):
    other = CNN.but(x=CNN.x[:, ::-1].copy())
    diagnosis = CNN.against({"x": other.x, **other.dump()}, tmp_path)
    assert (blamed(diagnosis), kinds(diagnosis), diagnosis.culprits[0].layer) == (["x"], ["input-channel-order"], None)


def test_matching_nothing_is_an_error(tmp_path):
    with pytest.raises(InputError, match="matches no tensor"):
        CNN.against({"other": np.ones((7, 7), np.float32)}, tmp_path)


def test_the_map_overrules_names(tmp_path):
    dump = CNN.dump()
    dump["left"], dump["right"], dump["mix"] = dump["right"], dump["left"], dump["mix"] * 2
    diagnosis = CNN.against(dump, tmp_path, pairs=("left=right", "RIGHT=left", "mix="))
    assert (diagnosis.passed, diagnosis.unchecked, diagnosis.unmatched) == (True, ("mix",), ("mix",))
    assert diagnosis.verdict_on(diagnosis.comparison.graph.producers["mix"]) is Verdict.UNCHECKED


@pytest.mark.parametrize(
    ("strict", "lax"),
    [
        (Thresholds(atol=1e-3), Thresholds(atol=1)),
        (Thresholds(atol=1e-4, rtol=1e-3), Thresholds(atol=0.1, rtol=0.1)),
        (Thresholds(max_bias=0.5), Thresholds(max_bias=50)),
        (Thresholds(min_cosine=0.9999999), Thresholds(min_cosine=0.99)),
    ],
)
def test_thresholds_replace_the_verdict(strict, lax, tmp_path):
    assert blamed(CNN.against(FAULTY.dump(), tmp_path, thresholds=strict))[0] == "left"
    assert CNN.against(FAULTY.dump(), tmp_path, thresholds=lax).verdict == "pass"


@pytest.mark.parametrize("runtime", ["onnxruntime", "reference"])
def test_another_runtime(runtime, tmp_path):
    assert CNN.against(runtime, tmp_path).summary == "10 tensors consistent with fp32 noise"


@pytest.mark.parametrize("names", ["norm left mix y", "stem left gate right y", "act left right pool y"])
def test_a_nameless_tensor_beyond_recognition_is_placed_by_those_after_it(names, tmp_path):
    dump = CNN.but(w2=-CNN.weights["w2"], b2=-CNN.weights["b2"]).dump(names)
    diagnosis = CNN.against(numbered(dump), tmp_path)
    assert (blamed(diagnosis), diagnosis.unmatched) == (["left"], ())


def test_half_precision_in_one_output_excuses_the_layers_that_it_shares(tmp_path):
    net = Net(CNN.layers | {"a": ("Sin", "mix"), "b": ("Cos", "mix")}, CNN.weights, outputs=["y", "a", "b"])
    dump = net.dump("mix y", half=True)
    assert net.against({"y": dump["y"], "a": np.sin(dump["mix"]), "b": np.cos(dump["mix"])}, tmp_path).verdict == "pass"
