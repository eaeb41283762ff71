"""One run of the tool, from loading the model to its last line."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

from mslite_tool.dropin.accuracy import check_accuracy, input_lines
from mslite_tool.dropin.affinity import bound_to
from mslite_tool.dropin.dumps import DumpConfig, dump_tensors
from mslite_tool.dropin.flags import Flags
from mslite_tool.dropin.inputs import make_inputs
from mslite_tool.dropin.timing import measure_time
from mslite_tool.errors import Error
from mslite_tool.importers import read_model
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.half_precision import to_half_precision


def run_benchmark(flags: Flags, cores: set[int] | None, dumps: DumpConfig | None) -> Iterator[str]:
    """The lines for stdout, as they come. Any failure is an `Error`."""
    yield "start unified benchmark run"
    with bound_to(cores):
        start = time.perf_counter()
        graph = read_model(Path(flags.modelFile))
        graph = to_half_precision(graph) if flags.enableFp16 else graph
        feeds = make_inputs(graph, flags)
        executor = Executor(graph, options=Options(flags.numThreads, fuse=not flags.timeProfiling))
        outputs = executor.run(feeds)  # planning happens in the first run
        yield f"PrepareTime = {1e3 * (time.perf_counter() - start):g} ms"

        # Dumped before the check, since a failing run is the one to look into.
        if dumps and not flags.timeProfiling:
            yield f"Dumped file is saved to : {dump_tensors(graph, feeds, dumps, flags.numThreads)}"
        if not flags.benchmarkDataFile:
            yield from measure_time(executor, feeds, flags)
            return
        yield "MarkAccuracy"
        yield from input_lines(feeds)
        try:
            yield from check_accuracy(outputs, flags)
        except Error:
            yield "Run MarkAccuracy error: -1"
            raise
