import base64
import io
import json
import pickle

import numpy as np
import onnx
import pytest

from mslite_tool.errors import InputError, LimitError
from mslite_tool.tensorio.dumps import dump_file_name, write_dump
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.tensorio.saving import save_tensors

X = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4)


def save_pb(path, array, name=""):
    path.parent.mkdir(exist_ok=True)
    onnx.save_tensor(onnx.numpy_helper.from_array(array, name), path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_keeps_order_names_and_values(tmp_path, save):
    tensors = {"z/1": X, "a": np.asfortranarray(X), "big": X.astype(">f8"), "s": np.int64(3), "e": np.zeros((0, 2))}
    tensors |= {"large": np.arange(300_000, dtype=np.float32), "text": np.array(["a", "bc"])}
    save(tmp_path / "t.npz", **tensors)
    found = read_tensors(tmp_path / "t.npz")
    assert list(found) == list(tensors)
    for name, array in tensors.items():
        np.testing.assert_array_equal(found[name], array)
        assert found[name].dtype.isnative and found[name].flags.aligned


def test_a_large_npy_is_read_only(tmp_path):
    np.save(tmp_path / "t.npy", np.ones(300_000, np.float32))
    array = read_tensors(tmp_path / "t.npy")["t"]
    assert array.sum() == 300_000 and not array.flags.writeable


def test_the_content_decides_over_the_suffix(tmp_path):
    with (tmp_path / "t.bin").open("wb") as file:
        np.save(file, X)
    np.testing.assert_array_equal(read_tensors(tmp_path / "t.bin")["t"], X)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array({"x": 1}))
    np.savez(tmp_path / "b.npz", x=np.array([None]))
    (tmp_path / "c.pkl").write_bytes(pickle.dumps({"x": X}))
    for file in tmp_path.iterdir():
        with pytest.raises(InputError, match="never loaded"):
            dict(read_tensors(file))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("t.npy", lambda data: data[:-4], "takes 96 bytes, not 92"),
        ("t.npy", lambda data: data.replace(b"{", b"("), "header"),
        ("t.npz", lambda data: data[:-30], "cut short"),
        ("t.npz", lambda data: data.replace(X.tobytes(), bytes(96)), "tensor 'x': .*checksum"),
        ("t.npz", lambda data: b"", "empty"),
        ("t.npz", lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_damage_is_named(tmp_path, name, damage, message):
    path = tmp_path / name
    save_tensors(path, {"x": X})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        dict(read_tensors(path))


def test_a_packed_tensor_is_refused_before_unpacking(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "t.npz", x=np.zeros(10_000))
    monkeypatch.setenv("MSLITE_MAX_TENSOR_BYTES", "1e3")
    with pytest.raises(LimitError, match="MSLITE_MAX_TENSOR_BYTES"):
        read_tensors(tmp_path / "t.npz")["x"]


def test_raw_bytes_take_their_type_later(tmp_path):
    X.tofile(tmp_path / "t.bin")
    entry = read_tensors(tmp_path / "t.bin").entries["t"]
    assert entry.untyped and entry.fits(np.float32, X.shape) and not entry.fits(np.int8, X.shape)
    np.testing.assert_array_equal(entry.typed(np.float32, X.shape), X)


def test_a_folder_is_read_in_natural_order(tmp_path):
    for name in ("layer10", "layer2"):
        np.save(tmp_path / name, X)
    save_pb(tmp_path / "other.pb", X, "named/inside")
    (tmp_path / "README.md").write_text("hello")
    found = read_tensors(tmp_path)
    assert list(found) == ["layer2", "layer10", "named/inside"]
    assert "README.md" in found.notes[0]


@pytest.mark.parametrize("name", ["saved", "saved.npz"])
def test_awkward_names_survive_saving(tmp_path, name):
    names = ["a/b", "a_b", "A_B", "../up", "file", "allow_pickle", "x" * 400, "层"]
    save_tensors(tmp_path / name, {each: X + index for index, each in enumerate(names)})
    found = read_tensors(tmp_path / name)
    assert [(each, array.flat[0]) for each, array in found.items()] == list(zip(names, range(8), strict=True))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_lists_strings_and_rare_types_are_saved_portably(tmp_path):
    bfloat16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    values = {"list": [X, X + 1], "none": None, "text": np.array(["é", b"b"], object), "half": X.astype(bfloat16)}
    save_tensors(tmp_path / "t.npz", values)
    with np.load(tmp_path / "t.npz") as saved:
        assert list(saved) == ["list[0]", "list[1]", "text", "half"]
        assert saved["text"].tolist() == ["é", "b"]
        np.testing.assert_array_equal(saved["half"], X, strict=True)


def test_onnx_test_data(tmp_path):
    for number in (0, 1):
        save_pb(tmp_path / f"test_data_set_{number}/input_0.pb", X + number, "x")
        save_pb(tmp_path / f"test_data_set_{number}/output_0.pb", -X)
    found = read_tensors(tmp_path)
    np.testing.assert_array_equal(found.inputs["x"], X)
    (output,) = found.entries.values()
    assert (output.named, output.index) == (False, 0)
    assert "one of 2" in found.notes[0]


def test_a_pb_that_is_no_tensor(tmp_path):
    (tmp_path / "t.pb").write_bytes(b"\xff\xff\xff")
    with pytest.raises(InputError, match="not an ONNX TensorProto"):
        read_tensors(tmp_path / "t.pb")


@pytest.mark.parametrize(
    ("array", "layout", "ending"),
    [
        (np.zeros((1, 28, 28, 6), np.float32), "NHWC", "shape_1_28_28_6_Float32_NHWC.bin"),
        (np.zeros((), np.float32), "NHWC", "shape_Float32_NHWC.bin"),
        (np.zeros(4, np.int64), "NHWC", "shape_4__NHWC.bin"),
        (np.zeros(4, np.int64), None, "shape_4_.bin"),
        (np.zeros(4, np.uint8), None, "shape_4_UInt8.bin"),
    ],
)
def test_dump_files_are_named_as_upstream_and_read_back(tmp_path, array, layout, ending):
    assert dump_file_name("Default/conv1", "output", 1, array, layout) == f"Default.conv1_output_1_{ending}"
    write_dump(tmp_path, "Default/conv1", "output", 1, array, layout)
    entry = read_tensors(tmp_path).entries["Default.conv1:1"]
    assert (entry.node, entry.index, entry.layout) == ("Default.conv1", 1, layout)
    np.testing.assert_array_equal(entry.load(), array, strict=True)


def test_the_latest_dump_is_found_from_its_root(tmp_path):
    for number in (2, 10):
        (folder := tmp_path / "net" / str(number)).mkdir(parents=True)
        write_dump(folder, "/conv", "output", 0, X + number, "NHWC")
        write_dump(folder, "/conv", "input", 0, X, "NHWC")
    found = read_tensors(tmp_path)
    assert {name: array.flat[0] for name, array in found.items()} == {".conv": 10}
    np.testing.assert_array_equal(found.node_inputs[".conv", 0].load(), X)


def test_polygraphy(tmp_path):
    np.save(npy := io.BytesIO(), X)
    array = {"array": base64.b64encode(npy.getvalue()).decode(), "polygraphy_class": "ndarray"}
    outputs = {"y": {"values": array}, "torch": {"values": {"tensor": "AAAA"}}}
    (tmp_path / "out.json").write_text(json.dumps({"lst": [["onnxrt", [{"outputs": outputs}] * 2]]}), "utf-16")
    (tmp_path / "in.json").write_text(json.dumps([{"x": array}]))
    (tmp_path / "other.json").write_text("{}")
    found = read_tensors(tmp_path / "out.json")
    np.testing.assert_array_equal(found["y"], X)
    np.testing.assert_array_equal(read_tensors(tmp_path / "in.json")["x"], X)
    assert "first run of 'onnxrt'" in found.notes[0]
    with pytest.raises(InputError, match="never loaded"):
        found["torch"]
    with pytest.raises(InputError, match="holds no tensors"):
        read_tensors(tmp_path / "other.json")


def test_a_folder_of_text_files(tmp_path):
    np.savetxt(tmp_path / "conv.txt", X.ravel())
    np.testing.assert_array_equal(read_tensors(tmp_path)["conv"], X.ravel(), strict=True)


@pytest.mark.parametrize(("label", "block"), [("NC4HW4", 4), ("NC8HW8", 8)])
def test_a_dump_with_its_channels_in_blocks(tmp_path, label, block):
    values = np.arange(36, dtype=np.float32).reshape(1, 6, 2, 3)
    stored = np.zeros((-(-6 // block), 2, 3, block), np.float32)
    for channel in range(6):
        stored[channel // block, :, :, channel % block] = values[0, channel]
    stored.tofile(tmp_path / f"conv_output_0_shape_1_6_2_3_Float32_{label}.bin")
    np.testing.assert_array_equal(read_tensors(tmp_path)["conv"], values)


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("a.json", '{"y": [0.9, 0.1], "y": [0.1, 0.9]}', "the key 'y' twice"),
        ("a.log", "expected: 0.1 0.7 0.2\nCore 0 panic'ed\n", "the device gave no result"),
        ("a.csv", "0,1\n5,7\n9,4\n", "may be the columns' names"),
    ],
)
def test_text_that_could_pass_for_something_else_is_refused(tmp_path, name, text, problem):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=problem):
        read_tensors(tmp_path / name)


def test_a_leading_zero_of_a_column_is_kept_and_mentioned(tmp_path):
    (tmp_path / "ids.csv").write_text("0\n101\n7592\n")
    found = read_tensors(tmp_path / "ids.csv")
    assert found["ids"].tolist() == [0, 101, 7592] and "pandas' name" in found.notes[0]
