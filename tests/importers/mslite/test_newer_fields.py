"""A field or a value is either honoured, or refuses its layer."""

from unittest.mock import patch

import numpy as np
import pytest

from mslite_tool.errors import UnsupportedError
from mslite_tool.importers import read_model
from mslite_tool.importers.mslite.schema import Field, fields_of
from mslite_tool.runtime.executor import Executor
from sample_models.scripts import ms_writer
from tests.importers.mslite.single_layers import case, ints, normal

X = normal(1, 4, 4, 4)


def saved_with_a_further_field(path, table):
    """A quantised convolution and a negation. Every table of that type gets a field after the last that is known."""
    writer, write = ms_writer.MsWriter(), ms_writer._table
    w = writer.constant(np.ones((3, 1, 1, 4), np.int8), quantParams=ms_writer.quant_params([0.5, 1, 2]))
    x = writer.input("x", X.shape)
    writer.node("Neg", writer.node("Conv2DFusion", x, w, stride=[1, 1], quant_type="QUANT_WEIGHT"))

    def fields(name):
        return (*fields_of(name), *[Field("further", "int", False, 0, ())] * (name == table))

    def filled(builder, name, values):
        return write(builder, name, values | ({"further": 7} if name == table else {}))

    with patch.multiple(ms_writer, fields_of=fields, _table=filled):
        return writer.save(path)


@pytest.mark.parametrize(
    "table", ["MetaGraph", "SubGraph", "CNode", "Primitive", "Tensor", "Conv2DFusion", "QuantParam"]
)
def test_a_field_of_a_later_schema(tmp_path, table):
    conv, neg = read_model(path := saved_with_a_further_field(tmp_path / "m.ms", table)).layers
    assert f"of its {table} is not known" in conv.unsupported
    assert bool(neg.unsupported) == (table not in ("Conv2DFusion", "QuantParam"))
    with pytest.raises(UnsupportedError, match="layer 'Conv2DFusion-0'"):
        Executor(read_model(path))


UNKNOWN = {
    "'beta' is 0.6": case("Activation", [X], X, activation_type="HSIGMOID", alpha=0.2, beta=0.6),
    "'activation_type' is 27": case("Activation", [X], X, activation_type=27),
    "'round_mode' is 2": case("MaxPoolFusion", [X], X, kernel_size=[1, 1], round_mode=2),
    "'preserve_aspect_ratio' is True": case("Resize", [X], X, new_height=4, new_width=4, preserve_aspect_ratio=True),
    "'norm_region' is 'WITHIN_CHANNEL'": case("LRN", [X], X, norm_region="WITHIN_CHANNEL"),
    "'mode' is 'RCD'": case("DepthToSpace", [X], X, block_size=2, mode="RCD"),
    "'zoneout_cell' is 0.1": case("LSTM", [X] * 6, X, zoneout_cell=0.1),
    "'quant_type' is 9": case("Neg", [X], X, quant_type=9),
}


@pytest.mark.parametrize("reason", UNKNOWN)
def test_a_value_that_is_not_implemented(tmp_path, reason):
    assert reason in read_model(UNKNOWN[reason].write(tmp_path / "m.ms")).layers[0].unsupported


def test_bfloat16_is_not_taken_for_float64(tmp_path):
    writer = ms_writer.MsWriter()
    writer.node("Cast", writer.input("x", (2,)), outputs=[writer.tensor(dataType=45)])
    assert "data type, 45" in read_model(writer.save(tmp_path / "m.ms")).layers[0].unsupported


def test_new_fields_that_change_nothing(tmp_path):
    case("Activation", [X], np.clip(X / 6 + 0.5, 0, 1), activation_type="HSIGMOID", alpha=1 / 6, beta=0.5).check(
        tmp_path
    )
    case("ConstantOfShape", [ints([2])], [3.0, 3.0], data_type=43, value=[3], element_size=2, shape=[2]).check(tmp_path)
