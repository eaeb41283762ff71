"""Checks that arrays suit a graph's inputs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Graph, Tensor, Value, is_float


def check_feeds(graph: Graph, feeds: Mapping[str, object]) -> dict[str, Value]:
    """The feeds under the inputs' own names and dtypes. Floats may be rounded; integers must fit."""
    aliases = graph.input_aliases
    named = {aliases.get(name, name): feed for name, feed in feeds.items()}
    if len(feeds) != len(graph.inputs) or not all(name in named for name in graph.inputs):
        also = f" (in its signature, {list(aliases)})" if aliases else ""
        raise InputError(f"the model takes inputs {list(graph.inputs)}{also}, but got {list(feeds)}")
    return {name: _checked(graph.tensors[name], named[name]) for name in graph.inputs}


def _checked(tensor: Tensor, feed: object) -> Value:
    if tensor.dtype is None and (feed is None or isinstance(feed, list)):
        return feed
    array = np.asarray(feed)
    if tensor.dtype is not None and array.dtype != tensor.dtype:
        array = _converted(array, tensor)
    wanted = tensor.shape
    if wanted is not None and wanted != array.shape:
        same_rank = len(wanted) == array.ndim
        if not (same_rank and all(isinstance(w, str) or w == n for w, n in zip(wanted, array.shape, strict=True))):
            raise InputError(f"input {tensor.name!r} must have shape {list(wanted)}, not {list(array.shape)}")
    return array


def _converted(array: Array, tensor: Tensor) -> Array:
    assert tensor.dtype is not None
    if tensor.dtype.kind in "OU" and array.dtype.kind in "OUS":
        return array
    if is_float(array.dtype) or array.dtype.kind in "iub":
        with np.errstate(all="ignore"):
            converted = array.astype(tensor.dtype)
        if is_float(tensor.dtype) or np.array_equal(converted, array):
            return converted
    raise InputError(f"input {tensor.name!r} must be {tensor.dtype}, which cannot hold these {array.dtype} values")
