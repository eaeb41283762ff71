import json
import pickle

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from numpy import float32

import mslite_tool
from mslite_tool import samples
from mslite_tool.importers import read_model
from tests.importers.tflite.files import Op, Tensor, fed, model, packed, signed

A, B = float32([1, 2, 3]), float32([10, 20, 40])


def two_signatures():
    """Each subgraph stores `b` before `a`."""
    made = model(*(Op(kind, [fed(B), fed(A)], [Tensor(float32, (3,))]) for kind in ("SUB", "DIV")))
    return signed(signed(made, "ratio", 1, ["b", "a"], ["y"]), "difference", 0, ["b", "a"], ["y"])


@pytest.fixture
def path(tmp_path):
    (tmp_path / "m.tflite").write_bytes(packed(two_signatures()))
    return tmp_path / "m.tflite"


@pytest.mark.parametrize("signature", ["difference", "ratio"])
def test_a_signature_runs_by_its_own_names(path, signature):
    expected = Interpreter(str(path)).get_signature_runner(signature)(a=A, b=B)["y"]
    loaded = mslite_tool.load(path, signature=signature)
    for feeds in ({"a": A, "b": B}, {"t1": A, "t0": B}, {"a": A, "t0": B}):
        np.testing.assert_allclose(loaded.run(feeds)["y"], expected, rtol=1e-6)


def test_the_default_is_the_first_subgraph_with_its_tensors_names(path):
    graph, outputs = read_model(path), mslite_tool.load(path).run({"a": A, "b": B})
    assert (graph.signature.name, graph.subgraph, graph.inputs) == ("difference", 0, ("t0", "t1"))
    assert list(outputs) == ["t2"] and pickle.loads(pickle.dumps(outputs))["y"].tolist() == (B - A).tolist()
    with pytest.raises(KeyError):
        outputs["z"]


def test_a_layer_is_named_alike_in_whichever_subgraph_its_signature_is(path):
    graph = read_model(path, "ratio")
    assert (graph.subgraph, [layer.name for layer in graph.layers]) == (1, ["DIV-0"])


def test_an_input_cannot_be_given_under_both_names(path):
    with pytest.raises(mslite_tool.Error, match=r"in its signature, \['a', 'b'\]"):
        mslite_tool.load(path).run({"a": A, "t1": A})


def test_a_tensors_own_name_wins_over_an_alias(path):
    path.write_bytes(packed(signed(model(Op("SUB", [fed(B), fed(A)], [Tensor(float32)])), "s", 0, ["t1", "t0"], ["y"])))
    assert mslite_tool.load(path).run({"t0": B, "t1": A})["y"].tolist() == (B - A).tolist()


def test_a_wrong_signature_is_told_the_right_ones(path):
    with pytest.raises(mslite_tool.Error, match="no signature 'sum'; it has 'ratio', 'difference'"):
        mslite_tool.load(path, signature="sum")
    with pytest.raises(mslite_tool.Error, match="only TFLite files have signatures"):
        mslite_tool.load(samples.ONNX.model, signature="sum")


def test_stale_signatures_do_not_stop_the_model(path):
    made = two_signatures()
    made.signatureDefs[0].subgraphIndex, made.signatureDefs[1].inputs[0].tensorIndex = 9, 99
    path.write_bytes(packed(made))
    graph = read_model(path)
    assert ([each.name for each in graph.signatures], graph.input_aliases) == (["difference"], {"b": "t0"})


def test_inspect_lists_every_signature(cli, path):
    lines = [" ".join(line.split()) for line in cli("inspect", path).out.split("\n")]
    assert {"ratio a, b y see it with --signature", "difference a, b y shown below", "t0 b float32 [3]"} <= set(lines)
    report = json.loads(cli("inspect", path, "--json", "-").out)
    assert report["signature"] == "difference"
    assert report["signatures"][0] == {
        "name": "ratio",
        "subgraph": 1,
        "inputs": {"a": "t1", "b": "t0"},
        "outputs": {"y": "t2"},
    }
