"""Samples as Python code gives them: arrays and tensors, alone or in tuples, mappings and batches."""

from __future__ import annotations

import re
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from mslite_tool import limits
from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array, Graph
from mslite_tool.tensorio.fitting import rows_in

_PLACE = re.compile(r"(?:args|inputs?|outputs?|keras_tensor)_(\d+)")
_LABEL_KEYS = ("label", "labels", "target", "targets")


def as_array(value: Any) -> Array:
    """A copy, of a PyTorch tensor too."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if str(value.dtype).endswith("bfloat16") else value).numpy()
    return np.array(value)


def public_inputs(graph: Graph) -> dict[str, str]:
    return _public(graph.inputs, graph.input_aliases)


def public_outputs(graph: Graph) -> dict[str, str]:
    return _public(graph.outputs, graph.output_aliases)


def _public(names: Sequence[str], aliases: Mapping[str, str]) -> dict[str, str]:
    """By the names that the user's code has for them. The converter shuffles a file's, but may have numbered them."""
    keys = {name: alias for alias, name in aliases.items()}
    numbers = {name: int(found[1]) for name in names if (found := _PLACE.fullmatch(keys.get(name, "")))}
    ordered = sorted(names, key=lambda name: numbers.get(name, len(names))) if len(numbers) == len(keys) else names
    return {keys.get(name, name): name for name in ordered}


def named_inputs(graph: Graph, sample: Any, is_whole: bool) -> dict[str, Array]:
    """Unless it `is_whole`, the sample may leave inputs out, as a frame leaves out the state."""
    public = public_inputs(graph)
    if not isinstance(sample, Mapping):
        values = sample if _is_group(sample) else (sample,)
        if len(values) > len(public) or (len(values) < len(public) and is_whole):
            raise InputError(f"the model takes inputs {list(public)}, but a sample has {len(values)}")
        sample = dict(zip(public.values(), values, strict=False))
    with blaming("a sample", InputError):
        named = {public.get(key, key): as_array(value) for key, value in sample.items()}
    if not set(named) <= set(graph.inputs) or (len(named) < len(public) and is_whole):
        raise InputError(f"the model takes inputs {list(public)}, but got {list(sample)}")
    if odd := [x for x, value in named.items() if value.dtype.hasobject and not _holds_strings(value)]:
        raise InputError(f"the value for input {odd[0]!r} is not an array of numbers")
    return named


def texts_in(item: Any) -> list[tuple[str, Any]]:
    """Each with its label or None, if the item is a text or a batch of them; else nothing."""
    text, label = item, None
    if isinstance(item, Mapping):
        text, label = item.get("text"), next((item[key] for key in _LABEL_KEYS if key in item), None)
    elif isinstance(item, tuple | list) and len(item) == 2 and not all(isinstance(each, str) for each in item):
        text, label = item
    if isinstance(text, str):
        return [(text, label)]
    are_texts = isinstance(text, tuple | list) and all(isinstance(each, str) for each in text)
    return list(zip(text, [None] * len(text) if label is None else label, strict=True)) if are_texts else []


def is_one_sample(value: Any) -> bool:
    """As opposed to something that yields many. A data set of TensorFlow or Hugging Face has a shape too."""
    return isinstance(value, Mapping | tuple) or (hasattr(value, "shape") and hasattr(value, "dtype"))


def _is_group(value: Any) -> bool:
    """A DataLoader makes lists of tuples."""
    return isinstance(value, tuple) or (isinstance(value, list) and any(hasattr(each, "shape") for each in value))


def _holds_strings(values: Array) -> bool:
    return all(isinstance(each, str | bytes) for each in values.flat)


class Spool(Sequence[Mapping[str, Array]]):
    """Samples in a temporary file. An iterable may be read only once, or come in another order each time."""

    def __init__(self, graph: Graph, items: Iterable[Any], is_whole: bool) -> None:
        self._file = TemporaryFile()  # noqa: SIM115  (it lives as long as the spool)
        weakref.finalize(self, self._file.close)
        self._places: list[tuple[int, tuple[str, ...]]] = []
        self._lock = threading.Lock()
        self.labels: list[Any] = []  # that came with the samples
        for item in items:
            if not (is_one_sample(item) or _is_group(item)):
                raise InputError("a list of inputs must hold samples: arrays, tuples of arrays or mappings")
            sample, label = _without_label(graph, item)
            for values, own in _rows(graph, named_inputs(graph, sample, is_whole), label):
                self._add(values)
                self.labels += own
        if not self._places:
            raise InputError("a list of inputs must hold samples, and this one has none")

    def _add(self, values: Mapping[str, Array]) -> None:
        self._places.append((start := self._file.tell(), tuple(values)))
        limits.SPOOL_BYTES.check(start + sum(each.nbytes for each in values.values()), "storing the samples")
        with blaming("the temporary file of the samples", InputError):
            for each in values.values():
                np.save(self._file, each.astype(str) if each.dtype.hasobject else each)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> dict[str, Array]:  # type: ignore[override]
        start, names = self._places[index]
        with self._lock:
            self._file.seek(start)
            return {name: np.load(self._file) for name in names}


def _without_label(graph: Graph, item: Any) -> tuple[Any, Any]:
    """A data set gives `(x, y)`, or a mapping with the label among the inputs."""
    public = public_inputs(graph)
    if isinstance(item, Mapping):
        key = next((each for each in _LABEL_KEYS if each in item and each not in public), None)
        return {name: value for name, value in item.items() if name != key}, item[key] if key else None
    if _is_group(item) and len(item) == 2 and (isinstance(item[0], Mapping) or _is_group(item[0])):
        return item[0], item[1]
    return (tuple(item[:-1]), item[-1]) if _is_group(item) and len(item) == len(public) + 1 else (item, None)


def _rows(graph: Graph, values: Mapping[str, Array], label: Any) -> Iterator[tuple[Mapping[str, Array], list[Any]]]:
    """Each with its label, if it has one. A batch is taken apart if it has labels, or if the model cannot take it."""
    stacked = {rows_in(value, graph.tensors[name]) for name, value in values.items()}
    label = label if label is None or isinstance(label, str | Mapping | list | tuple) else as_array(label)
    count = len(label) if isinstance(label, list | tuple) or np.ndim(label) else 0
    shapes = [(value.shape, graph.tensors[name].shape or ()) for name, value in values.items()]
    is_batch = count and all(len(own) == len(wanted) and own[:1] == (count,) for own, wanted in shapes)
    if len(stacked) == 1 and ((rows := stacked.pop()) > 1 or rows == count == 1):
        for row in range(rows):
            yield {name: value[row] for name, value in values.items()}, [label[row]] if count == rows else []
    elif is_batch and all(isinstance(wanted[0], str) for _, wanted in shapes):
        for row in range(count):
            yield {name: value[row : row + 1] for name, value in values.items()}, [label[row]]
    else:
        yield values, list(label) if is_batch else [label] * (label is not None)
