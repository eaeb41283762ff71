import json
import os
import subprocess
import sys

import onnx
import pytest

from mslite_tool import samples
from mslite_tool.importers.onnx import standard
from scripts import onnx_standard


@pytest.mark.parametrize("protobuf", ["upb", "python"])
def test_a_plain_model_leaves_no_trace_of_the_package_which_still_imports_whole(protobuf):
    script = f"""
import sys
hooks, path = list(sys.meta_path), list(sys.path)
import mslite_tool
from mslite_tool.importers.onnx.library import proto
mslite_tool.load({str(samples.ONNX.model)!r})
assert not [name for name in sys.modules if name.startswith(("onnx", "ml_dtypes"))]
assert (sys.meta_path, sys.path) == (hooks, path)
import onnx.helper
assert onnx.ModelProto is onnx.onnx_ml_pb2.ModelProto is proto.ModelProto
assert onnx.TensorProto is proto.TensorProto
onnx.checker.check_model({str(samples.ONNX.model)!r})
"""
    env = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": protobuf}
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True, env=env)


def test_the_stored_facts_are_those_of_the_onnx_package():
    stored, made = standard.stored_facts(), json.loads(onnx_standard.text())
    if stored["opsets"] != made["opsets"]:
        pytest.skip("they were written from another release of onnx")
    assert stored == made, "run: python -m scripts.onnx_standard"
    for opset in range(7, stored["opsets"][""] + 1):
        expected = onnx.defs.get_schema("Squeeze", opset)
        assert set(standard.facts_of("", "Squeeze", opset)["attributes"]) == set(expected.attributes)
