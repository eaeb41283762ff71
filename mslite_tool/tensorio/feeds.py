"""A model's inputs, from the user's files or else at random, with every choice stated."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array, Format, Graph, Shape, Tensor, Value, is_float
from mslite_tool.runtime.executor import naming_file
from mslite_tool.tensorio.fitting import fit, solve_shape, suits
from mslite_tool.tensorio.images import Picture, Preprocessing, open_picture
from mslite_tool.tensorio.input_files import Source, by_input, no_such_input
from mslite_tool.tensorio.picture_sizes import check_picture_sizes
from mslite_tool.tensorio.random_inputs import default_shape, random_values
from mslite_tool.tensorio.raw import from_raw
from mslite_tool.tensorio.resizing import Resizing
from mslite_tool.tensorio.tokens.inputs import TextInputs
from mslite_tool.text import format_shape, some

_OF_AN_INPUT = re.compile(r"input ('[^']*')([: ].*)", re.DOTALL)
MOST_ALIKE = 3  # inputs that each get a note of their own


@dataclass(frozen=True)
class FeedSpec:
    """What the user asked for."""

    files: tuple[str, ...] = ()  # each is FILE or NAME=FILE
    shapes: Mapping[str, Shape] = field(default_factory=dict)  # "" stands for the only input
    seed: int = 0
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    bgr: bool = False
    resizing: Resizing = field(default_factory=Resizing)
    arrays: Sequence[Mapping[str, Array]] = ()  # samples from Python, in place of files
    texts: Sequence[str] = ()  # likewise
    preprocess: Callable[[str], Any] | None = None  # from the path of each file of the first input to a sample
    tokenizer: Path | None = None


@dataclass(frozen=True)
class Written:
    """Marks a sample as a text that the reference has written, or as one step of that."""

    logits: str  # the output that is judged
    places: int  # the last rows of that, which are those of generated tokens
    padding: int = 0  # rows after them, in a model of a fixed length
    history: tuple[int, ...] = ()  # the tokens that are in the cache

    def rows(self, logits: Array) -> Array:
        table = logits.reshape(-1, logits.shape[-1])
        return table[: max(len(table) - self.padding, 1)][-self.places :]


@dataclass(frozen=True)
class Sample:
    """One value for each of a model's inputs."""

    values: dict[str, Value]
    notes: tuple[str, ...] = ()  # the conversions and defaults, for the user
    random: tuple[str, ...] = ()  # the inputs that no file gave
    files: tuple[Path, ...] = ()
    guessed: bool = False  # whether any extent is a default
    unquantised: Mapping[str, Array] = field(default_factory=dict)  # what the user gave, where it was then quantised
    pictures: Mapping[str, Picture] = field(default_factory=dict)
    name: str = ""
    index: int = 0
    is_probe: bool = False  # made from the sample of that index; its name then says how
    written: Written | None = None

    def is_same(self, other: Sample) -> bool:
        """Whatever has been done to its values since."""
        first, second = ((each.index, each.is_probe and each.name, each.written) for each in (self, other))
        return first == second

    def real(self, tensor: Tensor) -> Array:
        """The numbers that the user meant an input to have."""
        given = self.unquantised.get(tensor.name)
        return tensor.real(np.asarray(self.values[tensor.name])) if given is None else given

    def fed_to(self, copy: Graph, model: Graph) -> dict[str, Value]:
        """The values for a copy of the model, whose inputs may have other scales or types."""
        pairs = ((copy.tensors[name], model.tensors[name]) for name in model.inputs if name in copy.inputs)
        changed = ((new, old) for new, old in pairs if (new.quant, new.dtype) != (old.quant, old.dtype))
        return self.values | {old.name: new.stored(self.real(old), np.dtype(new.dtype)) for new, old in changed}


def read_sample(
    graph: Graph, spec: FeedSpec, sources: Mapping[str, Source], notes: list[str], text: TextInputs | None = None
) -> Sample:
    """An input without a source gets what goes with the tokens of a `text`, or else random values."""
    tensors = _with_shapes(graph, spec.shapes)
    steps = Preprocessing(spec.mean, spec.std, spec.bgr, spec.resizing)
    if steps != Preprocessing() and all(source.entry for source in sources.values()):
        raise InputError("--mean, --std, --bgr, --resize and --filter apply to pictures, and no --input is one")

    values: dict[str, Value] = {}
    unquantised, pictures = {}, {}
    for name in filter(sources.__contains__, graph.inputs):
        (file, entry), tensor = sources[name], tensors[name]
        with blaming(f"input {name!r}", InputError):
            array, conversions = entry.as_input(tensor) if entry else (np.empty(0), [])
            with blaming(str(file), InputError):
                if entry is None:
                    own = steps.or_else(graph.metadata.normalisations.get(name), tensor)
                    pictures[name] = open_picture(file, tensor, own, graph.format is Format.ONNX)
                    array, conversions = pictures[name].prepared()
                elif entry.untyped and array.dtype == np.uint8:
                    array = _typed(array, tensor)
                    conversions = [f"raw bytes read as {array.dtype} {format_shape(array.shape)}"]
                elif entry.precision and _are_levels(array, tensor):
                    array, conversions = array.astype(np.int64), [*conversions, "whole numbers taken as raw"]
                values[name], further = fit(array, tensor)
                if tensor.quant and is_float(array.dtype):
                    unquantised[name] = fit(array, replace(tensor, dtype=np.dtype(np.float32), quant=None))[0]
        if conversions := conversions + further:
            notes.append(f"input {name!r} from {file}: {', '.join(conversions)}")
    if text:
        values |= (made := text.completed(values))
        notes += [f"input {name!r}: {text.described(name, made[name])}" for name in graph.inputs if name in made]
    random = tuple(name for name in graph.inputs if name not in values)
    for name in sorted(random, key=lambda name: not _is_settled(tensors[name])):
        with naming_file(graph), blaming(f"input {name!r}", InputError):
            values[name], description = _invent(graph, tensors[name], values, spec.seed)
        notes.append(f"input {name!r}: {description}")
    check_picture_sizes(graph, values, pictures)
    files = tuple(dict.fromkeys(source.file for source in sources.values()))
    guessed = not all(_is_settled(tensors[name]) for name in random)
    ordered = {name: values[name] for name in graph.inputs}
    return Sample(ordered, tuple(_merged(notes)), random, files, guessed, unquantised, pictures)


def _merged(notes: Iterable[str]) -> Iterator[str]:
    """What holds for many inputs, such as the caches of a language model, is said once."""
    groups: dict[str, list[str]] = {}
    for note in notes:
        found = _OF_AN_INPUT.fullmatch(note)
        groups.setdefault(found[2] if found else note, []).append(found[1] if found else "")
    for rest, names in groups.items():
        if len(names) > MOST_ALIKE and all(names):
            yield f"inputs {names[0]}, {names[1]} and {len(names) - 2:,} more{rest}"
        else:
            yield from (f"input {name}{rest}" if name else rest for name in names)


def _with_shapes(graph: Graph, shapes: Mapping[str, Shape]) -> dict[str, Tensor]:
    """TFLite and MindSpore Lite let any extent be resized; ONNX only the dynamic ones."""
    tensors = {name: graph.tensors[name] for name in graph.inputs}
    for name, shape in by_input(graph, shapes).items():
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


def _are_levels(array: Array, tensor: Tensor) -> bool:
    """`numpy.savetxt` writes integers as floats. They are raw if they fit as such, and would clip as real values."""
    if not tensor.quant or tensor.dtype is None or not is_float(array.dtype) or not array.size:
        return False
    with np.errstate(invalid="ignore"):
        are_raw = np.array_equal(array.astype(tensor.dtype), array)
    ends = np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max
    low, high = ((end - tensor.quant.zero_points[0]) * tensor.quant.scales[0] for end in ends)
    return are_raw and bool(array.min() <= low - 1 or array.max() >= high + 1)


def _typed(data: Array, tensor: Tensor) -> Array:
    if tensor.dtype is None or tensor.shape is None:
        raise InputError("raw bytes need a declared type and shape; give --shape, or use .npy")
    shape = solve_shape(tensor.shape, data.size // max(tensor.dtype.itemsize, 1))
    if shape is None and sum(isinstance(extent, str) for extent in tensor.shape[1:]) > 1:
        raise InputError(f"raw bytes do not settle the shape {format_shape(tensor.shape)}; give --shape")
    smallest = tuple(1 if isinstance(extent, str) else extent for extent in tensor.shape)
    return from_raw(data, tensor.dtype, smallest if shape is None or 0 in shape else shape)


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
