"""Upstream's accuracy check: the mean bias, and then the cosine."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean

import numpy as np

from mslite_tool.diagnosis.metrics import measure
from mslite_tool.dropin.flags import Flags
from mslite_tool.errors import Error, InputError
from mslite_tool.graph import Array, Shape, Value
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.text import format_shape, some

_OPENING = "================ Comparing Output data ================"
_CLOSING = ("=" * len(_OPENING), "")
_INPUTS_SHOWN, _OUTPUTS_SHOWN = 20, 50
_NO_BIAS = 1e-5  # percent


class Inaccurate(Error):
    """The outputs fail the check."""


def input_lines(feeds: Mapping[str, Array]) -> Iterator[str]:
    return (f"InData {index}: {_first(array, _INPUTS_SHOWN)}" for index, array in enumerate(feeds.values()))


def check_accuracy(outputs: Mapping[str, Value], flags: Flags) -> Iterator[str]:
    """The lines to print. Raises `Inaccurate` after those that show why."""
    pairs = _paired(outputs, Path(flags.benchmarkDataFile))
    biases, cosines = {}, {}
    yield _OPENING
    for name, (got, expected) in pairs.items():
        yield _data_line(name, got)
        if not np.isfinite(got).all():
            raise Inaccurate("Output tensor has nan or inf data, compare fail")
        metrics = measure(got, expected)
        biases[name], cosines[name] = metrics.mean_bias, metrics.cosine
        yield f"Mean bias of node/tensor {name} : {biases[name] if biases[name] > _NO_BIAS else 0:g}%"
    bias = fmean(biases.values())
    yield from (f"Mean bias of all nodes/tensors: {bias:g}%", *_CLOSING)
    if bias > flags.accuracyThreshold:
        raise Inaccurate(f"Mean bias of all nodes/tensors is too big: {bias:g}%")
    if flags.cosineDistanceThreshold < -1:
        return

    yield _OPENING
    for name, (got, _) in pairs.items():
        yield _data_line(name, got)
        yield f"Mean cosine distance of node/tensor {name} : {100 * cosines[name]:g}%"
    cosine = float(np.float32(fmean(cosines.values())))
    yield from (f"Cosine distance of all nodes/tensors: {cosine:.15g}", *_CLOSING)
    if cosine < np.float32(min(flags.cosineDistanceThreshold, 2)):
        raise Inaccurate(f"Mean cosine distance of all nodes/tensors is too small: {cosine:g}")


def _paired(outputs: Mapping[str, Value], path: Path) -> dict[str, tuple[Array, Array]]:
    """Each output with its calibration values. Quantised values stay raw."""
    calibration = read_tensors(path)
    if set(calibration) != set(outputs):
        raise InputError(
            f"{path} has {some(calibration)}, but it must have exactly the model's outputs, {some(outputs)}"
        )
    pairs = {}
    for name, got in outputs.items():
        if not isinstance(got, np.ndarray) or got.dtype.kind in "OUSc":
            raise InputError(f"output {name!r} is not an array of real numbers, and cannot be compared")
        expected = calibration[name]
        if _trimmed(expected.shape) != _trimmed(got.shape):
            shapes = f"{format_shape(got.shape)}, but {path} gives it {format_shape(expected.shape)}"
            raise InputError(f"output {name!r} has shape {shapes}")
        if expected.dtype.kind not in "biuf" or not np.isfinite(expected).all():
            raise InputError(f"{path}: tensor {name!r} has values that are not finite numbers")
        with np.errstate(over="ignore"):
            pairs[name] = got.astype(np.float32).ravel(), expected.astype(np.float32).ravel()
    return pairs


def _trimmed(shape: Shape) -> Shape:
    return _trimmed(shape[:-1]) if shape[-1:] == (1,) else shape


def _data_line(name: str, values: Array) -> str:
    return f"Data of node {name} : {_first(values, _OUTPUTS_SHOWN)}"


def _first(array: Array, count: int) -> str:
    return "".join(f"{value:g} " for value in array.flat[:count].tolist())
