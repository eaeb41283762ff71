"""Find the module inside PyTorch's own wrappers, and the parameters that its `forward` does not show."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Collection
from inspect import Parameter, Signature
from typing import Any

import torch

from mslite_tool.backends.function import signature_of
from mslite_tool.backends.pytorch.programs import Program

_PARALLEL = (torch.nn.DataParallel.forward, torch.nn.parallel.DistributedDataParallel.forward)


def unwrapped(module: Any) -> Any:
    """What an exporter saw. An exported program is flat, but remembers its modules."""
    if isinstance(module, torch.export.ExportedProgram):
        with warnings.catch_warnings(action="ignore"):  # about its own internals
            return torch.export.unflatten(module)
    if module._forward_hooks or module._forward_pre_hooks:  # a wrapper's hooks may change the result
        return module
    dynamo = sys.modules.get("torch._dynamo")  # it is slow to import, and nothing is compiled without it
    if dynamo and isinstance(module, dynamo.OptimizedModule):
        return unwrapped(module._orig_mod)
    return unwrapped(module.module) if getattr(type(module), "forward", None) in _PARALLEL else module


def entry_of(module: Any, given: Collection[str]) -> tuple[Callable[..., Any], Signature]:
    """A function that calls `module`, and its true signature. `given` are the names of the model's inputs."""
    if isinstance(module, torch.jit.ScriptModule):
        return module, _signature([each.name for each in module.forward.schema.arguments[1:]])
    if (program := Program.of(module)) is None:
        return module, signature_of(module.forward)
    signature = _signature(program.names(given))

    def call(*positional: Any, **keywords: Any) -> Any:
        outer, named = program.arguments(signature.bind(*positional, **keywords).args)
        return module(*outer, **named)

    return call, signature


def _signature(names: list[str]) -> Signature:
    return Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names])
