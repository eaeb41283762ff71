"""A program that calls us finds its process as it left it."""

import os
import subprocess
import sys

import pytest

from mslite_tool import samples

STATE = """
import os, signal, sys, threading

def state():
    handlers = [signal.getsignal(each) for each in signal.valid_signals()]
    return list(sys.path), list(sys.meta_path), list(sys.path_hooks), handlers, sys.getswitchinterval(), os.getcwd()
"""


def run(code, folder, **variables):
    env = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"} | variables
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_compare_leaves_no_hook_path_or_module_of_the_users(tmp_path):
    for name, gain in (("a", 1), ("b", 2)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "beside.py").write_text(f"GAIN = {gain}")
        (tmp_path / name / "net.py").write_text(
            f"import mslite_tool\ndef f(image):\n    from beside import GAIN\n"
            f"    return GAIN * mslite_tool.load({str(samples.ONNX.model)!r}).run({{'image': image}})['probabilities']"
        )
    code = f"""{STATE}
before = state()
import mslite_tool
print(*(mslite_tool.compare({str(samples.ONNX.model)!r}, f"{{name}}/net.py:f").verdict for name in "ab"))
assert state() == before
assert not [name for name in sys.modules if name == "beside" or "reference_net" in name]
assert all(name.partition(".")[0] in sys.modules for name in sys.modules if name.startswith("onnx"))
"""
    assert run(code, tmp_path) == "pass fail\n"


def test_openvino_keeps_its_converter(tmp_path):
    code = f"""
import sys, mslite_tool
mslite_tool.compare({str(samples.ONNX.model)!r}, "openvino")
import openvino
print("openvino_telemetry" in sys.modules, callable(openvino.convert_model))
"""
    assert run(code, tmp_path) == "False True\n"


@pytest.mark.parametrize(("given", "seen"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_onnx_runtimes_telemetry_is_off_at_its_import_unless_the_user_has_chosen(tmp_path, given, seen):
    (tmp_path / "onnxruntime.py").write_text(
        "import os\nprint(os.environ.get('ORT_DISABLE_TELEMETRY'))\nraise SystemExit"
    )
    code = f"import mslite_tool; mslite_tool.compare({str(samples.ONNX.model)!r}, 'onnxruntime')"
    assert run(code, tmp_path, **given) == f"{seen}\n"
