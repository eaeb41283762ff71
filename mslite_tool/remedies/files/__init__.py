"""The repaired model as a file.

base        what a format can hold, as the search asks it
patch       a repair's choices as new tensors, for any format
onnx, tflite, mslite
onnx_float16  an ONNX model with some layers in float32
"""

from __future__ import annotations

from mslite_tool.diagnosis.experiments.simulation import Simulation
from mslite_tool.graph import Format
from mslite_tool.remedies.files.base import ModelFile


def file_of(simulation: Simulation) -> ModelFile:
    """The editor for the model's format. Only that format's library is imported, since each is slow to load."""
    if simulation.graph.format is Format.ONNX:
        from mslite_tool.remedies.files.onnx import OnnxFile

        return OnnxFile(simulation)
    if simulation.graph.format is Format.TFLITE:
        from mslite_tool.remedies.files.tflite import TfliteFile

        return TfliteFile(simulation)
    from mslite_tool.remedies.files.mslite import MsliteFile

    return MsliteFile(simulation)
