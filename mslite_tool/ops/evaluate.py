"""Apply an op's rules to one node: its result types, its cost, its reference result."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mslite_tool import limits
from mslite_tool.graph import Array, Node, Tensor, TensorType, Value, is_float
from mslite_tool.ops.registry import OPS, Operand
from mslite_tool.ops.rules import require

Tensors = Mapping[str, Tensor]
FLOAT32 = np.dtype(np.float32)
_MOST_PLACES = 1 << 56  # even an empty tensor has strides, and they must fit 64 bits


def infer(node: Node, operands: Sequence[Operand | None], tensors: Tensors) -> list[TensorType] | None:
    """The node's result types, or None if only running it can tell. May raise `ValueUnknown`."""
    op = OPS[node.op]
    if op.shape is None:
        return None
    results = op.shape(*operands, **node.attrs)
    results = results if isinstance(results, list) else [results]
    if len(results) < len(node.outputs):
        raise ValueError(f"it gives {len(results)} outputs, not {len(node.outputs)}")
    types = []
    for name, result in zip(node.outputs, results, strict=False):
        if isinstance(result, TensorType):
            dtype, shape = result.dtype, result.shape
        else:
            first = next(x for x in operands if x is not None)
            dtype, shape = FLOAT32 if first.quant and not op.raw else first.dtype, result
        types.append(_stored(tensors[name], dtype, tuple(map(int, shape)), op.raw))
    return types


def _stored(tensor: Tensor, dtype: np.dtype[Any], shape: tuple[int, ...], raw: bool) -> TensorType:
    if tensor.quant and tensor.dtype is not None and not raw:
        dtype = tensor.dtype
    stored = TensorType(dtype, shape, tensor.quant)
    if stored.nbytes > limits.TENSOR_BYTES.value:
        raise limits.TENSOR_BYTES.exceeded(stored.nbytes, f"a result of shape {list(shape)}")
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > _MOST_PLACES:
        raise ValueError(f"the result would have shape {list(shape)}")
    return stored


def macs(node: Node, operands: Sequence[Operand | None], result: TensorType) -> int:
    rule = OPS[node.op].macs
    return rule(result, *operands, **node.attrs) if rule else 0


def evaluate(
    node: Node, values: Sequence[Value], tensors: Tensors, bodies: Mapping[str, Any] | None = None
) -> list[Value]:
    """Run the node's reference. `bodies` replaces its graph attributes with functions."""
    op = OPS[node.op]
    op.check_kinds(values)
    quants = [tensors[name].quant if name else None for name in node.inputs]
    operands = [
        Operand.holding(value, quant) if isinstance(value, np.ndarray) else None
        for value, quant in zip(values, quants, strict=True)
    ]
    plain = all(x or not name for x, name in zip(operands, node.inputs, strict=True))
    types = infer(node, operands, tensors) if plain else None
    with np.errstate(all="ignore"):
        if op.exact and types and (types[0].quant or any(quants)):
            result = op.exact(types[0], *operands, **node.attrs)
            if result is not NotImplemented:
                raw = result if isinstance(result, tuple) else (result,)
                return [np.asarray(x).astype(stored.dtype, copy=False) for x, stored in zip(raw, types, strict=False)]
        if not op.raw:
            compares = types and types[0].dtype == bool
            require(compares or not any(x and x.dtype.hasobject for x in operands), "it cannot compute with strings")
            values = [_decode(x) if x else value for x, value in zip(operands, values, strict=True)]
        result = op.reference(*values, **{**node.attrs, **(bodies or {})})
        results = [_as_value(each) for each in (result if isinstance(result, tuple) else (result,))]
        if len(results) < len(node.outputs):
            raise ValueError(f"it gives {len(results)} outputs, not {len(node.outputs)}")
        results = results[: len(node.outputs)]
        if op.raw:
            return results
        types = types or [
            _stored(tensors[name], _narrowed(each, operands), each.shape, raw=False)
            for name, each in zip(node.outputs, results, strict=True)
        ]
        return [_encode(each, stored) for each, stored in zip(results, types, strict=True)]


def _as_value(result: Any) -> Any:
    return result if result is None or isinstance(result, list) else np.asarray(result)


def _decode(x: Operand) -> Array:
    if x.quant:
        return x.quant.decode(x.value)
    return x.value.astype(np.float64) if is_float(x.dtype) else x.value


def _narrowed(result: Array, operands: Sequence[Operand | None]) -> np.dtype[Any]:
    """Without a shape rule, a real result takes the type of the first float input."""
    if result.dtype != np.float64:
        return result.dtype
    return next((x.dtype for x in operands if x and is_float(x.dtype)), FLOAT32)


def _encode(result: Array, stored: TensorType) -> Array:
    if stored.quant:
        return stored.quant.encode(result, stored.dtype)
    return result.astype(stored.dtype, copy=False)
