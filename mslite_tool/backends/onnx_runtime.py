"""ONNX Runtime on its CPU provider."""

from __future__ import annotations

import copy
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from mslite_tool.backends.base import Backend, RunOptions, import_extra
from mslite_tool.graph import Graph, Value
from mslite_tool.importers.external import ExternalFiles

_FATAL_ONLY = 4  # failures reach us as exceptions, so its log would only repeat them


class OnnxRuntime(Backend):
    name = "onnxruntime"
    formats = ("ONNX",)
    exposes = optimises = True

    def __init__(self, graph: Graph, options: RunOptions) -> None:
        super().__init__(graph, options)
        self._library = import_extra("onnxruntime", "onnxruntime")
        self.title = f"ONNX Runtime {self._library.__version__}" + ("" if options.fuse else " (unfused)")
        self._exposing: tuple[tuple[str, ...], Any] | None = None  # the last session that showed inner tensors

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        with self.refusals():
            if names is None:
                return dict(zip(self.graph.outputs, self._session.run(None, inputs), strict=False))
            shown = tuple(name for name in names if name in self._file_names)
            theirs = [self._file_names[name] for name in shown]
            if not self._exposing or self._exposing[0] != shown:
                self._exposing = None
                self._exposing = shown, self._open(self._with_outputs(theirs))
            return dict(zip(shown, self._exposing[1].run(theirs, inputs), strict=False))

    def visible(self) -> Iterable[str]:
        return self._file_names

    @cached_property
    def _session(self) -> Any:
        with self.loading():
            return self._open(str(self.path))

    def native_profile(self, inputs: Mapping[str, Value], runs: int) -> str:
        with tempfile.TemporaryDirectory() as folder, self.refusals():
            session = self._open(str(self.path), profile_prefix=Path(folder, "profile"))
            for _ in range(runs):
                session.run(None, inputs)
            return Path(session.end_profiling()).read_text("utf-8", errors="replace")

    def _open(self, model: str | bytes, profile_prefix: Path | None = None) -> Any:
        settings = self._library.SessionOptions()
        settings.intra_op_num_threads = self.options.threads
        settings.log_severity_level = _FATAL_ONLY
        if not self.options.fuse:
            settings.graph_optimization_level = self._library.GraphOptimizationLevel.ORT_DISABLE_ALL
        if isinstance(model, bytes):
            settings.enable_cpu_mem_arena = False  # or it would keep the memory of all that it has shown
            folder = str(self._data_folder)
            settings.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        if profile_prefix:
            settings.enable_profiling, settings.profile_file_prefix = True, str(profile_prefix)
        return self._library.InferenceSession(model, settings, providers=["CPUExecutionProvider"])

    @cached_property
    def _model(self) -> Any:
        import onnx  # slow to import, and of no use to the other formats

        with self.refusals():
            return onnx.load(self.path, format="protobuf", load_external_data=False)

    @cached_property
    def _file_names(self) -> dict[str, str]:
        """The file's name for each of our tensors. A name that a subgraph used first has a suffix in the graph."""
        made = {name for node in self._model.graph.node for name in node.output if name}
        ours = (name for layer in self.graph.layers for name in layer.outputs)
        names = {name: theirs for name in ours if (theirs := name if name in made else name.rpartition("#")[0]) in made}
        return names | dict(zip(self.graph.outputs, (each.name for each in self._model.graph.output), strict=False))

    def _with_outputs(self, names: Sequence[str]) -> bytes:
        model = copy.deepcopy(self._model)
        declared = {each.name: each for each in self._model.graph.output}
        del model.graph.output[:]
        for name in dict.fromkeys(names or declared):
            model.graph.output.add(name=name, type=declared[name].type if name in declared else None)
        files, folder = ExternalFiles(self.path), self._data_folder
        for entry in _data_entries(model) if self.graph.weight_files else ():
            if entry.key == "location":
                entry.value = os.path.relpath(files.locate(entry.value).resolve(), folder)
        return model.SerializeToString()

    @property
    def _data_folder(self) -> Path:
        """Where the external data really is. In a cache that is made of links, it also has other names there."""
        return Path(os.path.commonpath([file.resolve().parent for file in self.graph.weight_files or [self.path]]))


def _data_entries(message: Any) -> Iterator[Any]:
    """The `external_data` entries of all the tensors within a protobuf message."""
    for field, value in message.ListFields():
        if field.name == "external_data":
            yield from value
        elif field.message_type:
            for child in value if isinstance(value, Sequence) else [value]:
                yield from _data_entries(child)
