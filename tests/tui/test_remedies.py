"""The price of keeping layers in float."""

import onnx
import pytest

from mslite_tool.runtime.work import Work
from mslite_tool.tui.remedies import Remedies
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
    price = Remedies(workspace.session).in_float(names, Work(1)).price
    assert price.quantisers == pytest.approx(sum(node.input[0] in results for node in stores) / len(stores))
