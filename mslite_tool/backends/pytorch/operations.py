"""Record a module's run op by op, each with its result and its line of the user's code."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from mslite_tool import limits
from mslite_tool.backends.base import Operation
from mslite_tool.tensorio.python_values import as_array

_TORCH, _PACKAGE = str(Path(torch.__file__).parent), str(Path(__file__).parents[2])
# After these an array is NumPy's or Python's, and an exporter that traces sees no more of it.
_LEAVING = ("numpy", "__array__", "tolist")


class Operations(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Of the module at `path` and all that it calls; "" is the whole. `enter` and `leave` are the modules' hooks."""

    def __init__(self, path: str, weights: Iterable[Any]) -> None:
        super().__init__()
        self.found: list[Operation] = []
        self._path, self._stack, self._weights = path, [""], {id(each) for each in weights}
        self._known: dict[int, tuple[Any, Operation]] = {}  # it holds the tensor, so that no other gets its id
        self._last_writes: dict[int, Operation] = {}  # by the memory that they wrote to
        self._outside: Operation | None = None  # the last that handed an array to other code
        self._room, self._is_busy = limits.TRACE_BYTES.value // 4, False

    def give(self, tensor: Any) -> None:
        """An input of the whole module."""
        self._record(tensor, Operation())

    def enter(self, path: str, *_: object) -> None:
        self._stack.append(path)

    def leave(self, _module: object, _inputs: object, result: Any) -> None:
        """A write through a view may have changed the result since its last op."""
        if self._stack[-1] == self._path:
            self._is_busy = True
            for each in _tensors(result):
                self._source_of(each)
            self._is_busy = False
        self._stack.pop()

    def __torch_function__(self, function: Callable[..., Any], _: object, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if self._is_busy or self._path not in self._stack or name in ("size", "dim"):
            return function(*args, **kwargs or {})
        if name == "__get__":  # a property, which matters only if it gives a tensor
            name = function.__self__.__name__  # type: ignore[attr-defined]
            if not isinstance(result := function(*args), torch.Tensor):
                return result
        given = list(_tensors((args, kwargs)))
        inputs, versions = tuple(map(self._source_of, given)), list(map(_version, given))
        result = function(*args, **kwargs or {})
        written = [each for each, old in zip(given, versions, strict=True) if _version(each) != old]
        source, code = _users_line()
        label = name.partition(".")[0].strip("_").replace("getitem", "indexing").replace("setitem", "assignment")
        numbers, leaves = tuple(_numbers((args, kwargs))), name in _LEAVING
        operation = Operation(label, source, code, self._stack[-1], inputs, numbers, bool(written), leaves)
        self._outside = replace(operation, name="code outside PyTorch") if leaves else self._outside
        for each in written or _tensors(result):
            made = self._record(each, operation)
            self._last_writes |= {each.untyped_storage().data_ptr(): made} if written else {}
        return result

    def _source_of(self, tensor: Any) -> Operation:
        """Of its values as they are now, which a view or an array that shares its memory may have changed."""
        if id(tensor) not in self._known:
            return self._record(
                tensor, self._outside if self._outside and id(tensor) not in self._weights else Operation()
            )
        known = self._known[id(tensor)][1]
        if known.value is None or np.array_equal(known.value, as_array(tensor), equal_nan=True):
            return known
        write = self._last_writes.get(tensor.untyped_storage().data_ptr()) or self._outside or Operation("a write")
        return self._record(tensor, replace(write, inputs=(known, *write.inputs), is_in_place=True))

    def _record(self, tensor: Any, operation: Operation) -> Operation:
        self._room -= (size := 0 if isinstance(tensor, torch.nn.Parameter) else tensor.nbytes)
        made = replace(operation, value=as_array(tensor) if size and self._room > 0 else None)
        self._known[id(tensor)] = tensor, made
        self.found.append(made)
        return made


def _tensors(holder: Any) -> Iterator[Any]:
    dense = (each for each in tree_leaves(holder) if isinstance(each, torch.Tensor) and each.layout is torch.strided)
    return (each for each in dense if not (each.is_nested or each.is_quantized or each.is_complex()))


def _version(tensor: Any) -> int:
    return -1 if tensor.is_inference() else tensor._version


def _numbers(holder: Any) -> Iterator[float]:
    for each in tree_leaves(holder):
        parts = (each.start, each.stop, each.step) if isinstance(each, slice) else (each,)
        yield from (x for x in parts if isinstance(x, int | float) and not isinstance(x, bool))


def _users_line() -> tuple[str, str]:
    """The innermost frame outside PyTorch, unless that is our own call of the module."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_code.co_filename.startswith((_TORCH, "<")):
        frame = frame.f_back
    if frame is None or frame.f_code.co_filename.startswith(_PACKAGE):
        return "", ""
    file = frame.f_code.co_filename
    return f"{file}:{frame.f_lineno}", linecache.getline(file, frame.f_lineno).strip()
