"""The search for a cause may be cut short or spare itself work. The verdict and the cause must not suffer."""

import signal
import subprocess
import sys

import numpy as np
import pytest

from mslite_tool.diagnosis import Verdict, examining
from mslite_tool.diagnosis.causes.contest import Contest
from mslite_tool.diagnosis.causes.depth import Depth
from mslite_tool.diagnosis.rounding import reruns
from mslite_tool.errors import blaming
from tests.diagnosis.devices import CNN, Net, blamed, kinds, normal, told
from tests.diagnosis.test_stored_weights import asymmetric, symmetric_nibbles

FAULTY = CNN.but(b2=CNN.weights["b2"] * 2)


def chain(blocks, alpha=0.2, classes=32):
    layers, weights, last = {}, {"head": normal(32, classes, seed=99)}, "x"
    for i in range(blocks):
        weights[f"w{i}"] = normal(32, 32, scale=0.24, seed=i)
        layers |= {f"p{i}": ("MatMul", f"{last} w{i}"), (last := f"a{i}"): ("LeakyRelu", f"p{i}", {"alpha": alpha})}
    return Net(layers | {"y": ("MatMul", f"{last} head")}, weights, normal(1, 32, seed=98))


def test_a_search_that_runs_out_of_memory_keeps_the_verdict(monkeypatch, tmp_path):
    def greedy(*_):
        with blaming("a layer"):
            np.empty(1 << 60, np.uint8)

    monkeypatch.setattr(examining, "explain", greedy)
    diagnosis = CNN.against(FAULTY.dump(), tmp_path)
    assert (diagnosis.verdict, blamed(diagnosis)) == (Verdict.FAIL, ["left"])
    assert any("ran out of memory" in each for each in diagnosis.warnings)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 1), (signal.SIGTERM, 143)])
def test_the_verdict_comes_first_and_outlasts_ctrl_c(tmp_path, number, status):
    np.save(tmp_path / "x.npy", CNN.x)
    np.savez(tmp_path / "dump.npz", **FAULTY.dump())
    (plugin := tmp_path / "slow.py").write_text(
        "import time, mslite_tool\nfrom mslite_tool.diagnosis import examining\n"
        "examining.explain = lambda *_: time.sleep(600)\nmslite_tool.custom_op('Unused')(lambda x: x)"
    )
    arguments = "calibration-diff", CNN.save(tmp_path / "m.onnx"), "dump.npz", "-i", "x.npy", "--plugin", plugin
    with subprocess.Popen(
        [sys.executable, "-m", "mslite_tool", *arguments],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as process:
        assert "'left'" in next(line for line in process.stderr if line.startswith("FAIL"))
        process.send_signal(number)
        report = process.communicate(timeout=60)[0]
    assert (process.returncode, "LEFT" in report and "was interrupted" in report) == (status, status == 1)


def test_a_mistake_in_every_layer_takes_few_contests(monkeypatch, tmp_path):
    outcomes, original = [], Contest.outcome
    monkeypatch.setattr(Contest, "outcome", lambda self: outcomes.append(original(self)) or outcomes[-1])
    diagnosis = chain(20).against(chain(20, alpha=0.1).dump(), tmp_path)
    assert "20 LeakyRelu layers" in told(diagnosis)[0].text and sum(map(bool, outcomes)) < 10


def test_a_layer_with_another_mistake_is_not_counted_with_the_rest(tmp_path):
    device = chain(8, alpha=0.1).but(a7=("LeakyRelu", "p7", {"alpha": 0.5}))
    assert "7 LeakyRelu layers" in told(chain(8).against(device.dump(), tmp_path))[0].text


@pytest.mark.parametrize(("place", "is_shallow"), [("head", True), ("w9", False)])
def test_only_an_error_of_the_last_layer_ends_the_deep_experiments(monkeypatch, tmp_path, place, is_shallow):
    refusals, original = [], Depth.rules_out
    monkeypatch.setattr(Depth, "rules_out", lambda *args: refusals.append(original(*args)) or refusals[-1])
    model = chain(12, classes=1024)
    weights = model.weights[place]
    diagnosis = model.against(model.but(**{place: weights + normal(*weights.shape, scale=0.05)}).dump("y"), tmp_path)
    assert (diagnosis.verdict, any(refusals), "attribute" in kinds(diagnosis)) == (Verdict.FAIL, is_shallow, False)


@pytest.mark.parametrize("rounded", [asymmetric, symmetric_nibbles])
def test_the_last_layers_pick_the_scheme_when_whole_runs_are_too_dear(monkeypatch, tmp_path, rounded):
    monkeypatch.setattr(reruns, "_SCHEME_WORK", 0)
    model = chain(12).but(x=normal(64, 32))
    device = model.but(**{name: rounded(w.T.copy()).T for name, w in model.weights.items()})
    assert model.against(device.dump("y"), tmp_path).examination.numerics.has_stored_weights


@pytest.mark.parametrize("last", [("Gemm", "a w1 b1"), ("Add", "a b1")])
def test_an_offset_from_outputs_alone_names_no_one_layer(tmp_path, last):
    layers = {"p": ("MatMul", "x w0"), "a": ("Tanh", "p"), "y": last}
    model = Net(layers, {"w0": normal(16, 16), "w1": normal(16, 16), "b1": normal(16)}, normal(64, 16))
    diagnosis = model.against(model.but(b1=normal(16)).dump("y"), tmp_path)
    assert diagnosis.verdict is Verdict.FAIL and not diagnosis.culprits[0].is_located


def test_an_epsilon_of_the_first_layer_is_not_taken_for_a_scale_of_the_input(tmp_path):
    def normed(epsilon):
        layers = {"n": ("LayerNormalization", "x g", {"epsilon": epsilon}), "y": ("MatMul", "n w")}
        return Net(layers, {"g": np.ones(32), "w": normal(32, 8, seed=0)}, normal(8, 32, scale=1, seed=1))

    assert kinds(normed(1e-2).against(normed(1e-5).save(tmp_path / "source.onnx"), tmp_path)) == ["attribute"]
