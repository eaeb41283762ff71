"""ONNX Runtime on its CPU provider or on the one that is named."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mslite_tool.backends.base import Backend, RunOptions
from mslite_tool.errors import InputError
from mslite_tool.extras import import_extra
from mslite_tool.files import read_text
from mslite_tool.graph import Graph, Value
from mslite_tool.importers.external import ExternalFiles
from mslite_tool.runtime.trace import arrays

if TYPE_CHECKING:
    from mslite_tool.writers.onnx import OnnxCutter

_PROVIDER, _EXACT_SUMS = "ExecutionProvider", "session.x64quantprecision"
_CPU = f"CPU{_PROVIDER}"
_FATAL_ONLY = 4  # failures reach us as exceptions, so its log would only repeat them


class OnnxRuntime(Backend):
    name = "onnxruntime"
    formats = ("ONNX",)
    exposes = optimises = resumes = has_devices = True

    def __init__(self, graph: Graph, options: RunOptions) -> None:
        super().__init__(graph, options)
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its Linux wheels upload unless this is set at the import
        self._library = import_extra("onnxruntime", "onnxruntime")
        self._library.disable_telemetry_events()
        self._provider = self._provider_called(options.device or "CPU")
        traits = [self._provider.removesuffix(_PROVIDER)] * bool(options.device) + ["unfused"] * (not options.fuse)
        self.title = f"ONNX Runtime {self._library.__version__}" + f" ({', '.join(traits)})" * bool(traits)
        self.accelerator = "" if self._provider == _CPU else self._provider
        self._entries: dict[str, str] = {}  # of its sessions' configuration
        self._exposing: tuple[object, Any, list[str]] | None = None  # the last session that showed inner tensors
        # A provider takes only the nodes that it knows. The profile of the first run, kept here, tells which.
        self._placement = None if self._provider == _CPU else tempfile.TemporaryDirectory()

    def run(self, inputs: Mapping[str, Value], names: Sequence[str] | None = None) -> Mapping[str, Value]:
        with self.refusals():
            if names is None:
                results = self._session.run(None, inputs)
                self._check_placement()
                return self._named(self.graph.outputs, results)
            if self._placement:
                self.run({name: inputs[name] for name in self.graph.inputs})
            key = tuple(inputs), tuple(filter(self._can_show, names))
            if not key[1]:
                return {}
            if not self._exposing or self._exposing[0] != key or len(inputs) > len(self.graph.inputs):
                self._exposing = None
                self._exposing = key, *self._open_cut(inputs, key[1])
            _, session, taken = self._exposing
            keys = self._cutter.keys
            results = session.run([keys[name] for name in key[1]], {keys[name]: inputs[name] for name in taken})
            return self._named(key[1], results)

    def visible(self) -> Iterable[str]:
        inner = (name for name in self._cutter.keys if name not in self.graph.inputs or name in self.graph.outputs)
        return filter(self._can_show, inner)

    def _can_show(self, name: str) -> bool:
        """It hands over no type that NumPy lacks, such as int4 or bfloat16."""
        return name in self._cutter.keys and ((dtype := self.graph.tensors[name].dtype) is None or dtype.kind != "V")

    def _named(self, names: Sequence[str], results: Sequence[Any]) -> dict[str, Value]:
        """A ZipMap's list of dicts is a matrix for us."""
        found = dict(zip(names, results, strict=False))
        for name, labels in self.graph.column_labels.items():
            if name in found:
                found[name] = np.array([[row[label] for label in labels] for row in found[name]], np.float32)
        return found

    def remedies(self) -> Iterator[tuple[str, Backend]]:
        exact = OnnxRuntime(self.graph, self.options)
        exact._entries = {_EXACT_SUMS: "1"}
        text = (
            f"The session option {_EXACT_SUMS}=1 cures it: this CPU has no VNNI, and the fast int8 products "
            "saturate. Set that option, or quantise with reduce_range."
        )
        yield text, exact

    @cached_property
    def _session(self) -> Any:
        with self.loading():
            return self._open(str(self.path), Path(self._placement.name, "profile") if self._placement else None)

    def _check_placement(self) -> None:
        if not self._placement:
            return
        with self._placement:
            self._placement, events = None, json.loads(_profile_of(self._session))
        providers = [each["args"]["provider"] for each in events if "provider" in each.get("args", ())]
        if self._provider not in providers:
            raise InputError(f"ONNX Runtime's {self._provider} takes no node of this model: all would run on the CPU")
        if left := providers.count(_CPU):
            self.warnings = (f"{self._provider} leaves {left:,} of the session's {len(providers):,} nodes to the CPU.",)

    def native_profile(self, inputs: Mapping[str, Value], runs: int) -> str:
        with tempfile.TemporaryDirectory() as folder, self.refusals():
            session = self._open(str(self.path), profile_prefix=Path(folder, "profile"))
            for _ in range(runs):
                session.run(None, inputs)
            return _profile_of(session)

    def _open(self, model: str | bytes, profile_prefix: Path | None = None) -> Any:
        settings = self._library.SessionOptions()
        settings.intra_op_num_threads = self.options.threads
        settings.log_severity_level = _FATAL_ONLY
        for key, value in self._entries.items():
            settings.add_session_config_entry(key, value)
        if not self.options.fuse:
            settings.graph_optimization_level = self._library.GraphOptimizationLevel.ORT_DISABLE_ALL
        if isinstance(model, bytes):
            # Or it would keep the memory of all that it has shown.
            settings.enable_cpu_mem_arena = settings.enable_mem_pattern = settings.enable_mem_reuse = False
            folder = str(self._data_folder)
            settings.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        if profile_prefix:
            settings.enable_profiling, settings.profile_file_prefix = True, str(profile_prefix)
        session = self._library.InferenceSession(model, settings, providers=[self._provider], enable_fallback=False)
        if self._provider not in session.get_providers():  # it would run all on the CPU, and say nothing
            raise InputError(f"ONNX Runtime's {self._provider} is installed, but does not start")
        return session

    def _provider_called(self, name: str) -> str:
        known = {each.removesuffix(_PROVIDER).lower(): each for each in self._library.get_available_providers()}
        if (key := name.lower().removesuffix(_PROVIDER.lower())) not in known:
            raise InputError(f"this build of ONNX Runtime has no provider {name!r}; it has {', '.join(known)}")
        return known[key]

    @cached_property
    def _cutter(self) -> OnnxCutter:
        from mslite_tool.writers.onnx import OnnxCutter  # onnx is slow to import, and of no use to the other formats

        with self.refusals():
            return OnnxCutter(self.graph)

    def _open_cut(self, given: Mapping[str, Value], names: Sequence[str]) -> tuple[Any, list[str]]:
        """A session that shows the tensors, and the inputs that it takes."""
        from mslite_tool.writers.onnx import external_tensors

        model, inputs = self._cutter.cut_model(given, names, arrays(given))
        files, folder = ExternalFiles(self.path), self._data_folder
        for tensor in external_tensors(model) if self.graph.weight_files else ():
            for entry in (each for each in tensor.external_data if each.key == "location"):
                entry.value = os.path.relpath(files.locate(entry.value).resolve(), folder)
        return self._open(model.SerializeToString()), inputs

    @property
    def _data_folder(self) -> Path:
        """Where the external data really is. In a cache that is made of links, it also has other names there."""
        return Path(os.path.commonpath([file.resolve().parent for file in self.graph.weight_files or [self.path]]))


def _profile_of(session: Any) -> str:
    text = read_text(Path(session.end_profiling()))
    if not text.rstrip().endswith("]"):  # it does not notice that it was cut short
        raise InputError(f"ONNX Runtime could not write its profile: {tempfile.gettempdir()} may be full; set TMPDIR")
    return text
