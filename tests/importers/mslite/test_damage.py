"""Files that cannot be read or run are refused with the place and the cause."""

import contextlib

import flatbuffers
import numpy as np
import pytest

import mslite_tool
from mslite_tool.errors import Error, LimitError, ModelError, UnsupportedError
from mslite_tool.importers import read_model
from sample_models.scripts.ms_writer import MsWriter, quant_params
from tests.importers.mslite.single_layers import normal
from tests.importers.mslite.test_control_flow import doubling
from tests.importers.mslite.test_weights import ENCODED, lookup

FEEDS = {"x": normal(1, 4, 4, 2)}


def convolution():
    writer = MsWriter()
    x, w = writer.input("x", (1, 4, 4, 2)), writer.constant(normal(3, 1, 1, 2), name="w")
    writer.node("Neg", writer.node("Conv2DFusion", x, w, name="conv", stride=[1, 1]), name="neg")
    return writer


def conv_with(**attributes):
    return {"primitive": {"type": 35, "value": attributes}}


@pytest.mark.parametrize(
    ("table", "index", "change", "message"),
    [
        ("tensors", 1, {"data": bytes(20)}, r"tensor 'w': it has 20 bytes, but float32\[3, 1, 1, 2\] takes 24"),
        ("tensors", 1, {"dims": [-3, 1, 1, -2]}, "tensor 'w': a constant has shape"),
        ("tensors", 1, {"data": b""}, "layer 'conv'.*nothing produces 'w'"),
        ("tensors", 1, {"compression": 40}, "tensor 'w': its compression, 40, is not known"),
        ("tensors", 1, {"dataType": 12}, "layer 'conv'.*strings"),
        ("tensors", 1, {"dataType": 32, "data": bytes(6), "quantParams": quant_params([1, 2, 3, 4])}, "fit no axis"),
        ("tensors", 1, {"dataType": 32, "data": bytes(6), "quantParams": quant_params(np.nan)}, "scale is out of"),
        ("nodes", 0, {"inputIndex": [0, 99]}, "layer 'conv'.*there is no tensor 99"),
        ("nodes", 0, {"inputIndex": [0]}, r"layer 'conv'.*cannot take 1 input"),
        ("nodes", 0, {"inputIndex": [3, 1]}, "cycle"),
        ("nodes", 0, {"outputIndex": []}, "layer 'conv'.*no outputs"),
        ("nodes", 1, {"outputIndex": [0]}, "layer 'neg'.*already has a value"),
        ("nodes", 0, {"primitive": {}}, "layer 'conv': it has no primitive"),
        ("nodes", 0, {"primitive": {"type": 250}}, r"layer 'conv' \(Primitive250\)"),
        ("nodes", 0, conv_with(stride=[0, 1]), r"layer 'conv'.*strides \[0, 1\] are out of range"),
        ("nodes", 0, conv_with(pad_list=[1]), r"layer 'conv'.*cannot pad by \[1\]"),
        ("nodes", 0, conv_with(group=2), "layer 'conv'.*2 groups"),
        ("nodes", 0, conv_with(activation_type=77), "layer 'conv'.*'activation_type' is 77"),
        ("subgraphs", 0, {"outputIndices": [7]}, "subgraph 'main': there is no tensor 7"),
    ],
)
def test_inconsistencies(tmp_path, table, index, change, message):
    writer = convolution()
    getattr(writer, table)[index].update(change)
    with pytest.raises(ModelError, match=message):
        mslite_tool.load(writer.save(tmp_path / "model.ms")).run(FEEDS)


def test_absurd_dimensions_are_refused_before_allocating(tmp_path):
    with pytest.raises(LimitError, match="tensor 'table'"):
        read_model(lookup(tmp_path, dims=(5, 2**31 - 1), **ENCODED[2]))


def test_layers_that_cannot_run_are_listed_together(tmp_path):
    writer = convolution()
    writer.node("Mfcc", 3, name="features")
    writer.node("Custom", 3, name="mine", type="Halve", attr=[{"name": "mode", "data": b"fast"}])
    path = writer.save(tmp_path / "model.ms")
    assert read_model(path).layers[-1].attributes == {"mode": b"fast"}
    with pytest.raises(UnsupportedError, match=r"(?s)'features' \(Mfcc\).*'mine' \(Halve\).*plugin"):
        mslite_tool.load(path).run(FEEDS)


def test_an_obfuscated_file(tmp_path):
    with pytest.raises(UnsupportedError, match="obfuscated"):
        read_model(convolution().save(tmp_path / "model.ms", obfuscate=True))


def test_the_old_schema(tmp_path):
    builder = flatbuffers.Builder()
    version = builder.CreateString("MindSpore Lite 1.0.0")
    builder.StartObject(2)
    builder.PrependUOffsetTRelativeSlot(1, version, 0)
    builder.Finish(builder.EndObject())
    (tmp_path / "model.ms").write_bytes(builder.Output())
    with pytest.raises(ModelError, match="old schema"):
        read_model(tmp_path / "model.ms")


def test_a_real_file_in_the_old_schema(shared_cases):
    with pytest.raises(ModelError, match="old schema"):
        read_model(shared_cases / "refuse" / "msl1.ms")


def test_truncation(tmp_path):
    path = convolution().save(tmp_path / "model.ms")
    whole = path.read_bytes()
    for length in range(8, len(whole) - 8, 3):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelError, match="truncated"):
            read_model(path)


def test_changed_bytes_raise_nothing_but_our_errors(tmp_path, monkeypatch):
    monkeypatch.setenv("MSLITE_MAX_TENSOR_BYTES", "1e6")
    random, read = np.random.default_rng(0), 0
    for whole in [doubling(tmp_path).read_bytes(), *(lookup(tmp_path, **each).read_bytes() for each in ENCODED)]:
        for _ in range(60):
            data = np.frombuffer(whole, np.uint8).copy()
            data[random.integers(8, len(data), 2)] = random.choice([0, 1, 2, 4, 127, 255], 2)
            data.tofile(tmp_path / "model.ms")
            with contextlib.suppress(Error):
                read += bool(read_model(tmp_path / "model.ms").layers)
    assert 0 < read < 360
