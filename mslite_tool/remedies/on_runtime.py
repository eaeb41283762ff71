"""The model and its repaired copy on their format's own runtime."""

from __future__ import annotations

import statistics
import time
from dataclasses import dataclass
from functools import partial

from mslite_tool.backends import Backend, RunOptions, open_runtime
from mslite_tool.diagnosis.experiments.study import Study
from mslite_tool.diagnosis.loading import loading
from mslite_tool.errors import ModelError
from mslite_tool.graph import Format, Graph

_RUNTIMES = {Format.ONNX: "onnxruntime", Format.TFLITE: "litert"}
_SECONDS, _LEAST_RUNS = 0.4, 3  # for timing both


@dataclass(frozen=True)
class OnRuntime:
    """Each pair is before and after."""

    title: str
    errors: tuple[float, float]
    ms: tuple[float, float]


def on_runtime(study: Study, written: Graph) -> OnRuntime | None:
    """None if the runtime is not installed, or does not take the model as it was."""
    model = study.simulation.model
    with loading(model) as old, loading(written) as new:  # a runtime may crash on a file, so it is asked apart first
        before, after = old(), new()
    if before.excuse or before.refusal:
        return None
    if after.refusal:
        raise ModelError(f"{after.runtime} cannot load it: {after.refusal}")
    names = None if set(model.outputs).issuperset(study.cases[0].right) else list(study.cases[0].right)
    backends = [open_runtime(_RUNTIMES[model.format], x, RunOptions(study.work.threads)) for x in (model, written)]

    def error_on(backend: Backend) -> float:
        return study.error_from(backend.graph, partial(backend.show, names=names, work=study.work))

    try:
        first = error_on(backends[0])
    except ModelError:
        return None
    return OnRuntime(backends[0].title, (first, error_on(backends[1])), _milliseconds(study, backends))


def _milliseconds(study: Study, backends: list[Backend]) -> tuple[float, float]:
    """The medians of runs in turns, on one sample."""
    feeds = [study.cases[0].sample.fed_to(each.graph, study.simulation.model) for each in backends]
    times, deadline = (list[float](), list[float]()), time.perf_counter() + _SECONDS
    while len(times[0]) < _LEAST_RUNS or time.perf_counter() < deadline:
        for backend, given, own in zip(backends, feeds, times, strict=True):
            backend.run(given)  # the other has had the caches and the cores
            start = time.perf_counter()
            backend.run(given)
            own.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[0]), statistics.median(times[1])
