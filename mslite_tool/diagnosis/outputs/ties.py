"""Runtimes break ties in their own ways, so of two places that hold equal scores, either is the right index."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mslite_tool.graph import Array, Graph, Node
from mslite_tool.quantisation.probabilities import last_computation

_EQUAL = 2.0**-22  # Scores this close are tied, since the order of a sum changes float32's last bits.


def choice_behind(graph: Graph, name: str) -> Node | None:
    """The TopK or ArgMax whose indices the tensor holds, if the scores are a tensor that can be looked at."""
    node = last_computation(graph, name)
    while node and node.op == "cast":
        node = last_computation(graph, node.inputs[0])
    is_choice = node and node.op in ("top_k", "arg_reduce") and (node.op != "top_k" or name != node.outputs[0])
    return node if node and is_choice and node.inputs[0] in (*graph.producers, *graph.inputs) else None


def untied(
    graph: Graph, name: str, scores_of: Callable[[str], Array], ours: Array, theirs: Array, slack: float = 0.0
) -> Array:
    """Our indices, replaced by the reference's wherever those pick a score within `slack` and repeat no index."""
    nodes = graph.producers[name].nodes if name in graph.producers else ()
    if ours.dtype.kind in "iu" and any(node.op == "non_max_suppression" for node in nodes):
        return theirs.astype(ours.dtype) if sorted(ours.tolist()) == sorted(theirs.tolist()) else ours  # a set of boxes
    if ours.dtype.kind not in "iu" or not ours.size or (node := choice_behind(graph, name)) is None:
        return ours
    given = node.attrs["axis"] if node.op == "top_k" else graph.tensors[node.inputs[1]].data
    if given is None or np.array_equal(ours, theirs):
        return ours
    scores, axis = scores_of(node.inputs[0]), np.ravel(given).item()
    count, shape = scores.shape[axis], list(scores.shape)
    if ours.size % (scores.size // count) or not all(np.isin(each, range(count)).all() for each in (ours, theirs)):
        return ours
    shape[axis] = -1
    a, b = (each.astype(np.intp).reshape(shape) for each in (ours, theirs))
    is_tie = np.isclose(
        np.take_along_axis(scores, a, axis), np.take_along_axis(scores, b, axis), rtol=_EQUAL, atol=slack
    )
    are_distinct = np.diff(np.sort(b, axis), axis=axis).all(axis, keepdims=True)
    return np.where(is_tie & are_distinct, b, a).reshape(ours.shape).astype(ours.dtype)
