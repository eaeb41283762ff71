"""Run a module once, copy what its submodules take and give, and leave it as it was."""

from __future__ import annotations

import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from mslite_tool.backends.base import Call, Dump, Kind, Operation
from mslite_tool.backends.function import call_with, fields_of, users_failures
from mslite_tool.backends.pytorch.calling import entry_of
from mslite_tool.backends.pytorch.operations import Operations
from mslite_tool.graph import Array
from mslite_tool.runtime.trace import Tensors
from mslite_tool.tensorio.python_values import as_array
from mslite_tool.tensorio.tensor_set import Entry

_Result = TypeVar("_Result")


def capture(module: Any, inputs: Mapping[str, Array], inside: bool, title: str) -> Dump:
    recorder = _Recorder()
    hooks = (recorder.enter, recorder.leave) if inside else None
    dump = _run(
        module,
        inputs,
        hooks,
        lambda tensor: recorder.given.add(recorder.copy(tensor, "")),
        lambda call: recorder.dump(call(), title),
    )
    return replace(dump, operations=partial(_operations, module, inputs, title))


def _operations(module: Any, inputs: Mapping[str, Array], title: str, path: str) -> list[Operation]:
    recorder = Operations(path, (*module.parameters(), *module.buffers()))

    def recorded(call: Callable[[], Any]) -> list[Operation]:
        with recorder:
            recorder.leave(module, (), call())
        return recorder.found

    with users_failures(title):
        return _run(module, inputs, (recorder.enter, recorder.leave), recorder.give, recorded)


def _run(
    module: Any,
    inputs: Mapping[str, Array],
    hooks: tuple[Callable[..., None], Callable[..., None]] | None,
    give: Callable[[Any], None],
    record: Callable[[Callable[[], Any]], _Result],
) -> _Result:
    """`hooks` go around each submodule, `give` sees each input, and `record` makes the call."""
    entry, signature = entry_of(module, inputs)
    like = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(0))

    def fed(value: Array) -> Any:
        tensor = torch.tensor(value.copy(), device=like.device)
        give(tensor := tensor.to(like.dtype) if tensor.is_floating_point() else tensor)
        return tensor

    def call(values: list[Array], named: dict[str, Array]) -> _Result:
        with _as_found(module), torch.inference_mode(False), torch.no_grad(), ExitStack() as held:
            positional, keywords = list(map(fed, values)), {name: fed(value) for name, value in named.items()}
            for path, each in module.named_modules():
                if hooks and path and not isinstance(each, torch.jit.ScriptModule):  # which takes no hooks
                    path = ".".join(part.partition("@")[0] for part in path.split("."))  # a program's later calls
                    held.enter_context(each.register_forward_pre_hook(partial(hooks[0], path), with_kwargs=True))
                    held.enter_context(each.register_forward_hook(hooks[1]))
            return record(partial(entry, *positional, **keywords))

    return call_with(inputs, signature, call)


@contextmanager
def _as_found(module: Any) -> Iterator[None]:
    """In evaluation mode; then its modes, its buffers and the random generator are put back.

    The fast path of transformers is off, as in an export: it skips submodules, and zeroes padded rows.
    Compiled parts run as written, since each new hook would have them compiled again.
    """
    is_fast = torch.backends.mha.get_fastpath_enabled()
    modes = {each: each.training for each in module.modules()}
    buffers = [(each, name, old, old.clone()) for each in modes for name, old in each.named_buffers(recurse=False)]
    # An embedding with `max_norm` shortens the rows that it looks up, for good.
    buffers += [
        (each, "weight", each.weight, each.weight.detach().clone()) for each in modes if vars(each).get("max_norm")
    ]
    try:
        torch.backends.mha.set_fastpath_enabled(False)
        for each in modes:
            each.training = False  # `eval` may be overridden to change weights
        eager = torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()
        with eager, torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(is_fast)
        for each, mode in modes.items():
            each.training = mode
        for each, name, old, values in buffers:
            setattr(each, name, old)
            _restore(old, values)


def _restore(buffer: Any, values: Any) -> None:
    if buffer.layout is not torch.strided:  # PyTorch cannot compare sparse tensors
        with torch.inference_mode(buffer.is_inference()), torch.no_grad():
            buffer.copy_(values)
    elif not torch.equal(buffer, values):
        buffer.data = values


class _Recorder:
    """Each tensor is copied once, when it is first seen, and again if it has since been changed in place."""

    def __init__(self) -> None:
        self.given: set[int] = set()
        self._copies: list[tuple[str, Array]] = []
        self._seen: dict[int, tuple[weakref.ref[Any], int, int]] = {}
        self._open: list[tuple[str, str, list[int]]] = []
        self._calls: list[tuple[Any, tuple[str, ...], list[int], list[int]]] = []
        self._uses: Counter[str] = Counter()

    def copy(self, tensor: Any, name: str) -> int:
        version = -1 if tensor.is_inference() else tensor._version
        known, known_version, index = self._seen.get(id(tensor), (lambda: None, 0, 0))
        if known() is not tensor or known_version != version:
            index = len(self._copies)
            self._seen[id(tensor)] = weakref.ref(tensor), version, index
            self._copies.append((name, as_array(tensor.dequantize() if tensor.is_quantized else tensor)))
        return index

    def enter(self, path: str, module: Any, positional: Any, keywords: Any) -> None:
        self._uses[path] += 1
        label = path if self._uses[path] == 1 else f"{path}#{self._uses[path]}"
        self._open.append((path, label, self._copy_all((positional, keywords), f"{label}.input")))

    def leave(self, module: Any, positional: Any, result: Any) -> None:
        stack = tuple(path for path, _, _ in self._open)
        _, label, inputs = self._open.pop()
        self._calls.append((module, stack, inputs, self._copy_all(result, f"{label}.output")))

    def _copy_all(self, holder: Any, name: str) -> list[int]:
        tensors = enumerate(each for _, each in _tensors(holder) if not isinstance(each, torch.nn.Parameter))
        return [self.copy(each, f"{name}.{place}" if place else name) for place, each in tensors]

    def dump(self, result: Any, title: str) -> Dump:
        """The outputs have the same names whether the inside is captured or not."""
        outputs: dict[int, str] = {}
        for place, (key, tensor) in enumerate(_tensors(result)):
            if (index := self.copy(tensor, "")) in outputs or index in self.given:
                index = self.copy(tensor.clone(), "")
            outputs[index] = key if key and key not in outputs.values() else f"output_{place}"
        if not outputs:
            raise TypeError(f"it returns no tensor, but {type(result).__name__}")
        names = [outputs.get(index, name) for index, (name, _) in enumerate(self._copies)]
        values = {name: value for name, (_, value) in zip(names, self._copies, strict=True) if name}
        calls = (
            Call(
                stack,
                tuple(names[each] for each in inputs),
                tuple(names[each] for each in results),
                has_matrix=any(each.ndim > 1 for each in module.parameters()),
                has_statistics=hasattr(module, "running_mean"),
            )
            for module, stack, inputs, results in self._calls
        )
        entries = {name: Entry(name, Path(title), value.view) for name, value in values.items()}
        return Dump(Kind.MODULE, Tensors(values), entries=entries, outputs=tuple(outputs.values()), calls=tuple(calls))


def _tensors(holder: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """In the exporters' order, each with its key if it has one."""
    if isinstance(holder, torch.Tensor):
        if holder.layout is torch.strided and not holder.is_nested:
            yield key, holder
    elif isinstance(holder := fields_of(holder), Mapping):
        for name, each in holder.items():
            yield from _tensors(each, str(name))
    elif isinstance(holder, tuple | list):
        for each in holder:
            yield from _tensors(each)
