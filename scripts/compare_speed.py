"""Time models on our executor and on the other runtimes that are installed, as docs/performance.md does.

Each runtime has a process of its own on the same cores. They take turns, so a drift in the machine's speed hits all
alike, and a ratio is the median over the rounds. A file `inputs.npz` beside a model gives its inputs.
"""

import argparse
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

from mslite_tool.backends import RunOptions, open_runtime
from mslite_tool.importers import read_model
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.samples import first_sample

OURS = "mslite-tool"
RIVALS = {".onnx": {"onnxruntime": "onnxruntime", "openvino": "openvino"}, ".tflite": {"litert": "ai_edge_litert"}}
TURN_SECONDS = 0.1  # also how long idle threads are given to stop spinning


@cache
def prepared(runtime: str, model: Path, threads: int) -> Callable[[], object]:
    graph, inputs = read_model(model), model.with_name("inputs.npz")
    sample = first_sample(graph, FeedSpec((str(inputs),) if inputs.exists() else ()))
    return partial(open_runtime(runtime, graph, RunOptions(threads)).run, sample.values)


def turn(runtime: str, model: Path, threads: int) -> float:
    """The median milliseconds of some runs, after one that refills the caches."""
    run, seconds = prepared(runtime, model, threads), []
    run()
    while len(seconds) < 3 or sum(seconds) < TURN_SECONDS:
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    time.sleep(TURN_SECONDS * (threads > 1))
    return 1e3 * statistics.median(seconds)


def measure(model: Path, threads: int, rounds: int) -> dict[str, list[float]]:
    runtimes = [OURS, *(name for name, package in RIVALS.get(model.suffix, {}).items() if find_spec(package))]
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in runtimes}
        table = [
            [workers[name].submit(turn, name, model, threads).result() for name in runtimes] for _ in range(rounds + 1)
        ]
    return {name: [row[column] for row in table[1:]] for column, name in enumerate(runtimes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    ratios: dict[str, list[float]] = {}
    for model in args.models:
        times = measure(model, args.threads, args.rounds)
        print(model, *(f"{name} {statistics.median(ms):.3f} ms" for name, ms in times.items()), sep="  ", flush=True)
        ours = times.pop(OURS)
        for name, theirs in times.items():
            ratios.setdefault(name, []).append(statistics.median(a / b for a, b in zip(ours, theirs, strict=True)))
    for name, each in ratios.items():
        print(
            f"our time over {name}'s: {statistics.geometric_mean(each):.2f} (geometric mean), {max(each):.2f} at worst"
        )


if __name__ == "__main__":
    main()
