"""Small fixed workloads on our own kernels, which tell how fast this machine is."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np

from mslite_tool.graph import Array, Format, Quant, Rounding
from mslite_tool.importers.builder import GraphBuilder
from mslite_tool.runtime.executor import Executor, Options

_ROWS, _WIDTH = 336, 256  # a thread's three matrices stay in its L2 cache, and the rows fill whole tiles


class Probe:
    """A chain of two equal layers. `work` is what each does: operations, or bytes moved."""

    def __init__(
        self, x: Array, emit: Callable[[GraphBuilder, str], str], work: int, threads: int, quant: Quant | None = None
    ) -> None:
        builder = GraphBuilder(Format.TFLITE)
        names = [builder.tensor("x", x.dtype, x.shape, quant) for _ in range(3)]
        for source, target in pairwise(names):
            with builder.layer("probe", "Probe", [source], [target]):
                builder.bind([target], [emit(builder, source)])
        self.work = work
        self._feeds = {names[0]: x}
        self._executor = Executor(builder.finish("probe", names[:1], names[-1:]), options=Options(threads, fuse=False))

    def time(self) -> float:
        """One run's time for the quicker layer: the other may pay for a cold input or a fresh output."""
        seconds = dict.fromkeys(self._executor.graph.layers, 0.0)
        for step in self._executor.profile(self._feeds).steps:
            if not step.is_layout_copy:
                seconds[step.layers[0]] += step.seconds
        return 1e3 * min(filter(None, seconds.values()))

    def best_rate(self, runs: int) -> float:
        """Billions of `work` in a second."""
        return self.work / min(self.time() for _ in range(runs)) / 1e6


def arithmetic_probe(threads: int, *, integer: bool = False) -> Probe:
    """The integer one has the types that our kernels multiply fastest, and as many bytes of weights."""
    dtype, stored, width = (np.uint8, np.int8, 2 * _WIDTH) if integer else (np.float32, np.float32, _WIDTH)
    quant = Quant.of(1.0, 0, Rounding.ONNX) if integer else None
    x, weights = np.ones((_ROWS * threads, width), dtype), np.eye(width, dtype=stored)

    def emit(builder: GraphBuilder, source: str) -> str:
        return builder.emit("dense", source, builder.constant(weights, quant=quant))

    return Probe(x, emit, 2 * x.size * width, threads, quant)


def traffic_probe(threads: int, moved: int) -> Probe:
    """Reads one half of `moved` bytes and writes the other."""
    x = np.ones(moved // 8, np.float32)
    return Probe(x, lambda builder, source: builder.emit("add", source, np.ones((), np.float32)), moved, threads)


class Yardstick:
    """Workloads to time between a model's runs. A later benchmark tells from them how the machine has changed."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._ms: dict[str, list[float]] = {}

    @cached_property
    def _probes(self) -> dict[str, Probe]:
        return {"compute": arithmetic_probe(self._threads), "memory": traffic_probe(self._threads, 4 << 20)}

    def measure(self) -> None:
        for name, probe in self._probes.items():
            self._ms.setdefault(name, []).append(min(probe.time(), probe.time()))

    def ms(self) -> dict[str, float]:
        return {name: float(np.median(times)) for name, times in self._ms.items()}
