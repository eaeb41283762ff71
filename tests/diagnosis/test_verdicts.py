"""Pass, fail and inconclusive, and what each says to do next."""

import itertools
import json
import re

import numpy as np
import pytest

from mslite_tool.diagnosis import PRECISIONS, Verdict
from mslite_tool.reports.text import as_text
from tests.diagnosis.devices import CNN, PICTURE, Net, blamed, diagnose, kinds, normal, told
from tests.diagnosis.mobile import Mobile, multiplier, operand

NOISY = Net({"n": ("RandomNormalLike", "x"), "s": ("Add", "x n"), "y": ("Conv", "s w1")}, CNN.weights)


def shuffled(values):
    return np.random.default_rng(0).permutation(values.ravel()).reshape(values.shape)


SHUFFLED = operand(1, shuffled)


def advice(diagnosis):
    return " ".join(hint.text for hint in diagnosis.hints if hint.kind == "next-step")


@pytest.mark.parametrize(
    ("net", "device", "verdict", "statuses"),
    [(CNN, CNN, "pass", [0, 0]), (CNN, CNN.but(b2=np.ones(8)), "fail", [1, 1]), (NOISY, NOISY, "inconclusive", [0, 1])],
)
def test_only_a_pass_exits_with_0_unless_it_is_not_strict(net, device, verdict, statuses, cli, tmp_path):
    np.savez(tmp_path / "dump.npz", x=net.x, **device.dump("y"))
    for flags, status in zip([["--no-strict"], []], statuses, strict=True):
        done = cli("calibration-diff", net.save(tmp_path / "model.onnx"), tmp_path / "dump.npz", "--json", "-", *flags)
        report = json.loads(done.out)
        assert (done.code, report["verdict"], report["passed"]) == (status, verdict, not status)


def test_a_random_layer_takes_the_references_draw(tmp_path):
    faulty = NOISY.but(w1=CNN.weights["w1"] * 1.01)
    unknown = NOISY.against(faulty.dump("y"), tmp_path)
    assert unknown.verdict is Verdict.INCONCLUSIVE
    assert advice(unknown).startswith("Dump 'n'")
    assert NOISY.against(NOISY.dump("n y"), tmp_path).verdict is Verdict.PASS
    assert NOISY.against("onnxruntime", tmp_path).verdict is Verdict.PASS
    assert blamed(NOISY.against(faulty.dump("n y"), tmp_path)) == ["y"]


def test_an_error_that_a_lower_precision_would_explain_is_inconclusive(tmp_path):
    dump = {"y": CNN.dump("y")["y"] * (1 + normal(1, 10, scale=5e-4))}
    unsure = CNN.against(dump, tmp_path)
    assert (unsure.verdict, unsure.culprits) == (Verdict.INCONCLUSIVE, ())
    assert "--reference-precision" in advice(unsure)
    assert CNN.against(dump, tmp_path, precision=PRECISIONS["fp16"]).verdict is Verdict.PASS
    assert CNN.against(dump, tmp_path, precision=PRECISIONS["fp32"]).verdict is Verdict.FAIL


@pytest.mark.parametrize("seed", range(4))
def test_half_precision_noise_in_probabilities_is_not_taken_for_a_gain(seed, tmp_path):
    net = Net({"z": ("MatMul", "x w"), "y": ("Softmax", "z")}, {"w": normal(64, 3, seed=seed)}, normal(1, 64, scale=1))
    logits = net.dump("z", half=True)["z"]
    diagnosis = net.against(Net({"y": ("Softmax", "x")}, x=logits).dump(), tmp_path)
    assert diagnosis.verdict is not Verdict.FAIL


def test_following_the_advice_finds_the_layer(tmp_path):
    model, device = Mobile(), Mobile(faults={4: SHUFFLED})
    path, layers = model.save(tmp_path / "model.tflite"), list(device.run(layers=True).values())
    dump = device.run()
    for _ in range(2):
        diagnosis = diagnose(path, dump, model.x)
        assert (diagnosis.verdict, kinds(diagnosis)) == (Verdict.FAIL, [])
        assert "CONV_2D-4" in [layer.name for layer in diagnosis.culprits[0].span]
        asked = re.findall(r"'([A-Z_2]+-(\d))'", advice(diagnosis))
        dump |= {name: layers[int(place)] for name, place in asked}
    assert (len(diagnosis.culprits[0].span), asked) == (2, [])


def test_a_long_span_gets_a_few_tensors_to_dump_and_the_command(cli, tmp_path):
    np.savez(tmp_path / "out.npz", **CNN.but(w2=normal(8, 8, 3, 3)).dump("y"))
    np.save(tmp_path / "x.npy", CNN.x)
    done = cli("calibration-diff", CNN.save(tmp_path / "m.onnx"), tmp_path / "out.npz", "-i", tmp_path / "x.npy")
    [line] = [line for line in done.out.splitlines() if line.startswith("  next")]
    assert len(set(re.findall(r"'(\w+)'", line)) & set(CNN.layers)) == 4
    assert re.search(r"Then: mslite-tool calibration-diff \S*m.onnx dump.npz .*x.npy", line)


def test_a_pass_tells_how_large_a_fault_it_could_miss(tmp_path):
    dump = CNN.dump("y", half=True)
    least = CNN.against(dump, tmp_path).could_miss
    assert 2**-11 <= least < 0.02
    assert not CNN.against({"y": (dump["y"] * (1 + 5 * least)).astype(np.float16)}, tmp_path).passed


def test_a_tensor_near_zero_does_not_set_that_figure(tmp_path):
    layers = {"a": ("Sin", "x"), "b": ("Cos", "a"), "c": ("Sub", "b far"), "y": ("Sigmoid", "c")}
    net = Net(layers, {"far": 14.0}, PICTURE)
    dump = net.dump()
    diagnosis = net.against(dump | {"y": dump["y"] + normal(*PICTURE.shape, scale=3e-8)}, tmp_path)
    assert (diagnosis.verdict, [each.name for each in diagnosis.looser]) == (Verdict.PASS, ["y"])
    assert diagnosis.could_miss < 1e-3 < diagnosis.checks["y"].allowed
    assert "in 'y', whose values reach 2" in as_text(diagnosis)


def test_an_integer_output_just_beyond_all_rounding_is_inconclusive(tmp_path):
    model, device = Mobile(), Mobile(faults={0: operand(2, shuffled)})
    path = model.save(tmp_path / "model.tflite")
    unsure = diagnose(path, device.run("xnnpack"), model.x)
    assert (unsure.verdict, kinds(unsure)) == (Verdict.INCONCLUSIVE, [])
    assert advice(unsure).startswith("Dump the outputs of")
    assert blamed(diagnose(path, device.run("xnnpack", layers=True), model.x)) == ["mobile/r0"]


def test_an_integer_pass_that_is_not_exact_says_how_to_be_sure(tmp_path):
    model = Mobile()
    [(name, y)] = model.run().items()
    y[0, 0] += 2
    diagnosis = diagnose(model.save(tmp_path / "model.tflite"), {name: y}, model.x)
    assert diagnosis.verdict is Verdict.PASS
    assert "a small fault would look the same. Dump" in advice(diagnosis)


@pytest.mark.parametrize(
    ("fault", "layer"),
    [(SHUFFLED, 0), (operand(1, lambda w: w.clip(-50, 50)), 3), (operand(2, shuffled), 6)],
    ids=["weights shuffled", "weights clipped", "bias shuffled"],
)
def test_a_fault_that_no_hint_covers_gets_no_cause(fault, layer, tmp_path):
    model = Mobile()
    diagnosis = diagnose(model.save(tmp_path / "m.tflite"), Mobile(faults={layer: fault}).run("xnnpack"), model.x)
    assert (diagnosis.verdict, kinds(diagnosis), diagnosis.culprits[0].is_located) == (Verdict.FAIL, [], False)


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        (operand(2, np.zeros_like), "bias left out"),
        (operand(2, lambda b: b[::-1]), "reversed along axis 0"),
        (multiplier(1.3), "scale of its weights times 1.3"),
    ],
)
def test_a_known_fault_is_named_from_an_integer_output(fault, text, tmp_path):
    model = Mobile()
    diagnosis = diagnose(model.save(tmp_path / "m.tflite"), Mobile(faults={2: fault}).run("xnnpack"), model.x)
    assert "CONV_2D-2" in [layer.name for layer in diagnosis.culprits[0].span]
    assert text in diagnosis.hints[0].text


@pytest.mark.parametrize("count", [9, 40])
def test_one_mistake_in_many_layers_is_reported_once(count, tmp_path):
    def net(alpha):
        names = ["x", *(f"h{i}" for i in range(count))]
        layers = {}
        for last, name in itertools.pairwise(names):
            layers |= {f"{name}m": ("Mul", f"{last} gain"), name: ("LeakyRelu", f"{name}m", {"alpha": alpha})}
        return Net(layers, {"gain": -1.5}, PICTURE - 0.5)

    diagnosis = net(0.5).against(net(0.4).dump(), tmp_path)
    [hint] = told(diagnosis)
    assert diagnosis.summary.startswith(f"1 fault in {count} layers")
    assert "alpha 0.4 instead of 0.5" in hint.text
    mended = hint.edit.applied(diagnosis.comparison.graph)
    assert diagnose(mended, net(0.4).dump(), net(0.4).x).verdict == "pass"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38, 1e-44, 0])
@pytest.mark.parametrize("names", [None, "y"])
def test_extreme_values_raise_no_numpy_warning(value, names, tmp_path):
    dump = {name: np.full_like(each, value) for name, each in CNN.dump(names).items()}
    assert as_text(CNN.against(dump, tmp_path)).startswith("FAIL")


def test_the_tensors_to_dump_lie_between_residual_blocks(tmp_path):
    layers, last = {}, "x"
    for i in range(7):
        layers |= {f"a{i}": ("Sin", last), f"b{i}": ("Cos", f"a{i}"), f"sum{i}": ("Add", f"b{i} {last}")}
        last = f"sum{i}"
    net = Net(layers)
    asked = re.findall(
        r"'(\w+)'", advice(net.against(net.but(a3=("Atan", "sum2"), b3=("Sin", "a3")).dump(last), tmp_path))
    )
    assert [name[:3] for name in asked] == ["sum"] * 4


def test_a_dropout_in_training_mode_fails_if_the_reference_drops_nothing(tmp_path):
    layers = {"s": ("Sin", "x"), "on": ("Less", "half one"), "d": ("Dropout", "s half on"), "y": ("Cos", "d")}
    net = Net(layers, {"half": 0.5, "one": 1.0})
    diagnosis = net.against(net.but(d=("Identity", "s")).dump("y"), tmp_path)
    assert (diagnosis.culprits[0].layer.name, "training mode" in diagnosis.hints[0].text) == ("D", True)
    assert net.against(net.dump("y"), tmp_path).verdict is Verdict.INCONCLUSIVE


def test_a_pass_tells_what_it_has_assumed(tmp_path):
    dump = CNN.dump()
    fitted = CNN.against({"y": np.rint(dump["y"] / np.abs(dump["y"]).max() * 127).astype(np.int8)}, tmp_path)
    assert (fitted.verdict, "A scale was fitted" in fitted.warnings[0]) == (Verdict.PASS, True)
    stepped = CNN.against(dump | {"y": np.rint(dump["y"] * 50) / 50}, tmp_path)
    assert (stepped.verdict, "'y' lie on a grid" in stepped.warnings[0]) == (Verdict.PASS, True)


@pytest.mark.parametrize(("text", "verdict"), [("0.00 0.00 0.00", "inconclusive"), ("0.0041 0.0012 -0.0033", "pass")])
def test_text_with_too_few_digits_proves_nothing(text, verdict, tmp_path):
    net = Net({"y": ("Neg", "x")}, x=np.float32([-0.00412, -0.00118, 0.00331]))
    (tmp_path / "board.log").write_text(f"y: {text}\n")
    assert net.against(tmp_path / "board.log", tmp_path).verdict == verdict
