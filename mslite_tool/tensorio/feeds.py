"""A model's inputs, from the user's files or else at random, with every choice stated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array, Format, Graph, Shape, Tensor, Value
from mslite_tool.runtime.executor import naming_file
from mslite_tool.tensorio.fitting import fit, solve_shape, suits
from mslite_tool.tensorio.images import Preprocessing, read_image
from mslite_tool.tensorio.input_files import Source, assign, files_by_sample, no_such_input
from mslite_tool.tensorio.random_inputs import default_shape, random_values
from mslite_tool.tensorio.raw import from_raw
from mslite_tool.tensorio.tensor_set import TensorSet
from mslite_tool.text import format_shape, some


@dataclass(frozen=True)
class FeedSpec:
    """What the user asked for."""

    files: tuple[str, ...] = ()  # each is FILE or NAME=FILE
    shapes: Mapping[str, Shape] = field(default_factory=dict)  # "" stands for the only input
    seed: int = 0
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    bgr: bool = False


@dataclass(frozen=True)
class Feeds:
    values: dict[str, Value]
    notes: tuple[str, ...] = ()  # the conversions and defaults, for the user
    random: tuple[str, ...] = ()  # the inputs that no file gave
    files: tuple[Path, ...] = ()
    guessed: bool = False  # whether any extent is a default


def build_feeds(graph: Graph, spec: FeedSpec, fallback: TensorSet | None = None) -> Feeds:
    """`fallback` supplies the inputs that `spec` does not. Of a folder of samples, the first is taken."""
    first, *others = samples(graph, spec)
    notes = [f"took the first of {len(others) + 1:,} samples"] if others else []
    tensors = _with_shapes(graph, spec.shapes)
    sources = assign(graph, first.files, fallback, notes)
    steps = Preprocessing(spec.mean, spec.std, spec.bgr)
    if steps != Preprocessing() and all(source.entry for source in sources.values()):
        raise InputError("--mean, --std and --bgr apply to pictures, and no --input is one")

    values: dict[str, Value] = {}
    for name in filter(sources.__contains__, graph.inputs):
        with blaming(f"input {name!r}", InputError):
            values[name], conversions = _load(sources[name], tensors[name], steps, graph.format is Format.ONNX)
        notes += [f"input {name!r} from {sources[name].file}: {', '.join(conversions)}"] if conversions else []
    random = tuple(name for name in graph.inputs if name not in sources)
    for name in sorted(random, key=lambda name: not _is_settled(tensors[name])):
        with naming_file(graph), blaming(f"input {name!r}", InputError):
            values[name], description = _invent(graph, tensors[name], values, spec.seed)
        notes.append(f"input {name!r}: {description}")
    return Feeds(
        {name: values[name] for name in graph.inputs},
        tuple(notes),
        random,
        tuple(dict.fromkeys(source.file for source in sources.values())),
        guessed=not all(_is_settled(tensors[name]) for name in random),
    )


def samples(graph: Graph, spec: FeedSpec) -> list[FeedSpec]:
    """One spec for each sample, where `spec` names folders of them."""
    return [replace(spec, files=files) for files in files_by_sample(graph, spec.files)]


def _with_shapes(graph: Graph, shapes: Mapping[str, Shape]) -> dict[str, Tensor]:
    """TFLite and MindSpore Lite let any extent be resized; ONNX only the dynamic ones."""
    tensors = {name: graph.tensors[name] for name in graph.inputs}
    for name, shape in shapes.items():
        if not name and len(tensors) != 1:
            raise InputError(f"--shape needs NAME=, since the model's inputs are {some(tensors)}")
        if (tensor := tensors.get(name or graph.inputs[0])) is None:
            raise no_such_input(graph, name)
        if tensor.shape is not None:
            allowed = tensor.shape if graph.format is Format.ONNX else ("?",) * len(tensor.shape)
            if not suits(shape, allowed):
                declared = format_shape(tensor.shape)
                raise InputError(f"input {tensor.name!r} has shape {declared}, and cannot be {format_shape(shape)}")
        tensors[tensor.name] = replace(tensor, shape=shape)
    return tensors


def _load(source: Source, tensor: Tensor, steps: Preprocessing, channels_first: bool) -> tuple[Array, list[str]]:
    stored = source.entry.load() if source.entry else None
    with blaming(str(source.file), InputError):
        if source.entry is None or stored is None:
            array, conversions = read_image(source.file, tensor, steps, channels_first)
        elif source.entry.untyped:
            array = _typed(stored, tensor)
            conversions = [f"raw bytes read as {array.dtype} {format_shape(array.shape)}"]
        else:
            array, conversions = stored, []
        array, further = fit(array, tensor)
    return array, conversions + further


def _typed(data: Array, tensor: Tensor) -> Array:
    if tensor.dtype is None or tensor.shape is None:
        raise InputError("raw bytes need a declared type and shape; give --shape, or use .npy")
    shape = solve_shape(tensor.shape, data.size // max(tensor.dtype.itemsize, 1))
    if shape is None and sum(isinstance(extent, str) for extent in tensor.shape[1:]) > 1:
        raise InputError(f"raw bytes do not settle the shape {format_shape(tensor.shape)}; give --shape")
    smallest = tuple(1 if isinstance(extent, str) else extent for extent in tensor.shape)
    return from_raw(data, tensor.dtype, smallest if shape is None else shape)


def _invent(graph: Graph, tensor: Tensor, others: Mapping[str, Value], seed: int) -> tuple[Value, str]:
    """Random values, with the named extents that `others` have, and their description."""
    if tensor.dtype is None:
        return [], "an empty list"
    extents = {
        dim: extent
        for name, value in others.items()
        if isinstance(value, np.ndarray)
        for dim, extent in zip(graph.tensors[name].shape or (), value.shape, strict=False)
        if isinstance(dim, str) and dim != "?"
    }
    shape = default_shape(("?",) if tensor.shape is None else tensor.shape, extents, graph.format is Format.ONNX)
    array, span = random_values(tensor, shape, np.random.default_rng([seed, graph.inputs.index(tensor.name)]))
    choice = "" if _is_settled(tensor) else f" chosen for {format_shape(tensor.shape)} (set it with --shape)"
    return array, f"random values, {span}, seed {seed}; {tensor.dtype} {format_shape(shape)}{choice}"


def _is_settled(tensor: Tensor) -> bool:
    return tensor.shape is not None and all(isinstance(extent, int) for extent in tensor.shape)
