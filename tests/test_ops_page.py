import re
import subprocess
import sys

from scripts.ops_page import ONNX_HEADING, PAGE


def without_onnx(page):
    return re.sub(r"(?s)## ONNX .*(?=## TFLite)", "", page)


def test_the_page_is_current(tmp_path):
    """In a process of its own, because the script runs pytest."""
    subprocess.run([sys.executable, "-m", "scripts.ops_page", tmp_path / "ops.md"], cwd=PAGE.parents[1], check=True)
    stored, made = (path.read_text(encoding="utf-8") for path in (PAGE, tmp_path / "ops.md"))
    if ONNX_HEADING not in stored.splitlines():  # another release of onnx has other operators and cases
        stored, made = without_onnx(stored), without_onnx(made)
    assert stored == made, "run: python -m scripts.ops_page"
