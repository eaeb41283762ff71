"""Outputs that have a row for each sample or token: scores, classes and embeddings."""

from __future__ import annotations

import math
from enum import Enum, auto

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.outputs.masks import unpadded
from mslite_tool.graph import Array, Graph, Shape, is_float
from mslite_tool.ops import Trait, has
from mslite_tool.quantisation.dynamic import dynamic_products
from mslite_tool.quantisation.probabilities import last_computation


class Ending(Enum):
    """What last computes an output."""

    PROBABILITIES = auto()
    CLASS = auto()
    PRODUCT = auto()  # perhaps with its bias, or pooled
    OTHER = auto()


def ending_of(graph: Graph, name: str) -> Ending:
    node = last_computation(graph, name)
    while node and node.op == "cast":
        node = last_computation(graph, node.inputs[0])
    if node is None:
        return Ending.OTHER
    if node.op in ("softmax", "log_softmax", "sigmoid", "arg_reduce"):
        return Ending.CLASS if node.op == "arg_reduce" else Ending.PROBABILITIES
    sources = node.inputs[:2] if node.op == "add" else node.inputs[:1] * (node.op in ("pool", "scale_sums"))
    scalings = {each for product in dynamic_products(graph) for each in product.scaling.nodes}
    last = filter(None, (node, *(last_computation(graph, each) for each in sources)))
    return Ending.PRODUCT if any(has(each, Trait.MULTIPLIES) or each in scalings for each in last) else Ending.OTHER


def is_rowed(comparison: Comparison, name: str, ending: Ending, is_labelled: bool) -> bool:
    """Whether the output has a row for each sample or token.

    One of the input's size is taken for a reconstructed signal, unless labels, an argmax or a softmax show otherwise.
    """
    shape, inputs = comparison.ours.shape(name), _input_shapes(comparison)
    has_tokens = len(shape) == 3 and shape[:2] in inputs
    is_signal = math.prod(shape) in map(math.prod, inputs) and not is_labelled and ending is not Ending.CLASS
    if is_signal and ending is Ending.PROBABILITIES:
        is_signal = not np.allclose(comparison.target(name).sum(-1), 1, atol=0.1)
    return (has_tokens or sum(extent > 1 for extent in shape[1:]) <= 1) and not is_signal and math.prod(shape) > 0


def rows_of(comparison: Comparison, name: str) -> list[Array]:
    """Our rows and the reference's, without padded tokens. A class index is a row of length 1."""
    sides = [unpadded(comparison.sample, each) for each in (comparison.plain(name), comparison.target(name))]
    shape = sides[0].shape
    is_batch = len(shape) == 1 and any(len(each) > 1 and each[0] == shape[0] for each in _input_shapes(comparison))
    if is_batch or not is_float(sides[0].dtype):
        return [each.reshape(-1, 1) for each in sides]
    width = shape[-1] if len(shape) in (1, 3) and shape[-1] > 1 else math.prod(shape[1:])
    return [each.reshape(-1, width) for each in sides]


def batch_size(comparison: Comparison) -> int:
    """The batch size, if the inputs' first axis is dynamic and the outputs share it; otherwise 1."""
    graph = comparison.graph
    is_open = all(isinstance((graph.tensors[name].shape or (1,))[0], str) for name in graph.inputs)
    shapes = (*_input_shapes(comparison), *(comparison.ours.shape(x) for x in graph.outputs if x in comparison.ours))
    firsts = {(shape or (1,))[0] for shape in shapes}
    return firsts.pop() if is_open and len(firsts) == 1 else 1


def _input_shapes(comparison: Comparison) -> list[Shape]:
    return [each.shape for each in comparison.sample.values.values() if isinstance(each, np.ndarray)]


def is_index(comparison: Comparison, name: str) -> bool:
    """Whether the tensor holds indices or booleans, which are right or wrong rather than near or far."""
    dtype, quant = comparison.ours[name].dtype, comparison.graph.tensors[name].quant
    return not quant and (dtype.kind == "b" or (dtype.kind in "iu" and dtype.itemsize > 2))
