"""What is done with each file. It may succeed or raise `Error`; anything else is a finding."""

from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np

from mslite_tool import limits
from mslite_tool.errors import Error, InputError, blaming
from mslite_tool.files import read_text
from mslite_tool.graph import Format, Graph, Tensor
from mslite_tool.importers import read_model
from mslite_tool.profiling.device import parse_profile
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.overview import overview
from mslite_tool.serialising import to_json
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.labels import read_labels
from mslite_tool.tensorio.picture_files import IMAGE_SUFFIXES
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.tensorio.samples import first_sample
from mslite_tool.tensorio.tensor_string import tensor_to_string

MODEL_SUFFIXES = (".onnx", ".tflite", ".ms")
# Small enough that whatever passes them runs at once, so a slow file is a real hang.
SMALL_LIMITS = {
    limits.TENSOR_BYTES.variable: str(1 << 20),
    limits.ARENA_BYTES.variable: str(32 << 20),
    limits.LOOP_TRIPS.variable: "64",
}


def exercise(path: Path) -> bool:
    """True if the file was used, False if it was refused."""
    try:
        if path.suffix in MODEL_SUFFIXES:
            _run_model(path)
        elif path.suffix == ".labels":
            read_labels(path, ["a.png", "b.png"])
        elif path.suffix == ".profile":
            with blaming(str(path)):
                parse_profile(read_text(path))
        else:
            _read_tensors(path)
    except Error as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, MemoryError):
            cause = cause.__cause__
        if cause:  # a limit should have refused it before allocating
            raise cause from None
        return False
    return True


def _run_model(path: Path) -> None:
    """As `run --all-layers`, `run` and `inspect --json` do."""
    graph = read_model(path)
    feeds = first_sample(graph, FeedSpec()).values
    for name, value in Executor(graph, graph.layer_outputs, Options(fuse=False)).run(feeds).items():
        tensor_to_string(name, value, graph.tensors[name].quant)
    for name, value in Executor(graph, options=Options(threads=2)).run(feeds).items():
        tensor_to_string(name, value, graph.tensors[name].quant)
    to_json(vars(overview(graph, feeds, guessed=True)))


def _read_tensors(path: Path) -> None:
    """As a reference, and as an input."""
    is_picture = path.suffix in IMAGE_SUFFIXES
    for name, array in () if is_picture else read_tensors(path).items():
        tensor_to_string(name, array)
    tensor = Tensor("x", np.dtype(np.float32), (1, 3, 8, 8) if is_picture else ("n", "t"))
    with nullcontext() if is_picture else suppress(InputError):  # it may hold several tensors, or other shapes
        first_sample(Graph("g", Format.ONNX, ("x",), (), (), {"x": tensor}), FeedSpec((str(path),)))
