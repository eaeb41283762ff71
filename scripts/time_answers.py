"""Time each command and Python call to its answer, passing and failing, as docs/performance.md does.

Each runs in a new process on one thread, so start-up counts. A model is an ONNX file with `inputs.npz` beside it; the
bundled one is always timed. It needs ONNX Runtime, which gives the right results and quantises the twin.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from mslite_tool import samples

SAMPLES = 12  # for a twin
NOISE = 0.2  # of an output's spread; no cause explains it, so every search runs to its end
PYTHON = "import mslite_tool as m, numpy as np; x = dict(np.load('x.npz')); "


def prepare(model: Path, feeds: dict[str, np.ndarray], folder: Path) -> None:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnx
    import onnxruntime
    from onnxruntime import quantization

    os.chdir(folder)
    logging.disable(logging.WARNING)
    source, random = onnx.load(model), np.random.default_rng(0)
    del source.graph.value_info[:]  # the quantiser trips over some exporters' stale shapes
    onnx.save(source, "m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    right = dict(zip((each.name for each in session.get_outputs()), session.run(None, feeds), strict=True))
    name, y = next(iter(right.items()))
    wrong = right | {name: (y + NOISE * y.std() * random.normal(size=y.shape)).astype(y.dtype)}
    first, x = next(iter(feeds.items()))
    varied = [feeds | {first: np.roll(x, shift, -1)} for shift in range(SAMPLES)]
    Path("samples").mkdir()
    for file, tensors in {"x": feeds, "right": right, "wrong": wrong}.items():
        np.savez(file, **tensors)
    for number, each in enumerate(varied):
        np.savez(f"samples/{number}", **each)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return varied.pop() if varied else None

    kinds, unsigned = ["Conv", "MatMul", "Gemm"], quantization.QuantType.QUInt8
    quantization.quantize_static(
        "m.onnx", "q.onnx", Reader(), op_types_to_quantize=kinds, activation_type=unsigned, reduce_range=True
    )


def jobs() -> Iterator[tuple[str, list[str]]]:
    commands = {
        "`inspect`": "inspect m.onnx -i x.npz",
        "`run`": "run m.onnx -i x.npz --threads 1",
        "`benchmark --loops 10`": "benchmark m.onnx -i x.npz --loops 10 --threads 1",
        "`codegen`": "codegen m.onnx -i x.npz --output c",
        "`calibration-diff`, right outputs": "calibration-diff m.onnx right.npz -i x.npz --threads 1",
        "`calibration-diff`, wrong outputs": "calibration-diff m.onnx wrong.npz -i x.npz --threads 1",
        "`calibration-diff`, ONNX Runtime": "calibration-diff m.onnx onnxruntime -i x.npz --threads 1",
        "`calibration-diff`, int8 twin": "calibration-diff q.onnx m.onnx -i samples --threads 1",
        "`repair`": "repair q.onnx m.onnx -i samples --output repaired.onnx --threads 1",
    }
    calls = {
        "`load` and `run`": "m.load('m.onnx', 1).run(x)",
        "`load` and `trace`": "m.load('m.onnx', 1).trace(x)",
        "`compare`, right outputs": "m.compare('m.onnx', 'right.npz', x, threads=1)",
        "`compare`, wrong outputs": "m.compare('m.onnx', 'wrong.npz', x, threads=1)",
        "`benchmark()`": "m.benchmark('m.onnx', x, loops=10, threads=1)",
        "`repair()`": "m.repair('q.onnx', 'm.onnx', 'samples', threads=1)",
    }
    yield from ((label, ["-m", "mslite_tool", *words.split()]) for label, words in commands.items())
    yield from ((label, ["-c", PYTHON + code]) for label, code in calls.items())


def cost(arguments: list[str], folder: Path) -> str:
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=quiet, stderr=quiet)
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in ((0, 1) if "-m" in arguments else (0,)):
        return "error"
    return f"{time.perf_counter() - start:.1f} s, {used.ru_maxrss >> 10:,} MiB"


def column(model: Path, feeds: dict[str, np.ndarray]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        with ProcessPoolExecutor(1) as pool:
            pool.submit(prepare, model.resolve(), feeds, Path(scratch)).result()
        return [cost(arguments, Path(scratch)) for _, arguments in jobs()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*")
    models = parser.parse_args().models
    columns = {"bundled": column(samples.ONNX.model, {"image": np.load(samples.ONNX.input)})}
    for model in models:
        columns[model.parent.name] = column(model, dict(np.load(model.with_name("inputs.npz"))))
    rows = zip((label for label, _ in jobs()), *columns.values(), strict=True)
    for row in (("", *columns), ("---",) * (len(columns) + 1), *rows):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
