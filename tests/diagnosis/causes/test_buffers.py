"""An application and a runtime that disagree about a buffer."""

import numpy as np
import pytest

from tests.diagnosis.devices import SAME, Net, causes, diagnose, normal
from tests.importers.onnx.models import on_onnxruntime, parse, saved

X = np.random.default_rng(0).random((1, 3, 9, 10), np.float32)
NET = Net({"c": ("Conv", "x w b", SAME), "t": ("Tanh", "c"), "y": ("Conv", "t v")}, {}, X)
NET.weights |= {"w": normal(6, 3, 3, 3, seed=0), "b": normal(6, seed=1), "v": normal(5, 6, 1, 1, seed=2)}


def fitted(flat, like):
    return np.pad(flat.ravel(), (0, like.size))[: like.size].reshape(like.shape)


def read_with_stride(x, stride):
    return (
        np.pad(x.ravel(), (0, 9 * x.size))[: x.size // x.shape[-1] * stride]
        .reshape(-1, stride)[:, : x.shape[-1]]
        .reshape(x.shape)
    )


def written_with_stride(x, stride):
    return fitted(np.pad(x.reshape(-1, x.shape[-1]), ((0, 0), (0, stride - x.shape[-1]))), x)


def retyped(x, written):
    return fitted(x.astype(written).ravel().view(np.uint8), x.view(np.uint8)).view(x.dtype)


def cut(x, count):
    return fitted(x.ravel()[:count], x)


def assert_cause(diagnosis, kind, text):
    [hint] = causes(diagnosis)
    assert hint.kind == kind
    assert text in hint.text


@pytest.mark.parametrize(
    ("spoil", "kind", "text"),
    [
        (lambda x: read_with_stride(x, 16), "input-layout", "read with a row stride of 16 values and not 10"),
        (lambda x: written_with_stride(x, 12), "input-layout", "written with a row stride of 12 values and not 10"),
        (lambda x: retyped(x, np.float16), "input-type", "written as float16"),
        (lambda x: cut(x, 67), "input-cut-short", "after 67 of its 270"),
        (lambda x: x.transpose(0, 3, 2, 1).reshape(x.shape), "input-layout", "[0, 3, 2, 1]"),
        (lambda x: (x - 0.3) / 0.4, "input-scale", "a mean of 0.3 and a std of 0.4"),
        (lambda x: (x - np.float32([0.1, 0.3, 0.2])[:, None, None]) / 0.8, "input-scale", "a mean of [0.1, 0.3, 0.2]"),
    ],
)
def test_an_input_is_solved_for_from_the_outputs(spoil, kind, text, tmp_path):
    assert_cause(NET.against(NET.but(x=spoil(X)).dump("y"), tmp_path), kind, text)


@pytest.mark.parametrize(
    ("spoil", "text"),
    [
        (lambda x: read_with_stride(x, 13), "row stride of 13 values and not 10"),
        (lambda x: fitted(written_with_stride(x, 11).ravel()[7:], x), "offset of -7"),
        (lambda x: fitted(np.pad(x.ravel(), (32, 0)), x), "offset of"),
        (lambda x: cut(x, 200), "after 200 of"),
    ],
)
def test_any_strides_are_solved_for_if_the_input_was_dumped(spoil, text, tmp_path):
    [hint] = causes(NET.against({"x": spoil(X), **NET.but(x=spoil(X)).dump("y")}, tmp_path))
    assert hint.kind.startswith("input-")
    assert text in hint.text


@pytest.mark.parametrize(
    ("spoil", "kind", "text"),
    [
        (lambda y: written_with_stride(y, 13), "element-order", "row stride of 13"),
        (lambda y: read_with_stride(y, 11), "element-order", "row stride of 11"),
        (lambda y: np.pad(y, [(0, 0)] * 3 + [(0, 3)]), "element-order", "row stride of 13"),
        (lambda y: fitted(y.ravel()[5:], y), "element-order", "offset of"),
        (lambda y: cut(y, 112), "output-cut-short", "after 112 of its 450"),
        (lambda y: y.ravel()[:300], "output-cut-short", "after 300 of 450"),
        (lambda y: retyped(y, np.float16), "output-type", "float16 values"),
        (lambda y: retyped(y, np.float64), "output-type", "float64 values"),
        (lambda y: y.view(np.int32), "output-type", "float32 values that were read as int32"),
        (lambda y: y.astype(np.float16).view(np.uint16), "output-type", "float16 values that were read as uint16"),
        (lambda y: y.byteswap(), "output-type", "bytes in the other order"),
    ],
)
def test_an_output_is_solved_for(spoil, kind, text, tmp_path):
    assert_cause(NET.against({"y": spoil(NET.dump("y")["y"])}, tmp_path), kind, text)


@pytest.mark.parametrize(
    ("spoil", "text"), [(lambda y: y[:300], "after 300 of 450"), (lambda y: np.pad(y, (16, 0)), "offset of 16")]
)
def test_a_raw_file_of_another_size(spoil, text, tmp_path):
    spoil(NET.dump("y")["y"].ravel()).tofile(tmp_path / "result.bin")
    assert text in causes(NET.against(tmp_path / "result.bin", tmp_path))[0].text


def test_indices_of_another_width(tmp_path):
    text = "g (int32[1, 12] ids) => (y) { rows = Gather(table, ids) y = Tanh(rows) }"
    model, ids = saved(parse(text, table=normal(50, 4)), tmp_path), np.arange(20, 44, 2, np.int32)[None]
    results = on_onnxruntime(model, {"ids": retyped(ids, np.int64)})
    assert_cause(
        diagnose(model, results, {"ids": ids}), "input-type", "written as int64, and its bytes are read as int32"
    )


def test_classes_of_another_width(tmp_path):
    model = saved(parse("g (float[40, 30] x) => (y) { y = ArgMax<axis=1, keepdims=0>(x) }"), tmp_path)
    [y] = on_onnxruntime(model, x := {"x": normal(40, 30)}).values()
    assert_cause(
        diagnose(model, {"y": y.view(np.int32)[:40]}, x), "output-type", "int64 values that were read as int32"
    )


def test_two_one_hot_rows_are_no_permutation(tmp_path):
    net = Net({"z": ("MatMul", "x w"), "y": ("Softmax", "z")}, {"w": normal(6, 30, scale=400)}, normal(2, 6, scale=1))
    y = net.dump("y")["y"]
    assert causes(net.against({"y": np.float32(np.eye(30)[np.add(y.argmax(1), [7, 11]) % 30])}, tmp_path)) == []


def test_a_map_that_other_padding_would_shift_so_is_no_fault_of_the_buffer(tmp_path):
    weights = {"w": normal(1, 3, 3, 3)}
    net, device = (Net({"y": ("Conv", "x w", {"pads": pads})}, weights) for pads in ([1, 1, 1, 1], [2, 1, 0, 1]))
    assert "element-order" not in [each.kind for each in net.against(device.dump("y"), tmp_path).explanation.hints]
