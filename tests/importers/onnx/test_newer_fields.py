"""A field or a value is either honoured, or refuses its layer."""

import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from mslite_tool.errors import UnsupportedError
from mslite_tool.importers import read_model
from mslite_tool.importers.onnx import standard
from mslite_tool.importers.onnx.table import MICROSOFT
from mslite_tool.importers.onnx.translators import TRANSLATORS
from mslite_tool.runtime.executor import Executor
from tests.importers.onnx.models import floats, ints, noise, one_node, saved

X = noise(1, 2, 4, 4)
FURTHER_FIELD = bytes([0x98, 0x06, 7])  # number 99 is 7


def changed(change):
    model, _ = one_node("Concat", X, X, axis=0)
    change(model.graph)
    return model


def with_element_type(graph):
    graph.input[0].type.tensor_type.elem_type = 99


def with_external_key(graph):
    graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    graph.initializer[0].external_data.add(key="compression", value="zstd")


UNKNOWN = {
    "'keepdims' is 2": one_node("ReduceSum", X, ints(1), keepdims=2)[0],
    "'ceil_mode' is -1": one_node("MaxPool", X, kernel_shape=[3, 3], ceil_mode=-1)[0],
    "'auto_pad' is 'FULL'": one_node("Conv", X, X, auto_pad="FULL")[0],
    "'reduction' is 'xor'": one_node("ScatterND", floats(1), ints([0]), floats(1), reduction="xor")[0],
    "is 'corners'": one_node("RoiAlign", X, floats([0, 0, 1, 1]), ints(0), coordinate_transformation_mode="corners")[0],
    "'slope' is not": one_node("Relu", X, slope=1)[0],
    "'flipped' is not": one_node("com.microsoft.FusedConv", X, X, flipped=1)[0],
    "'unidirectional' is 2": one_node("com.microsoft.MultiHeadAttention", *[X[0]] * 3, num_heads=1, unidirectional=2)[
        0
    ],
    "its opset is 999": one_node("Relu", X, opset=999)[0],
    "field 99 of its NodeProto": changed(lambda graph: graph.node[0].MergeFromString(FURTHER_FIELD)),
    "field 99 of its AttributeProto": changed(lambda graph: graph.node[0].attribute[0].MergeFromString(FURTHER_FIELD)),
    "'x1': field 99 of its TensorProto": changed(lambda graph: graph.initializer[0].MergeFromString(FURTHER_FIELD)),
    "'x0': its element type, 99": changed(with_element_type),
    "the key 'compression'": changed(with_external_key),
}


@pytest.mark.parametrize("reason", UNKNOWN)
def test_what_is_not_known_refuses_its_layer(tmp_path, reason):
    (layer,) = read_model(path := saved(UNKNOWN[reason], tmp_path)).layers
    assert reason in layer.unsupported
    with pytest.raises(UnsupportedError, match="layer 'node'"):
        Executor(read_model(path))


def test_an_opset_after_the_stored_ones_is_asked_of_the_onnx_package(monkeypatch):
    monkeypatch.setitem(standard.stored_facts()["opsets"], "", 12)
    assert standard.facts_of("", "Squeeze", 13) == standard.described(onnx.defs.get_schema("Squeeze", 13))


def test_every_default_that_onnx_runtime_writes_is_taken_as_leaving_it_out():
    """Its optimiser fills in the defaults of the schema."""
    checked = 0
    for schema in get_all_operator_schema():
        if schema.domain == MICROSOFT and (translator := TRANSLATORS.get((schema.domain, schema.name))):
            for name, attribute in schema.attributes.items():
                if (default := onnx.AttributeProto.FromString(attribute._default_value)).type:
                    value = onnx.helper.get_attribute_value(default)
                    taken = translator.keywords({name: value.decode() if isinstance(value, bytes) else value})
                    own = translator.attributes[name].default
                    assert taken[name] == pytest.approx(own), (schema.name, name)
                    checked += 1
    assert checked > 30
