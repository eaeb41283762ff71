"""Weights in and beside the file, and files that are damaged."""

import mmap

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import mslite_tool
from mslite_tool.errors import LimitError, ModelError
from mslite_tool.importers import read_model
from tests.importers.onnx.models import floats, ints, noise, one_node, parse, saved

W = noise(5)


def with_weight(tensor):
    model = parse("g () => (float[5] y) { y = Identity(w) }", opset=21)
    model.graph.initializer.append(tensor)
    return model


def external(location, dims=(5,), **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return with_weight(tensor)


def weight_of(model, folder):
    return read_model(saved(model, folder)).tensors["w"].data


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("kind", ["FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE", "INT4", "UINT8", "INT64", "BOOL"])
def test_every_way_to_store_a_weight(tmp_path, kind, raw):
    code = getattr(TensorProto, kind)
    values = np.array([0, 1, 1, 7, 4]).astype(helper.tensor_dtype_to_np_dtype(code))
    tensor = onnx.numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", code, [5], values)
    data = weight_of(with_weight(tensor), tmp_path)
    assert (data.dtype, data.tolist()) == (values.dtype, values.tolist())
    assert data.flags.aligned and not data.flags.writeable


@pytest.mark.parametrize("offset", [0, 3])
def test_external_data_is_read_wherever_it_starts(tmp_path, offset):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(bytes(offset) + W.tobytes() + b"more")
    assert np.array_equal(weight_of(external("./data/w.bin", offset=offset), tmp_path), W)


def test_external_data_over_2_gb_is_mapped_not_read(tmp_path):
    count = 3 << 28
    with (tmp_path / "w.bin").open("wb") as file:  # sparse: it takes no space
        file.seek(4 * count - W.nbytes)
        file.write(W.tobytes())
    data = weight_of(external("w.bin", [count]), tmp_path)
    assert np.array_equal(data[-5:], W)
    while isinstance(data, np.ndarray):
        data = data.base
    assert isinstance(data.obj, mmap.mmap)


def test_a_cache_made_of_links_opens(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    for folder in (blobs, snapshot):
        folder.mkdir()
    (blobs / "5f3a").write_bytes(W.tobytes())
    (snapshot / "w.bin").symlink_to("../blobs/5f3a")
    (snapshot / "model.onnx").symlink_to(saved(external("w.bin"), blobs))
    assert np.array_equal(read_model(snapshot / "model.onnx").tensors["w"].data, W)


@pytest.mark.parametrize("location", ["../w.bin", "sub/../../w.bin", "..\\w.bin", "C:\\w.bin", "{outer}/w.bin"])
def test_external_data_may_not_leave_the_folder(tmp_path, location):
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    (tmp_path / "inner").mkdir()
    with pytest.raises(ModelError, match=r"tensor 'w'.*outside the model's folder"):
        weight_of(external(location.format(outer=tmp_path)), tmp_path / "inner")


def weight(**fields):
    return with_weight(TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, **fields}))


def graph(nodes):
    return parse(f"g (float[5] x) => (float[5] y) {{ {nodes} }}")


def functions(count, calls):
    """A chain of functions, each of which is `calls` of the next."""
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    chain = (f"{header} F{i} (p) => (q) {{ {calls.format(f'local.F{i + 1}')} }}" for i in range(count))
    return parse("g (float[5] x) => (float[5] y) { y = local.F0(x) }" + "".join(chain))


IMAGE, KERNEL = noise(1, 2, 5, 5), noise(3, 2, 3, 3)
DAMAGED = [
    (weight(dims=[6], raw_data=W.tobytes()), r"tensor 'w'.*needs 24 bytes, but it has 20"),
    (weight(dims=[6], float_data=W), r"tensor 'w'.*needs 6 values, but it has 5"),
    (weight(dims=[2**40, 2**40], raw_data=W.tobytes()), "but it has 20"),
    (weight(dims=[2**40], data_type=TensorProto.INT4, int32_data=[1]), "but it has 1"),
    (weight(dims=[-1], raw_data=W.tobytes()), "negative extent"),
    (weight(dims=[5], data_type=99), "tensor 'w': its element type, 99, is not known"),
    (external("absent.bin"), "'absent.bin' is missing"),
    (external("model.onnx", offset=10**6), "bytes 1,000,000 to 1,000,020"),
    (external("model.onnx", offset=-4), "bytes -4 to 16"),
    (graph("a = Relu(y)  y = Relu(a)"), "cycle"),
    (graph("y = Add(x, y)"), "layer 'y'.*cycle"),
    (graph("y = Add(x, ghost)"), "layer 'y'.*nothing produces 'ghost'"),
    (graph("z = Relu(x)"), "nothing produces 'y'"),
    (graph("y = Relu(x)  y = Tanh(x)"), "already has a value"),
    (graph("y = Add(x)"), "cannot have 1 inputs"),
    (graph('y = Add(x, "")'), "input 'B' is missing"),
    (graph("y = Concat(x, x)"), "attribute 'axis' is missing"),
    (graph("y = Softmax<axis=1.0>(x)"), "'axis' is FLOAT, not INT"),
    (graph("y = Relu<slope=1>(x)"), "attribute 'slope' is not implemented"),
    (graph("i = Cast<to=7>(x)  y = Add(x, i)"), "'B' is int64, not float32"),
    (graph("y = Constant()"), "needs one value"),
    (graph("y = Softmax<axis=3>(x)"), "axis 3 is out of range"),
    (functions(1, "q = local.F0(p)"), "calls itself"),
    (one_node("Conv", IMAGE, KERNEL, strides=[0, 1], fed=0)[0], r"'node' \(Conv\).*strides"),
    (one_node("Conv", IMAGE, KERNEL, group=0, fed=0)[0], "0 groups"),
    (one_node("Conv", IMAGE, KERNEL[:, :1], fed=0)[0], "2 channels, but the weights take 1"),
    (one_node("Conv", IMAGE, KERNEL, kernel_shape=[2, 2], fed=0)[0], "kernel_shape"),
    (one_node("MaxPool", IMAGE, kernel_shape=[2, 2], pads=[2, 0, 0, 0], fed=0)[0], "whole window"),
    (one_node("Pad", W, ints(1, 1), mode="median", fed=0)[0], "'mode' is 'median'"),
    (one_node("Resize", W, None, floats(2), mode="area", fed=0)[0], "'mode' is 'area'"),
    (one_node("Gather", W, ints(5), fed=0)[0], "5"),
    (one_node("DequantizeLinear", np.zeros((2, 3), np.int8), floats(1, 2), fed=0)[0], "2 scales"),
]


@pytest.mark.parametrize(("model", "cause"), DAMAGED, ids=[cause for _, cause in DAMAGED])
def test_damage_is_named(tmp_path, model, cause):
    with pytest.raises(ModelError, match=cause):
        mslite_tool.load(saved(model, tmp_path)).run({each.name: W for each in model.graph.input})


def test_functions_that_multiply_are_refused_before_they_are_inlined(tmp_path):
    with pytest.raises(LimitError, match="MSLITE_MAX_INLINED_LAYERS"):
        read_model(saved(functions(40, "m = {0}(p)  q = {0}(m)"), tmp_path))


def test_a_file_cut_anywhere_is_refused(tmp_path):
    model, _ = one_node("Conv", IMAGE, KERNEL)
    del model.opset_import[1:]
    whole, path = model.SerializeToString(), tmp_path / "model.onnx"
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelError):
            read_model(path)


def test_names_that_are_not_utf8_stay_text(tmp_path):
    path = saved(graph("[QQ] y = Relu(x)"), tmp_path)
    path.write_bytes(path.read_bytes().replace(b"QQ", b"\xff\xfe"))
    assert read_model(path).layers[0].name == r"\xff\xfe"
