"""OpenVINO, on its CPU plugin or on the device that is named."""

from __future__ import annotations

import importlib
import sys
import time
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from mslite_tool.backends.base import RunOptions
from mslite_tool.backends.cutting import CuttingRuntime, Opened
from mslite_tool.errors import InputError
from mslite_tool.extras import import_extra
from mslite_tool.graph import Format, Graph, Layer, Value
from mslite_tool.ops import multiplies
from mslite_tool.runtime.profile import Profile, StepTime
from mslite_tool.runtime.work import Work
from mslite_tool.text import some

_CONVERTER = "openvino.tools.ovc"
_PRECISION, _NARROW_FLOATS = "INFERENCE_PRECISION_HINT", {"bf16": "bf16", "f16": "fp16"}


def _import_quietly() -> ModuleType:
    """Its converter reports to Intel when it is imported. We have no use for it, and the package does without it."""
    if "openvino" in sys.modules:
        return import_extra("openvino", "openvino")
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        library = import_extra("openvino", "openvino")
    finally:
        del sys.modules[_CONVERTER]
    vars(library).setdefault("convert_model", _convert_model)  # the program that called us may want it later
    return library


def _convert_model(*arguments: Any, **keywords: Any) -> Any:
    return importlib.import_module(_CONVERTER).convert_model(*arguments, **keywords)


@cache
def _core() -> Any:
    """One for good. Its CPU plugin gives the thread a signal stack, and once it is unloaded, any signal would crash."""
    return _import_quietly().Core()


class OpenVino(CuttingRuntime):
    name = "openvino"
    formats = ("ONNX", "TFLITE")
    optimises = has_devices = True

    def __init__(self, graph: Graph, options: RunOptions) -> None:
        super().__init__(graph, options)
        library = _import_quietly()
        self._core, self._device = _core(), options.device.upper() or "CPU"
        self.accelerator = self._device * (self._device != "CPU")
        self._version = library.__version__.partition("-")[0]
        self.title = f"OpenVINO {self._version} ({self._device})"
        if options.device and self._device not in (known := self._core.available_devices):
            raise InputError(f"OpenVINO has no device {options.device!r} here; it has {some(known)}")

    def open(self, model: Path) -> Opened:
        request = self._compiled(model).create_infer_request()
        return lambda inputs: list(request.infer(list(inputs)).to_tuple())

    def profile(self, inputs: Mapping[str, Value], work: Work) -> Profile | None:
        if self.graph.format is not Format.ONNX:  # the nodes that it makes of a TFLite model have lost their names
            return None
        request, layers = self._profiled
        with self.refusals():
            start = time.perf_counter()
            results = request.infer([inputs[name] for name in self.graph.inputs]).to_tuple()
            seconds = time.perf_counter() - start
        steps = tuple(_steps(request.profiling_info, layers))
        idle = frozenset(self.graph.walk()).difference(*(step.layers for step in steps))
        return Profile(dict(zip(self.graph.outputs, results, strict=True)), steps, idle, 0, seconds)

    def left_to_cpu(self, inputs: Mapping[str, Value]) -> set[Layer]:
        graph = self.graph
        with self.refusals():
            model = self._core.read_model(self.path, config={"ENABLE_MMAP": False})
            taken = self._core.query_model(model, self._device)
        known = {**graph.producers, **{layer.name: layer for layer in graph.layers}}
        left = (each for each in model.get_ops() if each.friendly_name not in taken)
        names = (name for node in left for name in (node.friendly_name, *(x for y in node.outputs() for x in y.names)))
        return set(filter(None, (_layer_of(name, known) for name in names)))

    def _compiled(self, model: Path, **settings: object) -> Any:
        """Some devices compute in 16 bits unless they are told otherwise, which is right only for what is shipped."""
        if self._device == "CPU":
            settings |= {"INFERENCE_NUM_THREADS": self.threads}
        if self.options.plain_kernels or not self.options.fuse:
            settings |= {"EXECUTION_MODE_HINT": "ACCURACY"}
        loaded = self._core.read_model(model, config={"ENABLE_MMAP": False})
        compiled = self._core.compile_model(loaded, self._device, settings)
        if _PRECISION in compiled.get_property("SUPPORTED_PROPERTIES"):
            self.precision = _NARROW_FLOATS.get(compiled.get_property(_PRECISION).get_type_name())
        self.title = f"OpenVINO {self._version} ({', '.join(filter(None, (self._device, self.precision)))})"
        return compiled

    @cached_property
    def _profiled(self) -> tuple[Any, dict[str, tuple[Layer, ...]]]:
        """A request that times its nodes, and the layers that each of those was made from."""
        with self.refusals():
            compiled = self._compiled(self.path, PERF_COUNT=True)
        graph, layers = self.graph, {}
        known = {**graph.producers, **{layer.name: layer for layer in graph.layers}}
        for node in compiled.get_runtime_model().get_ops():
            names = node.get_rt_info()["originalLayersNames"].astype(str).split(",")
            found = (_layer_of(name, known) for name in (node.friendly_name, *names))
            own = {each for each in found if each in graph.positions and not graph.is_constant(each.outputs[0])}
            layers[node.friendly_name] = tuple(sorted(own, key=graph.positions.__getitem__))
        owned = {each for own in layers.values() for each in own}
        return compiled.create_infer_request(), {name: _with_host(graph, own, owned) for name, own in layers.items()}


def _with_host(graph: Graph, own: tuple[Layer, ...], owned: set[Layer]) -> tuple[Layer, ...]:
    """A convolution that has taken in a BatchNorm goes by the BatchNorm's name alone."""
    sources = [name for name in own[0].inputs if not graph.is_constant(name)] if own else []
    host = graph.producers.get(sources[0]) if len(sources) == 1 and len(graph.consumers[sources[0]]) == 1 else None
    if host is None or host in owned or any(map(multiplies, own)) or not multiplies(host):
        return own
    return host, *own


def _layer_of(name: str, known: Mapping[str, Layer]) -> Any:
    """The parts that OpenVINO makes of a layer have suffixes, such as `/WithoutBiases`."""
    while name and name not in known:
        name = name.rpartition("/")[0]
    return known.get(name)


def _steps(nodes: list[Any], layers: Mapping[str, tuple[Layer, ...]]) -> Iterator[StepTime]:
    """A node of its own making, such as a change of layout, is charged to the next layer, or else to the last."""
    ran = [node for node in nodes if node.status.name == "EXECUTED" and node.real_time]
    owners = [() if node.node_type == "Reorder" else layers.get(node.node_name, ()) for node in ran]
    start = 0.0
    for place, (node, own) in enumerate(zip(ran, owners, strict=True)):
        if served := own or next(filter(None, (*owners[place:], *reversed(owners))), ())[:1]:
            kernel, seconds = f"{node.node_type} {node.exec_type}", node.real_time.total_seconds()
            yield StepTime(served, kernel, "kernel", not own, start, seconds)
            start += seconds
