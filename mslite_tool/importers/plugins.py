"""Python functions that users register for the layers of a type, in any format."""

from __future__ import annotations

import runpy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mslite_tool.errors import InputError, failure_in
from mslite_tool.graph import Graph, Layer, Node, Tensor, Value, is_float
from mslite_tool.graph.rewrite import Draft, rewrite
from mslite_tool.ops.registry import Function

_FUNCTIONS: dict[str, Callable[..., Any]] = {}


def custom_op(layer_type: str, /) -> Callable[[Function], Function]:
    """Have the decorated function compute every layer of `layer_type` in the models loaded afterwards.

    It gets the layer's inputs as arrays and its attributes as keywords, and returns an array, or a
    tuple with one per output. Quantised tensors come and go as their real values.
    """
    if not isinstance(layer_type, str):
        raise TypeError('custom_op needs the type of a layer, as in @custom_op("MyOp")')

    def register(function: Function) -> Function:
        _FUNCTIONS[layer_type] = function
        return function

    return register


def load_plugin(path: Path) -> None:
    """Run a Python file that calls `custom_op`."""
    if not path.is_file():
        raise InputError(f"plugin {path}: no such file")
    before = dict(_FUNCTIONS)
    try:
        runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"plugin {failure_in(path, error)}") from error
    if before == _FUNCTIONS:
        raise InputError(f'plugin {path}: it registers nothing; decorate a function with @custom_op("TYPE")')


def apply_plugins(graph: Graph) -> Graph:
    """`graph` with the registered functions in place of the layers that they are for, in bodies too."""
    if not any(layer.type in _FUNCTIONS for layer in graph.walk()):
        return graph

    def rule(layer: Layer, _: Draft) -> Sequence[Node]:
        if layer.type not in _FUNCTIONS:
            return layer.nodes
        function = _adapted(_FUNCTIONS[layer.type], layer, graph.tensors)
        return [Node("custom", layer.inputs, layer.outputs, {"function": function})]

    return rewrite(graph, rule, bodies=True)


def _adapted(function: Callable[..., Any], layer: Layer, tensors: Mapping[str, Tensor]) -> Callable[..., list[Value]]:
    def run(*stored: Any) -> list[Value]:
        inputs = [
            tensors[name].real(x).astype(np.float32) if tensors[name].quant else x
            for name, x in zip(layer.inputs, stored, strict=True)
        ]
        result = function(*inputs, **layer.attributes)
        results = result if isinstance(result, tuple) else (result,)
        if result is None or len(results) != len(layer.outputs):
            raise ValueError(
                f"it must return {len(layer.outputs)} array(s), not {0 if result is None else len(results)}"
            )
        return [_stored(y, tensors[name], inputs) for name, y in zip(layer.outputs, results, strict=True)]

    return run


def _stored(result: Any, tensor: Tensor, inputs: Sequence[Value]) -> Value:
    """In the tensor's own type. If the file gives none, NumPy's float64 yields to that of the inputs."""
    array = np.asarray(result)
    if tensor.quant:
        return tensor.quant.encode(array, np.dtype(tensor.dtype))
    if tensor.dtype is None and array.dtype == np.float64:
        floats = (x.dtype for x in inputs if isinstance(x, np.ndarray) and is_float(x.dtype))
        return array.astype(next(floats, np.float32))
    return array if tensor.dtype is None else array.astype(tensor.dtype)
