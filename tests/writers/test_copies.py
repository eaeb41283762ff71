"""A cut copy has every field of what it keeps, or is refused."""

from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
import pytest
from google.protobuf.message import EncodeError

from mslite_tool.errors import UnsupportedError
from mslite_tool.importers import read_model
from mslite_tool.writers import cutter_of
from mslite_tool.writers.onnx import serialised
from tests.importers.mslite.test_newer_fields import saved_with_a_further_field
from tests.importers.onnx.models import floats, noise, on_onnxruntime, one_node, saved
from tests.importers.tflite.files import feeds_of, litert, model, packed
from tests.importers.tflite.newer_files import in_blocks, packed_with_a_further_field, with_quant_spec


def copy_of(path):
    graph = read_model(path)
    return cutter_of(graph).cut(graph.inputs, graph.outputs, {}).content


def blocks(rng):
    return in_blocks(rng, "FULLY_CONNECTED", (2, 16), zero_type=np.float32)


@pytest.mark.parametrize("make", [with_quant_spec, blocks])
def test_litert_gives_the_same_for_a_copy(tmp_path, make):
    net = make(np.random.default_rng(0))
    (path := tmp_path / "m.tflite").write_bytes(whole := packed(model(net)))
    np.testing.assert_array_equal(litert(copy_of(path), feeds_of(net)), litert(whole, feeds_of(net)))


@pytest.mark.parametrize(
    "table", ["Model", "SubGraph", "Operator", "FullyConnectedOptions", "Tensor", "BlockwiseQuantization"]
)
def test_a_tflite_field_that_is_not_known(tmp_path, table):
    (path := tmp_path / "m.tflite").write_bytes(
        packed_with_a_further_field(model(blocks(np.random.default_rng(0))), table)
    )
    assert cutter_of(read_model(path)).keys  # LiteRT needs those to run the file itself
    with pytest.raises(UnsupportedError, match="cannot be cut"):
        copy_of(path)


@pytest.mark.parametrize("table", ["MetaGraph", "SubGraph", "CNode", "Conv2DFusion", "Tensor", "QuantParam"])
def test_an_mslite_field_that_is_not_known(tmp_path, table):
    with pytest.raises(UnsupportedError, match="cannot be cut"):
        copy_of(saved_with_a_further_field(tmp_path / "m.ms", table))


def made_external(tensor, location):
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    tensor.external_data.add(key="location", value=location)


@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.int4])
def test_external_weights_behind_links(tmp_path, dtype):
    """As in Hugging Face's cache. The file gives no length, which for a packed type is not that of the array."""
    made, _ = one_node("DequantizeLinear", np.arange(-3, 4).astype(dtype), np.float32(0.5), fed=0, opset=21)
    expected = on_onnxruntime(saved(made, tmp_path), {})["y0"]
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    (tmp_path / "blobs/1").write_bytes(made.graph.initializer[0].raw_data)
    made_external(made.graph.initializer[0], "model.data")
    (tmp_path / "blobs/2").write_bytes(made.SerializeToString())
    (tmp_path / "snapshot/model.data").symlink_to("../blobs/1")
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/2")
    np.testing.assert_array_equal(on_onnxruntime(copy_of(tmp_path / "snapshot/model.onnx"), {})["y0"], expected)


def test_weights_over_2_gib_are_refused_unread(tmp_path):
    made, _ = one_node("Add", noise(1), floats(0))
    made.graph.initializer[0].dims[0] = 2**29
    made_external(made.graph.initializer[0], "hollow.data")
    with (tmp_path / "hollow.data").open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(UnsupportedError, match="over 2 GiB"):
        copy_of(saved(made, tmp_path))


def test_protobufs_refusal_of_a_large_model_is_explained():
    def refuse():
        raise EncodeError("Failed to serialize proto")

    with pytest.raises(UnsupportedError, match="over 2 GiB"):
        serialised(SimpleNamespace(SerializeToString=refuse))
    assert onnx.ModelProto.FromString(serialised(onnx.ModelProto(ir_version=9))).ir_version == 9
