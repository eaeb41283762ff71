"""The one application layer, under the command line, the TUI and Python: a model, samples, a reference, settings."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from mslite_tool.backends import Backend, RunOptions, is_runtime, open_runtime
from mslite_tool.backends.command import Command
from mslite_tool.backends.function import Function, named_results
from mslite_tool.backends.other_model import OtherModel
from mslite_tool.backends.pytorch import PROGRAM_SUFFIX, PyTorch, is_module, read_program
from mslite_tool.backends.runner import Runner
from mslite_tool.backends.stored import Archive, Stored
from mslite_tool.backends.user_code import code_file, named_code
from mslite_tool.diagnosis import Diagnosis, Settings, diagnose
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.importers import importer_for, is_model, read_model
from mslite_tool.importers.plugins import load_plugin
from mslite_tool.runtime.half_precision import to_half_precision
from mslite_tool.runtime.model import default_threads
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import FeedSpec, Sample
from mslite_tool.tensorio.labels import Labels, read_labels
from mslite_tool.tensorio.samples import Samples

# What a user may name to compare with: a path, a runtime, tensors, a function or a PyTorch module.
Reference: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Callable[..., Any]


@dataclass(frozen=True)
class Request:
    """What to open."""

    model: Path | Graph
    inputs: FeedSpec = field(default_factory=FeedSpec)
    reference: Reference | Command | None = None
    settings: Settings = field(default_factory=Settings)
    labels: Path | Labels | None = None
    threads: int | None = None
    half_precision: bool = False
    plugins: tuple[Path, ...] = ()
    default_kernels: bool = False  # a runtime that is the reference uses its fast kernels, not its plain ones


class Session:
    """Opening one reads the model and the first sample, so bad input is told at once."""

    def __init__(self, request: Request) -> None:
        self.request, self.threads = request, request.threads or default_threads()
        reference = _opened(request.reference)
        archive = reference if isinstance(reference, Archive) else None
        self.graph, self.load_ms = _timed_graph(request)
        self.samples = Samples(self.graph, request.inputs, archive.inputs if archive else ())
        self.reference = self._backend(reference)
        self.sample: Sample = self.samples.first

    @property
    def sources(self) -> tuple[Path, ...]:
        """The files that were read, which no output may replace."""
        labels = self.request.labels if isinstance(self.request.labels, Path) else None
        files: Iterable[Path | None] = (self.graph.path, *self.graph.weight_files, *self.request.plugins, labels)
        return tuple(
            dict.fromkeys(
                filter(None, (*files, *self.samples.files, *(self.reference.files if self.reference else ())))
            )
        )

    def notes(self, first_only: bool = False) -> tuple[str, ...]:
        """The conversions and defaults, for the user."""
        taken = [f"took the first of {len(self.samples):,} samples"] if first_only and len(self.samples) > 1 else []
        return (*taken, *self.sample.notes, *(self.reference.notes if self.reference else ()))

    def diagnose(self, work: Work | None = None) -> Diagnosis:
        return self._diagnose(self.graph, self.samples, work, self._labels())

    def diagnose_first(self, graph: Graph, work: Work) -> Diagnosis:
        """Of the first sample alone, on the model or a what-if of it."""
        return self._diagnose(graph, self.samples.head(), work, None)

    def _diagnose(self, graph: Graph, samples: Samples, work: Work | None, labels: Labels | None) -> Diagnosis:
        assert self.reference
        return diagnose(graph, samples, self.reference, self.request.settings, work or Work(self.threads), labels)

    def _labels(self) -> Labels | None:
        if isinstance(given := self.request.labels, Path):
            return read_labels(given, self.samples.names)
        folders = [each for each in self.samples.folders if each]
        return given or (Labels.of_words(folders, are_folders=True) if folders else None)

    def _backend(self, reference: Any) -> Backend | None:
        graph, options = self.graph, RunOptions(self.threads)
        match reference:
            case None:
                return None
            case Archive():
                return Stored(graph, options, reference, self.samples.names)
            case Command():
                return Runner(graph, options, reference)
            case str():
                plain = replace(options, fuse=False, plain_kernels=not self.request.default_kernels)
                return open_runtime(reference, graph, plain)
            case Path():
                return OtherModel(graph, options, reference)
        backend = (PyTorch if is_module(reference) else Function)(graph, options, reference)
        if isinstance(given := self.request.reference, str | os.PathLike):
            backend.title, backend.files = os.fspath(given), (code_file(os.fspath(given)) or Path(given),)
        return backend


def _opened(reference: Reference | Command | None) -> object:
    """Tensors are an archive, code is loaded, a model is its path, and a runtime stays its name."""
    if isinstance(reference, Mapping):
        return Archive.holding(named_results(reference))
    if reference is None or isinstance(reference, Command) or callable(reference) or is_module(reference):
        return reference
    if not isinstance(reference, str | os.PathLike):
        raise InputError(
            "a reference is a path, a runtime, a mapping of tensors, a function or a PyTorch module, "
            f"not {type(reference).__name__}"
        )
    if isinstance(reference, str) and "." not in reference and os.sep not in reference and is_runtime(reference):
        return reference
    if file := code_file(os.fspath(reference)):
        return named_code(os.fspath(reference), file)
    if (path := Path(reference)).suffix == PROGRAM_SUFFIX:
        return read_program(path)
    return path if not path.is_dir() and is_model(path) else Archive.open(path)


def _timed_graph(request: Request) -> tuple[Graph, float]:
    for plugin in request.plugins:
        load_plugin(plugin)
    if isinstance(request.model, Graph):
        return request.model, 0.0
    importer_for(request.model)  # loading our own code is no part of the model's time
    start = time.perf_counter()
    graph = read_model(request.model)
    load_ms = (time.perf_counter() - start) * 1e3
    return to_half_precision(graph) if request.half_precision else graph, load_ms
