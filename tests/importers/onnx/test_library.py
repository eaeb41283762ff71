import subprocess
import sys

from mslite_tool import samples


def test_a_plain_model_does_without_the_package_which_still_imports_whole():
    script = f"""
import sys, mslite_tool
from mslite_tool.importers.onnx.library import proto
mslite_tool.load({str(samples.ONNX.model)!r})
assert not {{"onnx", "ml_dtypes"}} & set(sys.modules)
import onnx.helper
assert onnx.ModelProto is onnx.onnx_ml_pb2.ModelProto is proto.ModelProto
onnx.checker.check_model({str(samples.ONNX.model)!r})
"""
    subprocess.run([sys.executable, "-c", script], check=True)
