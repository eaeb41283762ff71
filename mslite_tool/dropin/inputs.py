"""A model's inputs as upstream makes them: raw files in order, or random values."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from mslite_tool import limits
from mslite_tool.dropin.flags import Flags
from mslite_tool.errors import InputError, blaming
from mslite_tool.files import read_bytes
from mslite_tool.graph import Array, Format, Graph, Shape, Tensor, is_float
from mslite_tool.tensorio.fitting import suits
from mslite_tool.tensorio.raw import from_raw
from mslite_tool.text import format_shape, plural, some

_INTEGER_RANGES = {"int8": (-127, 127), "uint8": (0, 254)}  # any other gets 0 or 1


def make_inputs(graph: Graph, flags: Flags) -> dict[str, Array]:
    asked, files = _asked_shapes(graph, flags), flags.input_files
    if files and len(files) != len(graph.inputs):
        raise InputError(f"--inDataFile has {plural(len(files), 'file')}, but the inputs are {some(graph.inputs)}")
    generator = np.random.default_rng(0)
    feeds = {}
    for index, name in enumerate(graph.inputs):
        with blaming(f"input {name!r}", InputError):
            tensor = graph.tensors[name]
            if tensor.dtype is None or tensor.dtype.hasobject:
                raise InputError("strings and lists are not supported with --modelFile")
            shape = _settled(tensor, asked.get(name), resizable=graph.format is not Format.ONNX)
            limits.TENSOR_BYTES.check(math.prod(shape) * tensor.dtype.itemsize, f"shape {format_shape(shape)}")
            if files:
                feeds[name] = _read(Path(files[index]), tensor.dtype, shape)
            else:
                feeds[name] = _random(generator, tensor.dtype, shape)
    return feeds


def _asked_shapes(graph: Graph, flags: Flags) -> dict[str, Shape]:
    if flags.inputShapes:
        texts = flags.inputShapes.split(":")
        if len(texts) != len(graph.inputs):
            raise InputError(
                f"--inputShapes has {plural(len(texts), 'shape')}, but the inputs are {some(graph.inputs)}"
            )
        return dict(zip(graph.inputs, map(_shape, texts), strict=True))
    shapes = {}
    for entry in filter(None, flags.inputShape.split(";")):
        name, _, text = entry.rpartition(":")  # a name may have colons of its own
        if name not in graph.inputs:
            raise InputError(f"--inputShape takes NAME:1,2,3 with a name among {some(graph.inputs)}, not {entry!r}")
        shapes[name] = _shape(text)
    return shapes


def _shape(text: str) -> Shape:
    extents = [extent.strip() for extent in text.split(",")]
    if not all(extent.isdecimal() and len(extent) < 19 for extent in extents):
        raise InputError(f"a shape must look like 1,32,32,3, not {text!r}")
    return tuple(map(int, extents))


def _settled(tensor: Tensor, asked: Shape | None, *, resizable: bool) -> Shape:
    declared = tensor.shape
    if asked is not None:
        if declared is not None and not suits(asked, ("?",) * len(declared) if resizable else declared):
            raise InputError(f"it has shape {format_shape(declared)}, and cannot be {format_shape(asked)}")
        return asked
    if declared is None or any(isinstance(extent, str) for extent in declared[1:]):
        raise InputError(f"its shape {format_shape(declared)} is dynamic; give --inputShape")
    return tuple(1 if isinstance(extent, str) else extent for extent in declared)


def _read(path: Path, dtype: np.dtype[np.generic], shape: Shape) -> Array:
    with blaming(str(path), InputError):
        try:
            return from_raw(read_bytes(path), dtype, shape)
        except OSError as error:
            raise InputError(error.strerror) from error


def _random(generator: np.random.Generator, dtype: np.dtype[np.generic], shape: Shape) -> Array:
    if is_float(dtype):
        return generator.uniform(0.1, 1, shape).astype(dtype)
    low, high = _INTEGER_RANGES.get(dtype.name, (0, 1))
    return generator.integers(low, high, shape, endpoint=True).astype(dtype)
