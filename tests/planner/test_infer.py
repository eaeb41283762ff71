import numpy as np

from mslite_tool.graph import Quant
from mslite_tool.importers import read_model
from mslite_tool.planner.infer import infer_graph
from tests.importers.onnx.models import noise, one_node, saved


def test_weights_are_widened_only_when_their_values_are_read(tmp_path, monkeypatch):
    decoded, decode = [], Quant.decode
    monkeypatch.setattr(Quant, "decode", lambda *args: (decoded.append(args), decode(*args))[1])
    inputs = noise(3, 16), np.full((2, 1, 8), 0xA7, np.uint8), np.float32([0.5, 2])
    model, feeds = one_node("com.microsoft.MatMulNBits", *inputs, K=16, N=2, block_size=16)
    graph = read_model(saved(model, tmp_path))
    known = infer_graph(graph, feeds)
    assert known["y0"].shape == (3, 2)
    assert not decoded
    weights = known[next(node for node in graph.layers[0].nodes if node.op == "matmul").inputs[1]]
    assert weights.value.tolist() == [[-0.5, 1] * 8, [-2, 4] * 8]
