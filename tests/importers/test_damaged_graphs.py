"""Inconsistencies that any format can hold end in one message with the layer and the cause."""

import pytest

from sample_models.scripts.ms_writer import MsWriter
from tests.cli.onnx_files import write_onnx


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("[bad] y = Add(x, y)", "cycle"),
        ("[bad] a = Add(x, y) y = Neg(a)", "cycle"),
        ("[bad] y = Add(x, nowhere)", "nowhere"),
        ("s = SequenceConstruct(x) [bad] y = Relu(s)", "cannot be a tensor list"),
        ("s = SequenceConstruct(x) [bad] y = Concat<axis = 0>(x, s)", "cannot be a tensor list"),
        (
            "s = SequenceConstruct(x) [bad] y = Scan<num_scan_inputs = 1, body = b (a) => (c) { c = Neg(a) }>(s)",
            "cannot be a tensor list",
        ),
        ('s = Constant<value_strings = ["a"]>() [bad] y = Div(s, s)', "strings"),
        ("[bad] y = SequenceLength(x)", "cannot be a tensor"),
        ("i = Constant<value_int = 9>() [bad] y = Gather(x, i)", "9"),
        ("[bad] y = MaxPool<kernel_shape = [1], strides = [0]>(x)", "stride"),
        ("n = Constant<value_ints = [99999999, 99999999, 2]>() [bad] y = Expand(x, n)", "MSLITE_MAX_TENSOR_BYTES"),
    ],
)
def test_the_layer_and_the_cause_are_named(cli, tmp_path, nodes, cause):
    result = cli("run", write_onnx(tmp_path / "m.onnx", f"g (float[1, 1, 2] x) => (float y) {{ {nodes} }}"))
    error = result.err.splitlines()[-1]
    assert result.code == 2 and "m.onnx: layer 'bad'" in error and cause in error


@pytest.mark.parametrize("primitive", ["AddFusion", "Stack"])  # one node, and several
def test_a_layer_cannot_read_its_own_output(cli, tmp_path, primitive):
    writer = MsWriter()
    x, y = writer.input("x", [2]), writer.tensor(name="y")
    writer.node(primitive, x, y, name="bad", outputs=[y])
    result = cli("run", writer.save(tmp_path / "m.ms"))
    assert result.code == 2 and "layer 'bad'" in result.err and "reads its own output 'y'" in result.err
