"""ONNX Runtime on its CPU provider."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mslite_tool.graph import Format, Graph, Value
from mslite_tool.importers.external import ExternalFiles
from mslite_tool.runtime.peers.peer import Peer, PeerOptions, import_extra

_FATAL_ONLY = 4  # failures reach us as exceptions, so its log would only repeat them


class OnnxRuntime(Peer):
    def __init__(self, graph: Graph, options: PeerOptions) -> None:
        super().__init__(graph, options)
        self._path = self._model_file("onnxruntime", Format.ONNX)
        self._library = import_extra("onnxruntime", "onnxruntime")
        self.title = f"ONNX Runtime {self._library.__version__}" + ("" if options.fuse else " (unfused)")
        with self._loading():
            model, exposed = self._with_layer_outputs() if options.expose else (str(self._path), {})
            self._session = self._open(model)
        outputs = (output.name for output in self._session.get_outputs())
        self._wanted = exposed | dict(zip(graph.outputs, outputs, strict=False))

    def run(self, feeds: Mapping[str, Value]) -> dict[str, Value]:
        with self._refusals():
            return dict(zip(self._wanted, self._session.run(list(self._wanted.values()), feeds), strict=True))

    def native_profile(self, feeds: Mapping[str, Value], runs: int) -> str:
        with tempfile.TemporaryDirectory() as folder, self._refusals():
            session = self._open(str(self._path), profile_prefix=Path(folder, "profile"))
            for _ in range(runs):
                session.run(None, feeds)
            return Path(session.end_profiling()).read_text("utf-8", errors="replace")

    def _open(self, model: str | bytes, profile_prefix: Path | None = None) -> Any:
        settings = self._library.SessionOptions()
        settings.intra_op_num_threads = self.options.threads
        settings.log_severity_level = _FATAL_ONLY
        if not self.options.fuse:
            settings.graph_optimization_level = self._library.GraphOptimizationLevel.ORT_DISABLE_ALL
        if isinstance(model, bytes):
            folder = str(self._data_folder)
            settings.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        if profile_prefix:
            settings.enable_profiling, settings.profile_file_prefix = True, str(profile_prefix)
        return self._library.InferenceSession(model, settings, providers=["CPUExecutionProvider"])

    def _with_layer_outputs(self) -> tuple[bytes, dict[str, str]]:
        """The model with every layer's tensors as outputs, and the file's name for each of ours."""
        import onnx  # slow to import, and of no use to the other formats

        model = onnx.load(self._path, format="protobuf", load_external_data=False)
        made = {name for node in model.graph.node for name in node.output if name}
        ours = (name for layer in self.graph.layers for name in layer.outputs)
        # A name that a subgraph used first has a suffix in the graph.
        names = {name: theirs for name in ours if (theirs := name if name in made else name.rpartition("#")[0]) in made}
        already = {output.name for output in model.graph.output}
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names.values() if name not in already)
        files, folder = ExternalFiles(self._path), self._data_folder
        for entry in _data_entries(model) if self.graph.weight_files else ():
            if entry.key == "location":
                entry.value = os.path.relpath(files.locate(entry.value).resolve(), folder)
        return model.SerializeToString(), names

    @property
    def _data_folder(self) -> Path:
        """Where the external data really is. In a cache that is made of links, it also has other names there."""
        return Path(os.path.commonpath([file.resolve().parent for file in self.graph.weight_files or [self._path]]))


def _data_entries(message: Any) -> Iterator[Any]:
    """The `external_data` entries of all the tensors within a protobuf message."""
    for field, value in message.ListFields():
        if field.name == "external_data":
            yield from value
        elif field.message_type:
            for child in value if isinstance(value, Sequence) else [value]:
                yield from _data_entries(child)
