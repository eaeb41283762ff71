"""A fault is named by the user's own code, where the file tells of it."""

import onnx
import pytest

from mslite_tool.graph import Origin
from mslite_tool.reports.text import as_text
from tests.diagnosis.devices import CNN, diagnose, normal

MODULES = {"STEM": "stem", "LEFT": "block.1.left", "GATE": "block.1.gate", "RIGHT": "block.10", "MIX": "block"}


def compared(names, folder):
    model = CNN.proto(CNN.outputs)
    for line, node in enumerate(model.graph.node):
        if node.name in MODULES:
            node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(["", MODULES[node.name], "op"]))
            node.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=f'File "/src/net.py", line {line}')
    onnx.save(model, folder / "model.onnx")
    dump = CNN.but(left=("Conv", "act w2 b2", {"pads": [2] * 4, "dilations": [2, 2]}), w2=normal(8, 8, 3, 3)).dump(
        names
    )
    return diagnose(folder / "model.onnx", dump, {"x": CNN.x})


def test_a_layer_is_named_by_its_module_first(tmp_path):
    diagnosis = compared(None, tmp_path)
    assert diagnosis.culprits[0].origin == Origin("block.1.left", "/src/net.py:3")
    assert diagnosis.summary == "the first difference is in block.1.left (net.py:3), at layer 'LEFT' (Conv)"
    assert "code    /src/net.py:3" in as_text(diagnosis)


@pytest.mark.parametrize(("names", "module"), [("act gate", "block.1"), ("act mix", "block"), ("y", "")])
def test_a_span_is_named_by_the_module_that_holds_it(names, module, tmp_path):
    assert compared(names, tmp_path).culprits[0].origin == Origin(module)
