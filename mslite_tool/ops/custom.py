"""Layers that outside code computes: a user's plugin, or `onnx.reference`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from mslite_tool import limits
from mslite_tool.errors import LimitError, ModelError
from mslite_tool.graph import Value
from mslite_tool.ops.registry import op
from mslite_tool.ops.traits import Trait

Outside: TypeAlias = Callable[..., Sequence[Any]]  # from a layer's inputs to all its outputs


def _call(author: str, function: Outside, inputs: Sequence[Value]) -> tuple[Value, ...]:
    """Outside code gets copies, which it may change or keep, and may fail in any way."""
    try:
        return tuple(map(_copied, function(*map(_copied, inputs))))
    except LimitError:
        raise
    except Exception as error:
        raise ModelError(f"{author} failed: {type(error).__name__}: {error}") from error


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return [_copied(item) for item in value]
    if isinstance(value, np.ndarray):  # a broadcast view takes memory only once it is copied
        limits.TENSOR_BYTES.check(value.nbytes, f"a tensor of shape {list(value.shape)}")
    return value if value is None or isinstance(value, dict) else np.array(value, order="C")


@op(raw=True, foldable=False, ran_on="onnx.reference")
def borrowed(*inputs: Value, function: Outside) -> tuple[Value, ...]:
    return _call("onnx.reference", function, inputs)


@op(raw=True, foldable=False, ran_on="onnx.reference", traits=Trait.RANDOM)
def drawn(*inputs: Value, function: Outside) -> tuple[Value, ...]:
    """`borrowed`, for an operator that draws random numbers."""
    return borrowed(*inputs, function=function)


@op(raw=True, foldable=False, ran_on="plugin")
def custom(*inputs: Value, function: Outside) -> tuple[Value, ...]:
    return _call("its plugin", function, inputs)
