"""Stands in for a device in the guide: `python device.py MODEL INPUTS OUTPUTS`.

Its runtime has a bug: it takes a maximum where a model asks for an average over a window.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import mslite_tool

model_file, inputs, outputs = map(Path, sys.argv[1:])
model = onnx.load(model_file)
for node in model.graph.node:
    if node.op_type == "AveragePool":
        node.op_type = "MaxPool"
with tempfile.TemporaryDirectory() as folder:
    onnx.save(model, path := Path(folder, "model.onnx"))
    np.savez(outputs / "outputs.npz", **mslite_tool.load(path).run(dict(np.load(inputs))))
