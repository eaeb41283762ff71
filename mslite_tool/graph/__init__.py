"""The portable form of a model, the same for every file format."""

from mslite_tool.graph.graph import Format, Graph, Layer, Node, Origin, Signature
from mslite_tool.graph.metadata import Metadata, Normalisation
from mslite_tool.graph.quant import Kernels, Quant, Rounding
from mslite_tool.graph.tensor import Array, Dim, Shape, Tensor, TensorType, Value, is_float

__all__ = [
    "Array",
    "Dim",
    "Format",
    "Graph",
    "Kernels",
    "Layer",
    "Metadata",
    "Node",
    "Normalisation",
    "Origin",
    "Quant",
    "Rounding",
    "Shape",
    "Signature",
    "Tensor",
    "TensorType",
    "Value",
    "is_float",
]
