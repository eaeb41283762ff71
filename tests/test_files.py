import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import mslite_tool
from mslite_tool.cli import main
from mslite_tool.files import FileBytes, borrowing_files
from tests.importers.onnx.models import on_onnxruntime, one_node, saved

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((1, 64, 40, 40), np.float32)


def save_model(path, shift):
    """Over a megabyte of weights, `shift` bytes further into the file, for a product and for other kernels."""
    shapes = {"w": (256, 64, 3, 3), "b": (256,), "scale": (1, 256, 38, 38)}
    weights = [numpy_helper.from_array(RANDOM.standard_normal(s, np.float32), name) for name, s in shapes.items()]
    nodes = [helper.make_node("Conv", ["x", "w", "b"], ["c"]), helper.make_node("Mul", ["c", "scale"], ["y"])]
    x, c, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xcy")
    graph = helper.make_graph(nodes, "g" + "_" * shift, [x], [c, y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return dict(zip("cy", onnxruntime.InferenceSession(path).run(None, {"x": X}), strict=True))


@pytest.mark.parametrize("shift", range(4))
def test_mapped_weights_run_at_any_address(tmp_path, shift):
    expected = save_model(tmp_path / "m.onnx", shift)
    with borrowing_files():
        model = mslite_tool.load(tmp_path / "m.onnx")
    for found in (model.run({"x": X}), model.trace({"x": X})):
        np.testing.assert_allclose(found["y"], expected["y"], atol=1e-5 * np.abs(expected["y"]).max())


@pytest.mark.parametrize("shift", range(4))
def test_a_mapped_dump_is_compared_at_any_address(tmp_path, shift):
    expected = save_model(tmp_path / "m.onnx", shift)
    expected["y"][0, 200, 7, 9] += 50
    np.savez(tmp_path / "dump.npz", **{"_" * (shift + 1): np.zeros(1)}, x=X, **expected)
    report = tmp_path / "report.json"
    assert main(["calibration-diff", f"{tmp_path}/m.onnx", f"{tmp_path}/dump.npz", "--json", str(report)]) == 1
    assert [each["tensor"] for each in json.loads(report.read_text())["culprits"]] == ["y"]


def test_parts_end_with_the_file(tmp_path):
    (path := tmp_path / "data").write_bytes(content := RANDOM.bytes(2 << 20))
    with borrowing_files():
        mapped = FileBytes(path)
    for each in (mapped, FileBytes(path)):
        assert each.read(5, 7).tobytes() == content[5:12]
        assert each.read(len(content) - 3, 1 << 40).tobytes() == content[-3:]
        assert each.read(1 << 40, 4).size == 0


@pytest.mark.parametrize("name", ["t.npy", "t.npz", "t.bin"])
def test_tensors_outlive_their_file(tmp_path, name):
    """A mapping would end the process, so this runs in another."""
    values = np.ones(2 << 20, np.uint8)
    {"npy": np.save, "npz": np.savez, "bin": lambda path, x: x.tofile(path)}[name[-3:]](tmp_path / name, values)
    script = (
        "import pathlib, sys; from mslite_tool.tensorio.reading import read_tensors;"
        "path = pathlib.Path(sys.argv[1]); (tensor,) = read_tensors(path).values();"
        "path.write_bytes(b''); print(tensor.sum())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / name], text=True) == f"{values.size}\n"


@pytest.mark.parametrize("rewrite", ["open(path, 'wb').close()", "open(path, 'r+b').write(b'?')"])
def test_a_file_rewritten_during_a_comparison_is_named(tmp_path, rewrite):
    """The reference rewrites it, which is as good as another program doing so just then."""
    save_model(tmp_path / "m.onnx", 0)
    np.save(path := tmp_path / "x.npy", np.repeat(X, 3, 0))
    (tmp_path / "ref.py").write_text(
        f"import numpy\ndef f(x):\n    path = {str(path)!r}\n    {rewrite}\n"
        "    return {'y': numpy.full((3, 256, 38, 38), x.sum())}"
    )
    command = [sys.executable, "-m", "mslite_tool", "calibration-diff", tmp_path / "m.onnx", f"{tmp_path}/ref.py:f"]
    done = subprocess.run([*command, "-i", path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"error: {path}: it was rewritten" in done.stderr


def test_more_files_than_descriptors(tmp_path):
    for index in range(40):
        with (tmp_path / f"{index}.bin").open("wb") as file:
            file.truncate(1 << 20)
    script = (
        "import pathlib, resource, sys; from mslite_tool.files import FileBytes;"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32));"
        "print(len([FileBytes(path, borrow=True).read() for path in pathlib.Path(sys.argv[1]).iterdir()]))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "40\n"


def test_a_cache_of_links_is_compared_with_onnxruntime(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    save_model(blobs / "m.onnx", 0)
    onnx.save(onnx.load(blobs / "m.onnx"), blobs / "m.onnx", save_as_external_data=True, location="w.bin")
    for number, name in enumerate(("m.onnx", "w.bin")):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / str(number)))
    np.save(tmp_path / "x.npy", X)
    assert main(["calibration-diff", f"{snapshot}/m.onnx", "onnxruntime", "--input", f"{tmp_path}/x.npy"]) == 0


def test_an_operator_s_definition_opens_no_file(tmp_path, monkeypatch):
    """It has no path, and the working folder of a large data set is big enough to be taken for mappable."""
    monkeypatch.setattr("mslite_tool.files._WORTH_MAPPING", 0)
    model, feeds = one_node("MeanVarianceNormalization", X[:, :2], opset=13)
    with borrowing_files():
        found = mslite_tool.load(path := saved(model, tmp_path)).run(feeds)
    np.testing.assert_allclose(found["y0"], on_onnxruntime(path, feeds)["y0"], atol=1e-4)
