"""From what a user names as the reference to its backend."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from mslite_tool.backends import Backend, RunOptions, is_runtime, open_runtime, runtime_class
from mslite_tool.backends.command import Command
from mslite_tool.backends.function import Function, named_results
from mslite_tool.backends.other_model import OtherModel, in_signature_of
from mslite_tool.backends.other_text_model import OtherTextModel, takes_text_otherwise
from mslite_tool.backends.pytorch import PROGRAM_SUFFIX, PyTorch, is_module, read_program
from mslite_tool.backends.runner import Runner
from mslite_tool.backends.stored import Stored
from mslite_tool.backends.streamed import Streamed
from mslite_tool.backends.user_code import code_file, named_code
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.importers import is_model, read_model
from mslite_tool.tensorio.archive import Archive
from mslite_tool.tensorio.frames import Frames
from mslite_tool.tensorio.samples import Samples
from mslite_tool.tensorio.tensor_set import TensorSet

# A path, a runtime, tensors, a function or a PyTorch module.
Reference: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Callable[..., Any]


class OpenedReference:
    """It is opened before the model, since it may hold the model's inputs."""

    def __init__(self, given: Reference | Command) -> None:
        self._given, self._opened = given, _opened(given)

    @property
    def inputs(self) -> tuple[TensorSet, ...]:
        return self._opened.inputs if isinstance(self._opened, Archive) else ()

    @cached_property
    def model(self) -> Graph | None:
        return read_model(self._opened) if isinstance(self._opened, Path) else None

    @property
    def has_signatures(self) -> bool:
        """Whether it can run any signature of the model."""
        return isinstance(self._opened, str | Path)

    def shared_signature(self, model: Graph) -> str | None:
        """Another of the model's, if the reference is a model that has that one and lacks the one in use."""
        if not (model.signature and len(model.signatures) > 1 and self.model):
            return None
        theirs = [each.name for each in self.model.signatures]
        shared = [each.name for each in model.signatures if each.name in theirs]
        return shared[0] if shared and model.signature.name not in shared else None

    def backend(self, model: Graph, graph: Graph, samples: Samples, options: RunOptions) -> Backend:
        """`graph` is `model`, or in a stream its form with the state as inputs. `options` are a runtime's."""
        if not isinstance(samples, Frames):
            return self._backend(graph, samples, options)
        opened = self._opened
        if model.is_stateful and (isinstance(opened, Command) or is_module(opened)):
            raise InputError("--stream: a runner or a module cannot carry this model's state; store its results")
        hides_state = callable(opened) or (isinstance(opened, str) and runtime_class(opened).reads_file)
        inner = self._backend(model if hides_state else graph, samples, options)
        if inner.computes and inner.graph.is_stateful and not (inner.keeps_state or callable(opened)):
            raise InputError(f"--stream: {inner.title} does not carry a model's state; store its results")
        return Streamed(graph, inner, samples)

    def _backend(self, graph: Graph, samples: Samples, options: RunOptions) -> Backend:
        default = RunOptions(options.threads)
        match opened := self._opened:
            case Archive():
                return Stored(graph, default, opened, samples)
            case Command():
                return Runner(graph, default, opened)
            case str():
                return open_runtime(opened, graph, replace(options, fuse=False))
            case Path():
                assert self.model
                other = in_signature_of(graph, self.model)
                if samples.tokenizer and takes_text_otherwise(graph, other):
                    return OtherTextModel(graph, default, other)
                return OtherModel(graph, default, other, samples.stream if isinstance(samples, Frames) else None)
        backend = (PyTorch if is_module(opened) else Function)(graph, default, opened)
        if isinstance(given := self._given, str | os.PathLike):
            backend.title, backend.files = os.fspath(given), (code_file(os.fspath(given)) or Path(given),)
        return backend


def _opened(reference: Reference | Command) -> Any:
    """Tensors are an archive, code is loaded, a model is its path, and a runtime stays its name."""
    if isinstance(reference, Mapping):
        return Archive.holding(named_results(reference))
    if isinstance(reference, Command) or callable(reference) or is_module(reference):
        return reference
    if not isinstance(reference, str | os.PathLike):
        raise InputError(
            "a reference is a path, a runtime, a mapping of tensors, a function or a PyTorch module, "
            f"not {type(reference).__name__}"
        )
    if isinstance(reference, str) and {".", os.sep}.isdisjoint(reference.partition(":")[0]) and is_runtime(reference):
        return reference
    if file := code_file(os.fspath(reference)):
        return named_code(os.fspath(reference), file)
    if (path := Path(reference)).suffix == PROGRAM_SUFFIX:
        return read_program(path)
    return path if not path.is_dir() and is_model(path) else Archive.open(path)
