import json

import onnx

from mslite_tool import samples
from tests.cli.onnx_files import LOOP, write_onnx

DENSE = "g (float[N, 2] x) => (float[N, 3] y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> { [dense] y = MatMul(x, w) }"


def test_json_has_shapes_parameters_and_macs(cli, tmp_path):
    report = json.loads(cli("inspect", write_onnx(tmp_path / "m.onnx", DENSE), "--shape", "5,2", "--json", "-").out)
    assert (report["schema"], report["format"], report["parameters"], report["macs"]) == (1, "ONNX", 6, 30)
    assert report["inputs"] == [
        {"name": "x", "dtype": "float32", "shape": [5, 2], "declared_shape": ["N", 2], "quantisation": None}
    ]
    (layer,) = report["layers"]
    assert (layer["name"], layer["op"], layer["outputs"][0]["shape"]) == ("dense", "MatMul", [5, 3])


def test_the_table_states_the_shape_that_it_assumed(cli, tmp_path):
    lines = [" ".join(line.split()) for line in cli("inspect", write_onnx(tmp_path / "m.onnx", DENSE)).out.split("\n")]
    assert "x float32 [1, 2] [N, 2]" in lines
    assert "0 dense MatMul float32 [1, 3] 6 6 20 B" in lines


def test_quantised_tensors_give_their_scale(cli):
    report = json.loads(cli("inspect", samples.TFLITE.model, "--json", "-").out)
    (softmax,) = next(layer["outputs"] for layer in report["layers"] if layer["op"] == "SOFTMAX")
    assert softmax["quantisation"] == {"scales": [1 / 256], "zero_points": [-128], "axis": None}


def test_layers_in_bodies_are_listed(cli, tmp_path):
    report = json.loads(cli("inspect", write_onnx(tmp_path / "m.onnx", LOOP), "--json", "-").out)
    assert {layer["name"]: layer["parent"] for layer in report["layers"]} == {
        "loop": None,
        "keep": "loop",
        "double": "loop",
    }
    assert report["layers"][-1]["outputs"][0]["shape"] == [2]


def test_every_unsupported_layer_is_listed(cli, tmp_path):
    graph = "g (float[2] x) => (float[2] y) { [one] a = mine.Foo(x) [two] b = mine.Bar(a) [three] y = mine.Foo(b) }"
    model = write_onnx(tmp_path / "m.onnx", graph)
    inspected, ran = cli("inspect", model), cli("run", model)
    assert (inspected.code, ran.code) == (0, 2)
    assert "3 layers cannot run" in inspected.out and "'one', 'three'" in inspected.out
    assert all(f"'{name}'" in ran.err for name in ("one", "two", "three"))


def test_a_model_that_refuses_the_default_shape_still_opens(cli, tmp_path):
    model = write_onnx(tmp_path / "m.onnx", DENSE.replace("[N, 2] x", "[N, K] x"))
    result = cli("inspect", model)
    assert result.code == 0 and "dense" in result.out and "--shape" in result.err
    assert cli("inspect", model, "--shape", "1,9").code == 2


def test_names_stay_whole_and_stay_text(cli, tmp_path):
    model = onnx.load(write_onnx(tmp_path / "m.onnx", DENSE))
    model.graph.node[0].name = "[red]:smile:\x1b[2J" + "long/" * 80
    onnx.save(model, tmp_path / "m.onnx")
    assert "[red]:smile:\\x1b[2J" + "long/" * 80 + "  MatMul" in cli("inspect", tmp_path / "m.onnx").out


def test_a_skipped_tensor_is_alive_until_its_last_reader(cli, tmp_path):
    graph = """g (float[10] x) => (float[10] y) <int64[1] three = {3}, int64[1] zero = {0}, int64[1] ten = {10}> {
        [grow] a = Tile(x, three) [relu] b = Relu(a) [cut] c = Slice(b, zero, ten) [skip] y = Add(c, x)
    }"""
    model = write_onnx(tmp_path / "m.onnx", graph)
    report = json.loads(cli("inspect", model, "--json", "-").out)
    assert [layer["live_bytes"] for layer in report["layers"]] == [160, 280, 200, 120]
    alive = [{"name": "a", "bytes": 120}, {"name": "b", "bytes": 120}, {"name": "x", "bytes": 40}]
    assert report["peak_activations"] == {"bytes": 280, "layer": "relu", "tensors": alive}
    assert "peak at 280 B, in relu" in cli("inspect", model).out


def test_a_body_adds_to_what_is_alive_around_it(cli, tmp_path):
    report = json.loads(cli("inspect", write_onnx(tmp_path / "m.onnx", LOOP), "--json", "-").out)
    assert [layer["live_bytes"] for layer in report["layers"]] == [16, 17, 25]


def test_no_peak_is_claimed_where_sizes_are_unknown(cli, tmp_path):
    model = write_onnx(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { a = mine.Foo(x) y = Relu(a) }")
    assert json.loads(cli("inspect", model, "--json", "-").out)["peak_activations"] is None


def test_a_layer_shows_its_module(cli, tmp_path):
    model = write_onnx(tmp_path / "m.onnx", DENSE.replace("[dense]", '["/head/fc/MatMul"]'))
    assert json.loads(cli("inspect", model, "--json", "-").out)["layers"][0]["module"] == "head.fc"
    assert "head.fc" in cli("inspect", model).out
