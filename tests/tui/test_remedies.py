"""The price of keeping layers in float."""

import onnx
import pytest

from mslite_tool.remedies.by_hand import HandChange
from mslite_tool.remedies.steps import Kind
from mslite_tool.runtime.work import Work
from tests.quantisation.models import encoder
from tests.tui.conftest import of_files


@pytest.mark.parametrize("kept", [["norm"], ["embed", "mask", "norm"], None], ids=str)
def test_the_quantisers_gone_are_a_share_of_the_files(tmp_path, kept):
    """These layers have quantised constants and no MACs. None stands for every layer."""
    nodes = onnx.load(encoder().save(tmp_path).quantise(tmp_path / "int8.onnx")).graph.node
    names = kept or [node.name for node in nodes]
    results = {node.output[0] for node in nodes if node.name in names}
    stores = [node for node in nodes if node.op_type == "QuantizeLinear"]
    workspace = of_files(tmp_path / "int8.onnx", tmp_path / "float.onnx", [tmp_path / "samples"])
    workspace.remedies.toggle(HandChange(Kind.FLOAT, tuple(names)), Work(1))
    price = workspace.remedies.current.repair.steps[-1].price
    assert price.quantisers == pytest.approx(sum(node.input[0] in results for node in stores) / len(stores))
