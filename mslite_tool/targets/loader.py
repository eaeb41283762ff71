"""Load a model file in its runtime, as an application would. It is also a script, and imports nothing of ours."""

from __future__ import annotations

import importlib
import json
import os
import sys


def refusal(module: str, path: str) -> str:
    """The runtime's words; empty if it takes the file."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    library = importlib.import_module(module)
    try:
        if module == "onnxruntime":
            options = library.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 4
            library.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        else:
            library.Interpreter(model_path=path).allocate_tensors()
    except Exception as error:
        return " ".join(str(error).split())
    return ""


if __name__ == "__main__":
    sys.stdout.write(f"\n{json.dumps(refusal(*sys.argv[1:]))}")
