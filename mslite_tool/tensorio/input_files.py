"""Which of the user's files feeds which input."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Graph, Tensor
from mslite_tool.importers.sniffing import read_head
from mslite_tool.tensorio.columns import is_column, read_columns
from mslite_tool.tensorio.picture_files import is_image
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.tensorio.tensor_set import Entry, TensorSet
from mslite_tool.text import plural, some

_T = TypeVar("_T")


class Source(NamedTuple):
    file: Path
    entry: Entry | None  # None for a picture, which is read once its input is known


def assign(
    graph: Graph,
    files: tuple[str, ...],
    stored: Callable[[], Iterable[tuple[str, Entry]]],
    notes: list[str],
    held: Mapping[str, Source],
) -> dict[str, Source]:
    """Beside those `held`: by NAME=, then by the tensors' own names, then in order, then from those `stored`.

    The choices go to `notes`.
    """
    assigned = dict(held)
    nameless: list[Source] = []
    table: Path | None = None
    for name, path in sorted((split_name(graph, text) for text in files), key=lambda pair: not pair[0]):
        columns = {} if name else read_columns(graph, path, notes)
        table = path if columns else table
        offered = {key: Source(path, each) for key, each in columns.items()} or by_input(graph, _offered(path, notes))
        if name in assigned:
            raise InputError(f"input {name!r} is given twice")
        if not (offered.keys() & {name, *(() if name else graph.inputs)}) and (name or len(graph.inputs) == 1):
            offered = _narrowed(offered, graph.tensors[name or graph.inputs[0]], notes)
        if name and name not in offered and len(offered) > 1:
            raise InputError(f"{path} has no tensor {name!r}; it has {some(offered)}")
        if name:
            assigned[name] = offered.get(name) or next(iter(offered.values()))
        elif matches := {key: source for key, source in offered.items() if key in graph.inputs}:
            assigned = matches | assigned
        elif len(offered) in (1, len(graph.inputs)):
            nameless += offered.values()
        else:
            raise InputError(f"{path} has {some(offered)}, but the model's inputs are {some(graph.inputs)}")
    left = [name for name in graph.inputs if name not in assigned]
    if len(nameless) > len(left):
        raise InputError(
            f"{nameless[len(left)].file} is one too many: the model has {plural(len(graph.inputs), 'input')}"
        )
    for name, source in zip(left, nameless, strict=False):
        assigned[name] = source
        notes += [f"input {name!r}: taken by position from {source.file}"] if len(graph.inputs) > 1 else []
    for name, entry in stored() if len(assigned) < len(graph.inputs) else ():
        if name not in assigned:
            assigned[name] = Source(entry.file, entry)
            notes.append(f"input {name!r}: taken from {entry.file}")
    if table and (left := [name for name in graph.inputs if name not in assigned and is_column(graph.tensors[name])]):
        raise InputError(f"{table} has a column for some of the inputs, but none for {some(left)}")
    return assigned


def _narrowed(offered: dict[str, Source], tensor: Tensor, notes: list[str]) -> dict[str, Source]:
    """Of the several tensors in one text, the only one with the input's size; or, if that is open, with many values."""
    sizes = {name: each.entry.load().size for name, each in offered.items() if each.entry and each.entry.precision}
    if len(sizes) < max(len(offered), 2) or len({each.file for each in offered.values()}) > 1 or tensor.shape is None:
        return offered
    is_open = any(isinstance(extent, str) for extent in tensor.shape)
    wanted = math.prod(extent for extent in tensor.shape if isinstance(extent, int))
    fitting = [
        name
        for name, size in sizes.items()
        if size == wanted > 1 or (size > 1 and is_open and size % max(wanted, 1) == 0)
    ]
    if len(fitting) != 1:
        return offered
    notes.append(f"input {tensor.name!r}: took {fitting[0]!r}, which alone has a size that fits")
    return {fitting[0]: offered[fitting[0]]}


def stored_inputs(graph: Graph, stored: TensorSet) -> Iterator[tuple[str, Entry]]:
    """By name, by number, or as what a dumped node took; a node of a quantised twin took something else."""
    for entry in stored.entries.values():
        numbered = not entry.named and entry.index is not None and entry.index < len(graph.inputs)
        name = graph.inputs[entry.index or 0] if numbered else graph.input_aliases.get(entry.name, entry.name)
        if name in graph.inputs:
            yield name, entry
    for name in graph.inputs:
        for layer in graph.consumers.get(name, ()):
            place = layer.inputs.index(name) if name in layer.inputs else -1
            taken = stored.node_inputs.get((layer.name.replace("/", "."), place))
            if taken and taken.load().dtype == graph.tensors[name].dtype:
                yield name, taken


def _offered(path: Path, notes: list[str]) -> dict[str, Source]:
    with blaming(str(path), InputError):
        if not path.is_dir() and is_image(path, read_head(path)):
            return {path.stem: Source(path, None)}
    found = read_tensors(path)
    notes += found.notes
    return {name: Source(entry.file, entry) for name, entry in (found.input_entries or found.entries).items()}


def split_name(graph: Graph, text: str) -> tuple[str, Path]:
    """[NAME=]FILE. Both a name and a path may hold an equals sign."""
    if "=" not in text or os.path.exists(text):  # noqa: PTH110  (Path.exists raises if NAME is very long)
        return "", Path(text).expanduser()
    for name in sorted(input_names(graph), key=len, reverse=True):
        if text.startswith(f"{name}="):
            return graph.input_aliases.get(name, name), Path(text[len(name) + 1 :]).expanduser()
    raise no_such_input(graph, text.partition("=")[0])


def by_input(graph: Graph, given: Mapping[str, _T]) -> dict[str, _T]:
    """With the names that a signature gives the inputs replaced by the tensors' own."""
    return {graph.input_aliases.get(name, name): each for name, each in given.items()}


def input_names(graph: Graph) -> tuple[str, ...]:
    return (*graph.inputs, *graph.input_aliases)


def no_such_input(graph: Graph, name: str) -> InputError:
    return InputError(f"the model has no input {name!r}; it has {some(input_names(graph))}")
