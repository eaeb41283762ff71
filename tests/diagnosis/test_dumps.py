"""Dumps that repeat tensors, that were read too late, or that show a step which the model lacks."""

import itertools

import numpy as np
import pytest

from tests.diagnosis.devices import CNN, SAME, Net, blamed, diagnose, kinds, normal, numbered
from tests.diagnosis.mobile import IMAGE, Mobile, operand, source, without_activation

FAULTS = {
    "": {},
    "left": {"w2": normal(8, 8, 3, 3, seed=0)},
    "right": {"w3": normal(8, 8, 1, 1, seed=1)},
    "y": {"w4": normal(240, 10, seed=2)},
}


@pytest.mark.parametrize("faulty", FAULTS)
def test_a_dump_that_has_every_tensor_twice(faulty, tmp_path):
    values = CNN.but(**FAULTS[faulty]).dump().values()
    dump = {f"t{i}{copy}": value for i, value in enumerate(values) for copy in "ab"}
    diagnosis = CNN.against(dump, tmp_path)
    assert (blamed(diagnosis), diagnosis.unchecked) == (faulty.split(), ())


@pytest.mark.parametrize("last", ["act", "y"])
def test_a_repeated_tensor_may_be_a_layer_that_the_device_skipped(last, tmp_path):
    net = Net(CNN.layers, CNN.weights, outputs=[last])
    dump = net.but(act=("Identity", "norm")).dump("stem norm act" if last == "act" else None)
    assert blamed(net.against(numbered(dump), tmp_path)) == ["act"]


def test_a_faulty_layer_is_blamed_and_not_the_idle_one_after_it(tmp_path):
    layers = {"a": ("Conv", "x w1"), "same": ("Identity", "a"), "b": ("Sin", "same"), "y": ("Conv", "b w2")}
    net = Net(layers, CNN.weights)
    assert blamed(net.against(numbered(net.but(w1=CNN.weights["w1"] * 1.05).dump()), tmp_path)) == ["a"]


@pytest.mark.parametrize("faulty", ["", "right", "y"])
def test_layers_that_work_in_place(faulty, tmp_path):
    dump = CNN.but(**FAULTS[faulty]).dump()
    diagnosis = CNN.against(dump | {"stem": dump["act"], "norm": dump["act"], "left": dump["gate"]}, tmp_path)
    assert (blamed(diagnosis), diagnosis.unchecked) == (faulty.split(), ("stem", "norm", "left"))
    assert "reused" in diagnosis.warnings[0]


def test_a_faulty_tensor_that_is_only_moved_is_not_taken_for_overwritten(tmp_path):
    diagnosis = CNN.against(CNN.but(pool=("MaxPool", *CNN.layers["pool"][1:]), w4=normal(240, 10)).dump(), tmp_path)
    assert (blamed(diagnosis), diagnosis.warnings) == (["pool", "y"], ())


@pytest.mark.parametrize("faulty", [None, 2, 6])
def test_tensors_read_from_an_arena_after_the_run(faulty, tmp_path):
    model, device = Mobile(), Mobile(faults={faulty: operand(2, np.zeros_like)})
    diagnosis = diagnose(model.save(tmp_path / "m.tflite"), device.run(layers=True, preserve=False), model.x)
    assert [each.layer.name for each in diagnosis.culprits] == [f"CONV_2D-{faulty}"] * bool(faulty)
    assert "experimental_preserve_all_tensors" in diagnosis.warnings[0]


@pytest.mark.parametrize("view", ["model", "output", "numbered"])
@pytest.mark.parametrize(("place", "layer"), [(3, "DEPTHWISE_CONV_2D-3"), (6, "CONV_2D-6")])
def test_an_activation_that_a_fused_layer_has_lost(place, layer, view, tmp_path):
    path, net = Mobile(np.float32, faults={place: without_activation}).save(tmp_path / "m.tflite"), source()
    views = {"model": net.save(tmp_path / "m.onnx"), "output": net.dump("logits"), "numbered": numbered(net.dump())}
    diagnosis = diagnose(path, views[view], IMAGE)
    assert [(each.layer.name, each.is_located) for each in diagnosis.culprits] == [(layer, True)]
    assert "ReLU6" in diagnosis.hints[0].text


def test_a_layer_that_the_model_lacks_is_one_fault_however_many_read_it(tmp_path):
    layers = {name: each for name, each in CNN.layers.items() if name != "act"}
    net = Net(layers, CNN.weights).but(left=("Conv", "norm w2 b2", SAME), right=("Conv", "norm w3"))
    diagnosis = net.against(CNN.dump(), tmp_path)
    assert (diagnosis.summary, kinds(diagnosis)) == (
        "layer 'NORM' (BatchNormalization) differs from the reference",
        ["missing-step"],
    )
    assert "it lacks ReLU after layer 'NORM'" in diagnosis.hints[0].text


def test_a_layer_that_reads_the_wrong_tensor(tmp_path):
    diagnosis = CNN.against(CNN.but(right=("Conv", "norm w3")).dump(), tmp_path)
    assert (blamed(diagnosis), kinds(diagnosis)) == (["right"], ["wiring"])
    assert "reads 'norm' in place of 'act'" in diagnosis.hints[0].text


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_cubes_keep_their_layout_after_a_gross_fault(seed, is_last, tmp_path):
    rng, names = np.random.default_rng(seed), ["x", *"abcdef"]
    layers = {name: ("Conv", f"{last} {name}w", SAME) for last, name in itertools.pairwise(names)}
    weights = {f"{name}w": rng.normal(size=(8, 8, 3, 3)) / 8 for name in layers}
    net = Net(layers, weights, rng.normal(size=(1, 8, 8, 8)).astype(np.float32))
    dump = net.but(cw=rng.normal(size=(8, 8, 3, 3)) / 8).dump()
    dump = {name: np.moveaxis(value, 1, -1) if is_last else value for name, value in dump.items()}
    assert blamed(net.against(dump, tmp_path)) == ["c"]
