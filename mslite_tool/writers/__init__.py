"""Copies of a model's file: cut short or with other tensors shown, for other runtimes to run; or edited.

base        what every format's cutter and editor does
onnx, tflite, mslite
onnx_editor, tflite_editor, mslite_editor
tflite_tables
flatbuffer  tables that are taken apart and put together again
"""

from __future__ import annotations

from typing import Any

from mslite_tool.graph import Format, Graph
from mslite_tool.writers.base import Cut, Cutter, Editor

__all__ = ["Cut", "Cutter", "cutter_of", "editor_of"]


def cutter_of(graph: Graph) -> Cutter[Any]:
    """Each format's library is slow to import, so only one is."""
    if graph.format is Format.ONNX:
        from mslite_tool.writers.onnx import OnnxCutter

        return OnnxCutter(graph)
    if graph.format is Format.TFLITE:
        from mslite_tool.writers.tflite import TfliteCutter

        return TfliteCutter(graph)
    from mslite_tool.writers.mslite import MsliteCutter

    return MsliteCutter(graph)


def editor_of(graph: Graph) -> Editor:
    if graph.format is Format.ONNX:
        from mslite_tool.writers.onnx_editor import OnnxEditor

        return OnnxEditor(graph)
    if graph.format is Format.TFLITE:
        from mslite_tool.writers.tflite_editor import TfliteEditor

        return TfliteEditor(graph)
    from mslite_tool.writers.mslite_editor import MsliteEditor

    return MsliteEditor(graph)
